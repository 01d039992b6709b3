"""Lets several connections to MariaDB work on one query, of which the server would give each statement one core.

MariaDB cannot hand a snapshot to another connection. But two snapshots are equal if nothing was committed between them,
and its status can prove that. InnoDB counts up whenever a commit begins. So the counter is read before the first
snapshot and after each further one, and must be the same. A commit that began before the first reading might still end
between the snapshots, so no other connection may be running a statement just after that reading.
"""

import re
from collections.abc import Callable

from plait.algebra.queries import Ref, Scan, Select, free_refs
from plait.sources import splitting
from plait.sources.mysql.connection import Rows

_STATUS = "FROM information_schema.GLOBAL_STATUS WHERE variable_name"
COMMITS = f"SELECT concat_ws(' ', @@hostname, @@port, variable_value) {_STATUS} = 'INNODB_MAX_TRX_ID'"
"""Gives InnoDB's counter with the server's address, as a proxy may lead to several servers."""
_OTHER_WRITERS = (
    f"SELECT 1 {_STATUS} IN ('THREADS_RUNNING', 'SLAVES_RUNNING', 'WSREP_CONNECTED') "
    "AND variable_value NOT IN ('0', 'OFF', IF(variable_name = 'THREADS_RUNNING', '1', '0')) "
    "UNION ALL SELECT 1 FROM information_schema.ENGINES WHERE transactions = 'YES' AND support IN ('YES', 'DEFAULT') "
    "AND engine NOT IN ('InnoDB', 'SEQUENCE')"
)
"""Gives a row if a statement is running, if replication may commit unseen, or if another engine has snapshots."""
BEFORE_SNAPSHOT = (COMMITS, _OTHER_WRITERS)

_FIRST_TABLE = re.compile(rb'"table_name": "([^"]*)"(.*?)(?="table_name"|\Z)', re.DOTALL)
_ACCESS = re.compile(rb'"access_type": "(\w+)"')
_KEY_PART = re.compile(rb'"used_key_parts": \["([^"]*)"')
_ROWS = re.compile(rb'"rows": (\d+)')
_MOST_RETURNED = 0.1
"""A query that returns more of the rows that it reads waits for Plait, not for the server."""


def snapshot_name(commits: Rows, writers: Rows) -> str | None:
    """From the answers to `BEFORE_SNAPSHOT`, what `COMMITS` must still give; None if that would prove nothing."""
    return (commits[0][0] or b"").decode() if commits and not writers else None


def is_worth_asking(query: Select, reads: float) -> bool:
    """Whether the query probably keeps the server busy for long, and could be split."""
    if reads < splitting.MANY_ROWS or not splitting.is_divisible(query):
        return False
    if query.expected_rows is not None:
        return query.group is not None or query.expected_rows < reads * _MOST_RETURNED
    # Without estimates, `reads` is a guess unless no index can help.
    indexed = {(scan.alias, index[0]) for scan in query.scans() for index in scan.table.indexes}
    is_scan = indexed.isdisjoint((ref.alias, ref.column.name) for ref in free_refs(*query.where))
    return is_scan and (query.group is not None or bool(query.where))


def engines_statements(query: Select, text: Callable[[str], str]) -> list[str]:
    """Each gives a row if one of the tables is an InnoDB table. Any other is consistent only within one statement."""
    return [
        "SELECT 1 FROM information_schema.TABLES WHERE engine = 'InnoDB' "
        f"AND table_schema = {text(name.schema)} AND table_name = {text(name.name)}"
        for name in dict.fromkeys(scan.table.name for scan in query.scans())
    ]


def driving_key(query: Select, plan: bytes) -> Ref | None:
    """The column in whose order the plan reads its first table. Ranges of it divide all the work that follows."""
    if (first := _FIRST_TABLE.search(plan)) is None:
        return None
    scan = next((it for it in query.relations if isinstance(it, Scan) and it.alias.encode() == first[1]), None)
    access, part, rows = (found and found[1] for found in (it.search(first[2]) for it in (_ACCESS, _KEY_PART, _ROWS)))
    if scan is None or (len(query.relations) == 1 and int(rows or 0) < splitting.MANY_ROWS):
        return None
    # An index on other columns holds the rows of each value in the order of the primary key.
    is_by_key = access in (b"ALL", b"ref")
    for column in scan.table.columns if is_by_key or access in (b"range", b"index") else ():
        if (column.name,) == scan.table.primary_key[:1] if is_by_key else column.stored_name.encode() == part:
            return Ref(scan.alias, column)
    return None
