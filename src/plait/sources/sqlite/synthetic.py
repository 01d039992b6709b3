"""A table in SQLite's own temporary database. The source's file stays open for reading only."""

from plait.algebra.tables import Table, TableName
from plait.sources.sqlite import schema
from plait.sources.sqlite.session import SQLiteSession

_NAME = "plait_calibration"


def create(session: SQLiteSession, source: str, rows: int) -> tuple[Table, Table]:
    session._ask(f"CREATE TEMPORARY TABLE {_NAME} (id INTEGER PRIMARY KEY, amount INTEGER, day DATE, label TEXT)")
    session._ask(
        f"INSERT INTO temp.{_NAME} "
        f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {rows}) "
        "SELECT n, n * 7919 % 1000, date('2020-01-01', n % 2000 || ' days'), 'row ' || n FROM numbers"
    )
    table = schema.table(TableName(source, "temp", _NAME), session._ask)
    assert table is not None
    return table, table
