"""Compares conceptual queries with their meaning, as the manual gives it, in plain Python. See docs/trust.md.

Only `trials.py` imports Plait.
"""
