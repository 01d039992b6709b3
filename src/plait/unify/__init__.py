"""Step 2, unify: the names in a query replaced by the tables of sources. No I/O."""
