"""The wrapper for MySQL and MariaDB."""
