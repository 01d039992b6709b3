"""Ties each name of a bound tree to its column, which turns the tree into blocks."""
