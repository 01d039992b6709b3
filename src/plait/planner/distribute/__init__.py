"""Spreads a finished plan over the workers of a cluster."""
