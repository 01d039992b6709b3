"""The wrapper for MySQL and MariaDB."""

from plait.sources.mysql.session import connect

__all__ = ["connect"]
