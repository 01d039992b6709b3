"""Compiles a statement, keeps its plan, and runs it, again where that may help."""
