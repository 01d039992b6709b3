"""Concepts replaced by the tables of sources: a conceptual query becomes ordinary SQL. No I/O."""
