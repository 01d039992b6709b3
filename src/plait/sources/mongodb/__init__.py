"""MongoDB. A collection is a table, and a query becomes an aggregation pipeline."""

from plait.sources.mongodb.session import connect

__all__ = ["connect"]
