"""Writes an OPM query as SQL."""
