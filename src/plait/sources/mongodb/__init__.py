"""MongoDB. A collection is a table, and a query becomes an aggregation pipeline."""
