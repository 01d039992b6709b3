"""One wrapper per kind of database, and what the wrappers share."""
