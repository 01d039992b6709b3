"""Fits SQLAlchemy's suite to a database that only reads.

The federation has one source, `db`, in PostgreSQL. Whatever a test writes goes straight there, through SQLAlchemy's
own PostgreSQL dialect. Whatever it reads or reflects goes through Plait.
"""

import os
import random
import re
from collections import defaultdict

import pytest
import sqlalchemy as sa
from left_out import LEFT_OUT
from sqlalchemy.dialects import registry
from sqlalchemy.testing import config

# The suite writes the driver's name into the URL.
registry.register("plait.plait", "plait.alchemy.dialect", "PlaitDialect")

SCHEMA = "test_schema"
_writer = sa.create_engine(
    os.environ["WRITER_URL"],
    isolation_level="AUTOCOMMIT",
    execution_options={"schema_translate_map": {f"db.{SCHEMA}": SCHEMA}},
)
_WRITES = re.compile(r"\s*(CREATE|DROP|INSERT|UPDATE|DELETE)\b", re.IGNORECASE)
_COMBINATIONS = 3
"""Of each test, unless PLAIT_WHOLE_SUITE is set. Some have nearly a hundred, and each makes its tables anew."""
_REPEATS = re.compile(r"\w+(Historic|Microseconds|CoercedToDateTime)Test\.test_(null|round_trip_decorated)")
"""These classes change only the value that their parents test, and `test_round_trip` sends and reads that value."""
_open = set()


class _Connection(sa.Connection):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        _open.add(self.connection.dbapi_connection)

    def execute(self, statement, parameters=None, **options):
        text = statement.text if isinstance(statement, sa.TextClause) else ""
        if getattr(statement, "is_dml", False) or _WRITES.match(text):
            return _write(sa.Connection.execute, statement, parameters, **options)
        if isinstance(statement, sa.schema.ExecutableDDLElement):
            return _changing(sa.Connection.execute, statement)
        return super().execute(statement, parameters, **options)

    def exec_driver_sql(self, statement, *args, **options):
        if _WRITES.match(statement):
            return _changing(sa.Connection.exec_driver_sql, statement, *args, **options)
        return super().exec_driver_sql(statement, *args, **options)

    def _run_ddl_visitor(self, *args, **kwargs):
        _changing(sa.Connection._run_ddl_visitor, *args, **kwargs)


def _write(method, *args, **kwargs):
    with sa.Connection(_writer) as connection:
        return method(connection, *args, **kwargs)


def _changing(method, *args, **kwargs):
    """The tests use one name for many tables, and a connection remembers what it has seen."""
    try:
        return _write(method, *args, **kwargs)
    finally:
        for connection in _open:
            if not connection._is_closed:
                connection.refresh()


@sa.event.listens_for(_writer, "before_cursor_execute", retval=True)
def _without_source(connection, cursor, statement, parameters, context, executemany):
    """Some fixtures write a schema's name into the text of a statement."""
    return statement.replace(f"db.{SCHEMA}", SCHEMA), parameters


@pytest.hookimpl(trylast=True)
def pytest_sessionstart():
    sa.Engine._connection_cls = _Connection
    config.test_schema = config._current.test_schema = f"db.{SCHEMA}"
    _write(sa.Connection.execute, sa.schema.CreateSchema(SCHEMA))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    combinations, is_whole = defaultdict(list), os.environ.get("PLAIT_WHOLE_SUITE")
    for item in items:
        name = f"{item.cls.__name__.partition('_')[0]}.{item.name}"
        if not is_whole and _REPEATS.match(name):
            continue
        if not any(re.match(it, name) for patterns in LEFT_OUT.values() for it in patterns):
            combinations[item.cls, item.originalname].append(item)
    most = len(items) if is_whole else _COMBINATIONS
    chosen = {it for each in combinations.values() for it in random.Random(0).sample(each, min(most, len(each)))}
    items[:] = [item for item in items if item in chosen]
