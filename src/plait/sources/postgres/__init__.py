"""The wrapper for PostgreSQL."""
