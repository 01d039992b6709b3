"""Makes a session look like one of PostgreSQL's: rewrites its SQL into Plait's own, and fills `pg_catalog`."""
