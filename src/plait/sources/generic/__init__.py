"""The generic tier: any SQL database, reached through SQLAlchemy, ADBC, or the protocol of PostgreSQL or MySQL."""
