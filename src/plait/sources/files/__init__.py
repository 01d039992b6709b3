"""The wrapper for CSV, Parquet, JSON and Excel files."""

from plait.sources.files.session import connect

__all__ = ["connect"]
