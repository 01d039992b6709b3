"""Step 1, translate: the text of a query to DuckDB's syntax tree, bound and typed. No I/O."""
