"""Puts a federation's rows into real sources, and into the one DuckDB database that gives the right answers."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from hunt.federations import Column, Federation, Fragment, Table
from hunt.values import LABEL_TYPE
from plait.algebra import types
from testbed import generic, tables
from testbed.login import Login
from testbed.programs import ALL_KINDS
from testbed.servers import Unavailable, start
from testbed.tables import OBJECT_ID, Database, into_duckdb
from testbed.toml_files import write_toml

Servers = Mapping[str, Login]

_BLIND = "CREATE COLLATION IF NOT EXISTS blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
_TYPES = f"CREATE EXTENSION IF NOT EXISTS citext; DO $$ BEGIN {LABEL_TYPE}; EXCEPTION WHEN duplicate_object THEN END $$"
_DISTANT = {"startup_ms": 1, "megabytes_per_second": 0.001}


@contextlib.contextmanager
def started(kinds: Sequence[str]) -> Iterator[Servers]:
    """Runs the servers that these kinds of source need, or exits. Their logins can be handed to another process."""
    with contextlib.ExitStack() as running:
        try:
            needed = {generic.SERVERS.get(kind, kind) for kind in kinds}
            up = [running.enter_context(start(kind, tls=False)) for kind in ALL_KINDS if kind in needed]
        except Unavailable as error:
            sys.exit(f"{error} Or leave it out of --kinds.")
        yield {each.kind: Login(each.kind, each.port, each.user, each.password) for each in up}


def oracle(federation: Federation) -> duckdb.DuckDBPyConnection:
    # A query that meets a bug in DuckDB must not end the hunt. No query changes a table, so the database stays sound.
    config = {"threads": 1, "autoinstall_known_extensions": False, "disable_database_invalidation": True}
    database = duckdb.connect(config=config)
    database.execute(f"SET GLOBAL TimeZone = '{federation.timezone}'")
    for table in federation.tables:
        into_oracle(database, table)
    return database


def into_oracle(database: duckdb.DuckDBPyConnection, table: Table) -> None:
    """The oracle's table has no constraints, from which its optimizer could conclude anything."""
    table = _with_object_ids(table)
    columns = {each.name: each.type for each in table.columns}
    into_duckdb(database, tables.Table(table.name, columns, table.rows, nullable=columns))


@contextlib.contextmanager
def loaded(federation: Federation, whole: duckdb.DuckDBPyConnection, servers: Servers) -> Iterator[Path]:
    """The path of the federation file. `whole` is the oracle, which says which rows meet a fragment's condition."""
    with Sources(federation, whole, servers) as sources:
        yield sources.file


class Sources(contextlib.ExitStack):
    """The databases that hold a federation's tables, and its federation file. Closing removes them all."""

    def __init__(self, federation: Federation, whole: duckdb.DuckDBPyConnection, servers: Servers) -> None:
        super().__init__()
        self._federation, self._whole, self._servers = federation, whole, servers
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="plait-hunt-")))
        self._databases: dict[str, Database] = {}
        entries = {kind: self.new_source(kind, federation.tables) for kind in federation.sources}
        entries[federation.sources[0]]["forbid"] = list(federation.forbid)
        fragmented = {table.name: _entry(table) for table in federation.tables if not isinstance(table.home, str)}
        views = {table.name: f"FROM {table.home}.{table.name}_0" for table in federation.tables if table.is_view}
        sections = {"sources": entries, "tables": fragmented, "views": views}
        self.file = write_toml(
            self._folder / "federation.toml", {"settings": {"timezone": federation.timezone}, **sections}
        )

    def new_source(self, kind: str, all_tables: Sequence[Table]) -> dict[str, Any]:
        """Load the tables and fragments of this kind into a new database. Returns its entry for a federation file."""
        if kind in generic.SERVERS:
            database = generic.new_database(kind, self._servers, Path(tempfile.mkdtemp(dir=self._folder)))
        elif kind in self._servers:
            database = Database.on(self._servers[kind])
        else:
            database = Database(kind, Path(tempfile.mkdtemp(dir=self._folder)) / kind)
        self._databases[kind] = database
        self.callback(database.drop)
        stored = self._fill(kind, all_tables)
        overrides = {f"{table.name}.{each.name}": each.declaration(kind) for table in stored for each in table.columns}
        entry = {"url": database.url, **({"cost": _DISTANT} if self._federation.is_distant else {})}
        return entry | ({"types": overrides} if kind in ("mongodb", "csv") else {})

    def replace(self, table: Table) -> None:
        """Store the table in place of the one of its name. The oracle must already hold it."""
        for kind in dict.fromkeys(table.sources):
            self._fill(kind, [table])

    def _fill(self, kind: str, all_tables: Sequence[Table]) -> list[Table]:
        stored = [each for table in all_tables for each in _stored(table, self._whole) if each.home == kind]
        is_postgresql = generic.SERVERS.get(kind, kind) == "postgresql"
        contents = [_BLIND, _TYPES] * is_postgresql + [_declared(each, kind) for each in stored]
        self._databases[kind].fill(*contents, analyze=self._federation.has_statistics)
        return stored


def _declared(table: Table, kind: str) -> tables.Table:
    table = _with_object_ids(table)
    return tables.Table(
        table.name,
        {each.name: OBJECT_ID if each.name == "_id" else each.declaration(kind) for each in table.columns},
        table.rows,
        key=", ".join(table.key) if kind != "mongodb" else "",
        indexes=[", ".join(each.name for each in index) for index in table.indexes],
        nullable=[each.name for each in table.columns if not each.is_required and each.name not in table.key],
    )


def _with_object_ids(table: Table) -> Table:
    """MongoDB gives every document an `_id`, which a star shows and a natural join compares."""
    if table.home != "mongodb" or not table.rows:
        return table
    rows = tuple((f"{place:024x}", *row) for place, row in enumerate(table.rows))
    return replace(table, columns=(Column("_id", types.VARCHAR), *table.columns), rows=rows)


def _stored(table: Table, whole: duckdb.DuckDBPyConnection) -> Iterator[Table]:
    """The tables that the sources hold for it: itself, the table behind its view, or its fragments."""
    if isinstance(table.home, str):
        yield replace(table, name=f"{table.name}_0") if table.is_view else table
        return
    for place, fragment in enumerate(table.home):
        piece = replace(table, name=f"{table.name}_{place}", home=fragment.source)
        if fragment.style != "filtered":
            found = whole.execute(f"SELECT rowid FROM {table.name} WHERE {fragment.where}").fetchall()
            piece = replace(piece, rows=tuple(table.rows[number] for (number,) in found))
        yield piece.without(*_constants(fragment)) if fragment.style == "constant" else piece


def _constants(fragment: Fragment) -> dict[str, int]:
    name, value = fragment.where.split(" = ")
    return {name: int(value)}


def _entry(table: Table) -> dict[str, Any]:
    assert not isinstance(table.home, str)
    fragments = [
        {"from": f"{each.source}.{table.name}_{place}"}
        | (
            {"constants": _constants(each)}
            if each.style == "constant"
            else {"where": each.where, "trusted": each.style == "trusted"}
        )
        for place, each in enumerate(table.home)
    ]
    return {"columns": {column.name: column.type for column in table.columns}, "fragments": fragments}
