"""Statements that travel with a read, and fail if its tables have changed in a way that a snapshot does not hide.

Each fails by casting a text to a number, so that the text stands in the server's message.
"""

import functools
from collections.abc import Iterable

from plait.algebra.tables import Table
from plait.sources.dialect import Dialect
from plait.sources.postgres.schema import Stamped, has_others_below, is_plain, stamp

_COLUMNS = "plait found other columns in "
_PARTITIONS = "plait found other partitions in "
_STORAGE = "plait found other storage in "
_CHANGES = {
    _COLUMNS: "a table no longer has the same columns",
    _PARTITIONS: "a partition was attached or detached during the query",
    _STORAGE: "a table was truncated, rewritten or replaced during the query",
}
_PARTITION_ROOT_VERSION = 120000
_CONCURRENT_DETACH_VERSION = 140000
_TRANSACTION_STATUS_VERSION = 100000
_IS_NO_INDEX = "NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indexrelid = relation)"
_NOW = "txid_snapshot_xmax(txid_current_snapshot())"
_CHANGER = f"{_NOW} + (xmax::text::int8 - {_NOW})::bit(32)::int4"
"""`xmax` is only the low half of a transaction's id."""


def change_in(message: str) -> str | None:
    """What a check has found, if the server's message is from one."""
    return next((change for text, change in _CHANGES.items() if text in message), None)


@functools.lru_cache(maxsize=500)
def of_table(table: Table, dialect: Dialect, version: int, *, has_older_snapshot: bool) -> tuple[str, ...]:
    """Locks a table before a read, and fails if it has other columns.

    If the read's snapshot may be older than the lock, it also fails if the table has other storage or has lost a child.
    """
    name = dialect.table(table)
    oid = f"{dialect.text(name)}::regclass::oid"
    # LOCK TABLE refuses some kinds of table, and a role that may read only some columns.
    statements = [f"SELECT FROM ONLY {name} WHERE false"]
    if has_older_snapshot:
        # Given a constant, the planner would raise the error while it simplifies the statement.
        statements.append(_of_storage(f"SELECT unnest(ARRAY[{oid}])", version))
    if has_others_below(table):
        statements.append(
            f"SELECT ('{_PARTITIONS}' || inhrelid)::int4 FROM pg_catalog.pg_inherits "
            f"WHERE inhparent = {oid} AND {_is_superseded(version)}"
        )
    statements += [
        f"SELECT ('{_COLUMNS}' || relname)::int4 FROM pg_catalog.pg_class c "
        f"WHERE oid = {oid} AND {stamp(version)} <> '{known}'"
        for known in {column.storage.stamp for column in table.columns if isinstance(column.storage, Stamped)}
    ]
    return tuple(statements)


def of_tables_read(tables: Iterable[Table], version: int) -> list[str]:
    """After a read, fails if a table that it reached through a view, a parent or a policy had other storage."""
    if all(map(is_plain, tables)):
        return []
    # Some servers withhold the view `pg_locks`.
    locked = "SELECT relation FROM pg_catalog.pg_lock_status() WHERE pid = pg_backend_pid() AND locktype = 'relation'"
    # An index may be newer than the snapshot. Before version 9.6 only the snapshot tells what is an index.
    is_table = "pg_index_has_property(relation, 'index_scan') IS NULL" if version >= 90600 else _IS_NO_INDEX
    return [_of_storage(f"{locked} AND {is_table}", version)]


def of_partitions(quoted_name: str, version: int) -> list[str]:
    """Fails if the table's partitions, which `pg_partition_tree` finds as a read does, are not the snapshot's."""
    if version < _PARTITION_ROOT_VERSION:
        return []  # There, the read's lock on the parent keeps partitions from coming and going.
    attached = " AND NOT inhdetachpending" if version >= _CONCURRENT_DETACH_VERSION else ""
    return [
        f"WITH RECURSIVE tree(oid) AS (SELECT {quoted_name}::regclass::oid UNION ALL "
        f"SELECT inhrelid FROM pg_catalog.pg_inherits, tree WHERE inhparent = tree.oid{attached}) "
        f"SELECT ('{_PARTITIONS}' || coalesce(oid, relid::oid))::int4 "
        f"FROM tree FULL JOIN pg_catalog.pg_partition_tree({quoted_name}) ON oid = relid::oid "
        "WHERE oid IS NULL OR relid IS NULL"
    ]


def _of_storage(oids: str, version: int) -> str:
    """A snapshot sees no rows in a table that was created, truncated or rewritten after it, or filled and swapped in.

    That happens where a query waits for the lock of a reload. `pg_class` tells the snapshot's state, and the server's
    functions the present one.
    """
    same = [
        "c.oid = relation AND n.oid = relnamespace",
        # The rows of a refreshed materialized view are visible to every snapshot. The other kinds have no file.
        "(relfilenode IN (0, pg_relation_filenode(relation)) OR relkind IN ('m', 'v', 'f', 'p'))",
        # A temporary table's schema has two names.
        "(format('%I.%I', nspname, relname) = (pg_identify_object(c.tableoid, relation, 0)).identity "
        "OR relpersistence = 't')",
        f"NOT EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = relation AND {_is_superseded(version)})",
    ]
    if version >= _PARTITION_ROOT_VERSION:
        same.append("(relispartition OR coalesce(pg_partition_root(relation) = relation, true))")
    return (
        f"SELECT ('{_STORAGE}' || relation)::int4 FROM ({oids}) AS locked(relation) "
        f"WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n WHERE {' AND '.join(same)})"
    )


def _is_superseded(version: int) -> str:
    """Whether a row that the snapshot sees has been changed or deleted since."""
    if version >= _TRANSACTION_STATUS_VERSION:
        return f"CASE WHEN xmax::text <> '0' THEN txid_status({_CHANGER}) = 'committed' END"
    # This also holds for a change that was rolled back after the snapshot, which only costs a restart.
    return f"CASE WHEN xmax::text <> '0' THEN NOT txid_visible_in_snapshot({_CHANGER}, txid_current_snapshot()) END"
