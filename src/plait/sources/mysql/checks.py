"""Statements that travel with a read, and show whether its tables still have the columns that were described.

information_schema takes longer to answer than a look-up does. So once it has confirmed the columns of a table, later
reads only compare the table's definition, which SHOW CREATE TABLE gives quickly.
"""

import re
from weakref import WeakKeyDictionary

from plait.algebra.tables import Table
from plait.sources.config import SourceConfig
from plait.sources.dialect import Dialect
from plait.sources.mysql import schema
from plait.sources.mysql.connection import Rows

Definitions = WeakKeyDictionary[Table, bytes | None]
"""The definitions that tables had when their columns were confirmed. None for one that does not show the columns."""

_COLUMN_LINES = re.compile(rb"(?:\n  `[^\n]*)+")
_DEFAULT_COLLATION = re.compile(rb" DEFAULT CHARSET=\w+(?: COLLATE=\w+)?")


class ColumnCheck:
    def __init__(self, tables: list[Table], known: Definitions | None, dialect: Dialect, config: SourceConfig) -> None:
        """Without `known`, only information_schema is asked."""
        self._known, self._config, self.is_done = Definitions() if known is None else known, config, False
        self._defined = [it for it in tables if known is not None and known.get(it, b"") is not None and not it.is_view]
        self._listed = [it for it in tables if not self._known.get(it)]
        # The checks keep no lock and pass a change that is waiting, which could then come between them and the read.
        self.statements = [f"SELECT 1 FROM {dialect.table(it)} LIMIT 0" for it in tables if not it.is_view]
        self._locks = len(self.statements)
        self.statements += [f"SHOW CREATE TABLE {dialect.table(it)}" for it in self._defined]
        self.statements += [schema.describe_statements(it.name, dialect.text)[1] for it in self._listed]

    def verify(self, answers: list[Rows]) -> None:
        self.is_done, answers = True, answers[self._locks :]
        found = {table: _definition(table, answer) for table, answer in zip(self._defined, answers, strict=False)}
        changed = [table for table, definition in found.items() if self._known.get(table, definition) != definition]
        listed = zip(self._listed, answers[len(found) :], strict=True)
        for table in changed + [table for table, answer in listed if not schema.has_columns(table, answer)]:
            raise self._config.changed(f"{table.name.name} no longer has the same columns")
        self._known.update(found)


def _definition(table: Table, answer: Rows) -> bytes | None:
    """What the answer to SHOW CREATE TABLE says of the columns, or None unless it has one line for each."""
    created = answer[0][1] or b""
    lines = _COLUMN_LINES.search(created)
    if lines is None or lines[0].count(b"\n") != len(table.columns):
        return None
    return b"".join([lines[0].rstrip(b","), *_DEFAULT_COLLATION.findall(created, lines.end())])
