"""Helps those who annotate sources: drafts an annotation, checks it, and shows where sources disagree. No I/O."""
