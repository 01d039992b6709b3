"""The wrapper for DuckDB database files.

An attached file is locked against writers, so it is attached only during a query or a read of its schema.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.queries import Select
from plait.algebra.tables import Column, ForeignKey, Listing, Storage, Table, TableName, fold
from plait.embedded import quote_name, quote_text
from plait.sources.config import SourceConfig
from plait.sources.duckdb.session import DuckDBSession, gone, plain_type, typed_value
from plait.sources.paths import database_file, missing, require_plain
from plait.sources.session import Warn, Workspace

_HERE = "database_name = current_database()"


class DuckDBFileSession(DuckDBSession):
    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        self._path = path = database_file(config, "duckdb")
        require_plain(config, path, is_normalised=True)
        super().__init__(config, workspace)
        self._is_attached = False
        self._version: object = None
        self._hiding: tuple[object, bool] = None, False
        # Views may name their own database, which DuckDB calls after the file.
        stem = path.name.lstrip(".").partition(".")[0]
        self._database = quote_name(f"{stem}_db" if stem.lower() in ("", "main", "memory", "system", "temp") else stem)
        self.fetch(f"SET file_search_path = {quote_text(str(path.parent))}")

    def list_tables(self) -> Listing:
        with self.reading():
            return Listing(tuple(sorted(self._entries())), ("main",))

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        with self.reading():
            entries, comments = self._entries(), self._column_comments()
            return [self._table(name, comments[name], *entries[name]) for name in names if name in entries]

    def begin(self, snapshot: str | None = None) -> None:
        if self._is_attached:
            return
        try:
            statuses = [os.stat(self._path), *([os.stat(log)] if os.path.exists(log := f"{self._path}.wal") else [])]
        except OSError:
            raise missing(self.config, self._path) from None
        self._version = [(each.st_ino, each.st_size, each.st_mtime_ns) for each in statuses]
        try:
            with embedded.OPENING.calling():
                self.fetch(f"ATTACH {quote_text(str(self._path))} AS {self._database} (TYPE duckdb, READ_ONLY)")
        except errors.Error as error:
            self.raise_if_stopped()
            raise self._unopened(str(error)) from None
        self._is_attached = True
        self.fetch(f"USE {self._database}")

    def end(self) -> None:
        if self._is_attached:
            self._is_attached = False
            try:
                with embedded.OPENING.calling():
                    self.fetch(f"USE memory; DETACH {self._database}")
            except errors.Error:
                self.close()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        was_attached = self._is_attached
        self.begin()
        try:
            yield
        finally:
            if not was_attached:
                self.end()

    def relation(self, table: Table, columns: Sequence[Column], query: Select, warn: Warn) -> str:
        stored = self._qualified(table.name)
        present = self.types_of(stored)
        # The plan may rest on NOT NULL for a column that it does not read.
        required = {column.stored_name for column in table.columns if not column.nullable}
        if required and not required <= _required(self._constraints(table.name)):
            raise self.config.changed(f"{table.name.name} no longer has the same columns")
        values = []
        for column in columns:
            if (name := column.stored_name) not in present:
                raise gone(table, column)
            value = typed_value(quote_name(name), present[name], column, self)
            if column.type == types.VARCHAR and present[name].id != "blob":
                value = f'({value}) COLLATE "binary"'
            elif types.VARCHAR in column.type and self._has_collation(stored, name, str(present[name])):
                value = f"CAST(CAST({value} AS VARIANT) AS {column.type})"
            values.append(f"{value} AS {quote_name(name)}")
        return f"SELECT {', '.join(values) or '1'} FROM {stored}"

    @contextlib.contextmanager
    def with_builtins(self, relations: dict[Table, str]) -> Iterator[dict[Table, str]]:
        """A macro or type in the file hides the built-in of its name, unless another database is the current one.

        But the file's views and generated columns need the file to be current. If it hides a name, they are copied.
        """
        plain = self.fetch(
            f"SELECT schema_name, table_name FROM duckdb_tables() WHERE {_HERE} AND sql NOT LIKE '%GENERATED ALWAYS%'"
        )
        computed = [table for table in relations if (table.name.schema, table.name.name) not in plain]
        if computed and not self._hides_builtins():
            yield relations
            return
        copies = {table: f"temp.plait_copy_{place}" for place, table in enumerate(computed)}
        try:
            for table, name in copies.items():
                self.fetch(f"CREATE OR REPLACE TEMP TABLE {name} AS {relations[table]}")
            self.fetch("USE memory")
            yield relations | {table: f"FROM {name}" for table, name in copies.items()}
        finally:
            try:
                self.fetch(
                    "; ".join([*(f"DROP TABLE IF EXISTS {it}" for it in copies.values()), f"USE {self._database}"])
                )
            except errors.Error:
                self.close()

    def _hides_builtins(self) -> bool:
        """Listing the functions takes some 40 ms, so the answer is kept until the file changes."""
        if self._version != self._hiding[0]:
            names = (
                "SELECT function_name AS name, internal FROM duckdb_functions() "
                "UNION ALL SELECT type_name, internal FROM duckdb_types()"
            )
            found = {(fold(name), bool(internal)) for name, internal in self.fetch(names)}
            self._hiding = self._version, any((name, not is_builtin) in found for name, is_builtin in found)
        return self._hiding[1]

    def _has_collation(self, stored: str, column: str, type_: str) -> bool:
        """Whether a text within a nested column has a collation, which the type's name does not show."""
        column_type = f"system.get_type((SELECT {quote_name(column)} FROM {stored} LIMIT 0))"
        return bool(self.fetch(f"SELECT {column_type} <> system.get_type(CAST(NULL AS {type_}))")[0][0])

    def _qualified(self, name: TableName) -> str:
        return f"{self._database}.{quote_name(name.schema)}.{quote_name(name.name)}"

    def _entries(self) -> dict[TableName, list[Any]]:
        """The estimated number of rows, which is None for a view, the comment, and a view's text."""
        rows = self.fetch(
            "SELECT schema_name, table_name, coalesce(estimated_size, 0), comment, '' "
            f"FROM duckdb_tables() WHERE {_HERE} UNION ALL "
            f"SELECT schema_name, view_name, NULL, comment, sql FROM duckdb_views() WHERE {_HERE} AND NOT internal"
        )
        return {TableName(self.config.name, schema, name): about for schema, name, *about in rows}

    def _column_comments(self) -> defaultdict[TableName, dict[str, str]]:
        comments = defaultdict[TableName, dict[str, str]](dict)
        for schema, table, column, comment in self.fetch(
            f"SELECT schema_name, table_name, column_name, comment FROM duckdb_columns() WHERE {_HERE} AND comment > ''"
        ):
            comments[TableName(self.config.name, schema, table)][column] = comment
        return comments

    def _constraints(self, name: TableName) -> list[tuple[Any, ...]]:
        return self.fetch(
            "SELECT constraint_type, constraint_column_names, referenced_table, referenced_column_names "
            f"FROM duckdb_constraints() WHERE {_HERE} AND schema_name = {quote_text(name.schema)} "
            f"AND table_name = {quote_text(name.name)} ORDER BY constraint_index"
        )

    def _table(
        self, name: TableName, comments: dict[str, str], rows: int | None, comment: str | None, definition: str
    ) -> Table:
        constraints = self._constraints(name)

        def keys(*kinds: str) -> tuple[tuple[str, ...], ...]:
            return tuple(tuple(columns) for kind, columns, _, _ in constraints if kind in kinds)

        required = _required(constraints)
        return Table(
            name,
            tuple(
                Column(
                    column,
                    plain_type(type_),
                    column not in required,
                    Storage(name, column, str(type_)),
                    comments.get(column, ""),
                )
                for column, type_ in self.types_of(self._qualified(name)).items()
            ),
            primary_key=next(iter(keys("PRIMARY KEY")), ()),
            foreign_keys=tuple(
                ForeignKey(tuple(columns), TableName(name.source, name.schema, table), tuple(referenced))
                for kind, columns, table, referenced in constraints
                if kind == "FOREIGN KEY"
            ),
            is_view=rows is None,
            rows=rows,
            indexes=keys("PRIMARY KEY", "UNIQUE"),
            comment=comment or "",
            definition=definition,
        )

    def _unopened(self, message: str) -> errors.OperationalError:
        if re.search("Could not set lock|already attached|used by another process", message):
            reason = "it is open for writing, and DuckDB lets nobody read it meanwhile"
        elif "not a valid DuckDB database" in message:
            reason = "it is not a DuckDB database"
        else:
            reason = message.removeprefix(f"{self.config.name}: ").rstrip(".")
        return self.config.error(
            errors.OperationalError, f'Source "{self.config.name}" cannot open {self._path}: {reason}.'
        )


def _required(constraints: list[tuple[Any, ...]]) -> set[str]:
    return {column for kind, columns, _, _ in constraints if kind == "NOT NULL" for column in columns}
