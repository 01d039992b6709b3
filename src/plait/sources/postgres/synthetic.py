"""A temporary table in a transaction that is never committed, so not even a pooler's session keeps it."""

from plait.algebra.tables import Table, TableName
from plait.sources.postgres import schema
from plait.sources.postgres.session import PostgresSession

_NAME = "plait_calibration"
_CREATE = f"""
CREATE TEMPORARY TABLE {_NAME} ON COMMIT DROP AS
SELECT id, (id::bigint * 7919 % 1000)::integer AS amount, DATE '2020-01-01' + id % 2000 AS day, 'row ' || id AS label
FROM generate_series(1, {{rows}}) AS id;
ALTER TABLE {_NAME} ADD PRIMARY KEY (id);
ANALYZE {_NAME};
SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = pg_my_temp_schema()
"""


def create(session: PostgresSession, source: str, rows: int) -> tuple[Table, Table]:
    # With the default buffers the table would be read from disk, unlike the cached tables that it stands for.
    opening = "BEGIN READ WRITE", *session._settings, "SET LOCAL temp_buffers = '64MB'"
    (namespace,) = session._ask(*opening, _CREATE.format(rows=rows))
    name = TableName(source, namespace.decode(), _NAME)
    (answer,) = session._ask(schema.describe_statement([name], session.dialect.text, session._version))
    table = schema.table(source, answer, session._version)
    return table, table
