import collections
import contextlib
import functools
import itertools
import re
from dataclasses import dataclass, replace

import duckdb
import pyarrow as pa
import pytest
from bson import json_util

import plait
from plait.algebra.tables import Table
from plait.catalog.federation import source_entry
from plait.sources.kinds import wrapper_for
from plait.sources.session import Session, Workspace
from testbed.tables import FILE_FORMATS, tables_of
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


def _in_dialect(kind, script):
    return (script.replace('"', "`") if kind in ("mariadb", "mysql") else script).split(";")


@pytest.fixture(scope="session")
def make_tables(make_source):
    """`make_tables(kind, script)` gives the URL of a source with those tables. DuckDB runs it for kinds without SQL."""

    def make(kind, script):
        has_sql = kind not in ("mongodb", *FILE_FORMATS)
        return make_source(kind, *(_in_dialect(kind, script) if has_sql else tables_of(script)))

    return make


@pytest.fixture(scope="session")
def shared(make_tables):
    """The same for tests that change nothing, which get one source for each script."""
    return functools.cache(make_tables)


@dataclass(frozen=True)
class Specimen:
    """A table of every pair of a type's values, in `a` with an index and in `b` without, and its twin in DuckDB."""

    url: str
    types: dict[str, str]
    table: Table
    session: Session
    oracle: duckdb.DuckDBPyConnection
    answers: dict[str, pa.Table]
    """Shared by the specimens whose twins are equal."""

    @property
    def name(self):
        return self.table.name.name

    def answer(self, query):
        """DuckDB's."""
        key = re.sub(rf"\b{self.name}\b", "twin", query)
        if key not in self.answers:
            self.answers[key] = self.oracle.sql(query).to_arrow_table()
        return self.answers[key]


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
        prefix = "(3)" if is_mysql and stored.declared in ("text", "json", "blob") else ""
        statements.append(f"CREATE INDEX {name}_a ON {name} (a{prefix})")
    return statements


def _collections(server, names):
    """The URL and the `types` of a MongoDB database. NULL is an absent field in every second document."""
    types = {}
    with server.connect() as client:
        database = client[server.create_database()]
        for stored, name in names.items():
            values = [json_util.loads(each.replace("NULL", "null")) for each in stored.written]
            blind = {"collation": {"locale": "de", "strength": 1}} if "collated" in stored.declared else {}
            collection = database.create_collection(name, **blind)
            collection.create_index("a")
            pairs = enumerate(itertools.product(values, repeat=2))
            documents = ({"id": place, "a": a, "b": b} for place, (a, b) in pairs)
            collection.insert_many(
                {k: v for k, v in each.items() if v is not None or each["id"] % 2} for each in documents
            )
            types |= {f"{name}.{column}": stored.prelude for column in "ab" if stored.prelude}
    return server.url(database.name), types


@pytest.fixture(scope="session")
def specimen(request, make_source, tmp_path_factory):
    """`specimen(stored)` gives the `Specimen` of a `StoredType`. Those of one kind share a database."""
    names = {stored: f"t{place}" for place, stored in enumerate(stored_types.ALL)}
    answers = collections.defaultdict(dict)
    with contextlib.ExitStack() as stack:
        open_session = stack.enter_context(_sessions(tmp_path_factory.mktemp("specimens")))
        oracle = stack.enter_context(duckdb.connect(config={"threads": 1}))
        # Unoptimised, DuckDB evaluates an expression as it is written.
        oracle.execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer")

        @functools.cache
        def database(kind):
            own = [stored for stored in names if stored.kind == kind]
            if kind == "mongodb":
                url, types = _collections(request.getfixturevalue(kind), {stored: names[stored] for stored in own})
            else:
                url, types = make_source(kind, *(e for stored in own for e in _statements(names[stored], stored))), {}
            session = open_session(url, types=types)
            tables = {
                table.name.name: replace(table, columns=tuple(each for each in table.columns if each.name != "_id"))
                for table in session.describe(own_tables(session))
            }
            return url, types, tables, session

        @functools.cache
        def specimen(stored):
            url, types, tables, session = database(stored.kind)
            oracle.execute("; ".join(_filling(names[stored], stored.type, [*map(stored_types.quoted, stored.texts)])))
            return Specimen(url, types, tables[names[stored]], session, oracle, answers[stored.type, *stored.texts])

        yield specimen
