"""Times a first query on large files, beside DuckDB and other readers."""
