"""The wrapper for CSV, Parquet and JSON files."""

from plait.sources.files.session import connect

__all__ = ["connect"]
