"""Parses, binds and prints SQL, through DuckDB. No I/O."""
