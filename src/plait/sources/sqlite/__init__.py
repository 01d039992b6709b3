"""The wrapper for SQLite files."""

from plait.sources.sqlite.session import connect

__all__ = ["connect"]
