import contextlib
import functools
from dataclasses import dataclass

import duckdb
import pytest

import plait
from plait.algebra.tables import Table
from plait.catalog.federation import source_entry
from plait.sources.kinds import wrapper_for
from plait.sources.session import Session, Workspace
from tests.sources import stored_types
from tests.sources.reading import own_tables


@contextlib.contextmanager
def _sessions(folder):
    with contextlib.ExitStack() as stack:

        def open_session(url, **keys):
            config = source_entry("s", {"url": url, **keys}, folder).config()
            session = wrapper_for(config)(config, Workspace(200_000_000, str(folder), None, "UTC"))
            stack.callback(session.close)
            return session

        yield open_session


@pytest.fixture
def open_session(tmp_path):
    """`open_session(url, **keys)` gives a wrapper's session on the source `s`."""
    with _sessions(tmp_path) as open_session:
        yield open_session


@pytest.fixture
def connect():
    """`connect(url, **keys)` gives a connection with the one source `s`."""
    with contextlib.ExitStack() as stack:

        def connect(url, pushdown="largest", **keys):
            return stack.enter_context(plait.connect(sources={"s": {"url": url, **keys}}, pushdown=pushdown))

        yield connect


@dataclass(frozen=True)
class Specimen:
    """A table of every pair of a type's values, in `a` with an index and in `b` without, and its twin in DuckDB."""

    url: str
    table: Table
    session: Session
    oracle: duckdb.DuckDBPyConnection

    @property
    def name(self):
        return self.table.name.name


def _filling(name, declared, values):
    pairs = [(a, b) for a in values for b in values]
    rows = ", ".join(f"({place}, {a}, {b})" for place, (a, b) in enumerate(pairs))
    return [
        f"CREATE TABLE {name} (id INTEGER NOT NULL PRIMARY KEY, a {declared}, b {declared})",
        f"INSERT INTO {name} VALUES {rows}",
    ]


def _statements(name, stored):
    is_mysql = stored.kind in ("mariadb", "mysql")
    statements = ["SET sql_mode = 'NO_BACKSLASH_ESCAPES', time_zone = '+00:00'"] if is_mysql else []
    statements += [*filter(None, [stored.prelude]), *_filling(name, stored.declared, stored.written)]
    if "all" not in stored.local and stored.kind != "duckdb":
        prefix = "(3)" if is_mysql and stored.declared in ("text", "json") else ""
        statements.append(f"CREATE INDEX {name}_a ON {name} (a{prefix})")
    return statements


@pytest.fixture(scope="session")
def specimen(make_source, tmp_path_factory):
    """`specimen(stored)` gives the `Specimen` of a `StoredType`. Those of one kind share a database."""
    names = {stored: f"t{place}" for place, stored in enumerate(stored_types.ALL)}
    with contextlib.ExitStack() as stack:
        open_session = stack.enter_context(_sessions(tmp_path_factory.mktemp("specimens")))
        oracle = stack.enter_context(duckdb.connect(config={"threads": 1}))
        # Unoptimised, DuckDB evaluates an expression as it is written.
        oracle.execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer")

        @functools.cache
        def database(kind):
            own = [stored for stored in names if stored.kind == kind]
            url = make_source(kind, *(each for stored in own for each in _statements(names[stored], stored)))
            session = open_session(url)
            tables = {table.name.name: table for table in session.describe(own_tables(session))}
            return url, tables, session

        @functools.cache
        def specimen(stored):
            url, tables, session = database(stored.kind)
            oracle.execute("; ".join(_filling(names[stored], stored.type, [*map(stored_types.quoted, stored.texts)])))
            return Specimen(url, tables[names[stored]], session, oracle)

        yield specimen
