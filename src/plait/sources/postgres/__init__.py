"""The wrapper for PostgreSQL."""

from plait.sources.postgres.session import connect

__all__ = ["connect"]
