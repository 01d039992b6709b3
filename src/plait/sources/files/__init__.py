"""The wrapper for CSV, Parquet, JSON and Excel files."""
