"""What an embedded DuckDB reads: its own database files here, and through `session` also files and temporary tables."""
