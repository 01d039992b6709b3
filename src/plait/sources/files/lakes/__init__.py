"""Delta and Iceberg tables. Their own libraries read the metadata, and DuckDB reads the Parquet files that it names."""
