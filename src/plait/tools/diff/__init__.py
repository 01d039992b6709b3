"""Finds the rows in which two tables differ. `comparison.py` has the outline."""
