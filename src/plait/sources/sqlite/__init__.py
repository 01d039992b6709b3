"""The wrapper for SQLite files."""
