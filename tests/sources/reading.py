"""Asks a wrapper's session directly, as the executor does."""

import time

import pyarrow as pa

from plait.algebra.queries import Output, Ref, Scan, Select
from plait.sources import decoding


def own_tables(session):
    """Those of the default schema."""
    listing = session.list_tables()
    return [each for each in listing.tables if each.schema in listing.default_schemas]


def describe(session, name):
    [table] = session.describe([each for each in own_tables(session) if each.name == name])
    return table


def ref(table, name):
    return Ref("t", next(column for column in table.columns if column.name == name))


def select(table, *names, **clauses):
    outputs = tuple(Output(name, ref(table, name)) for name in names)
    return Select(outputs, (Scan(table, "t"),), **clauses)


def rows_of(session, query):
    """Within a snapshot that has begun."""
    return pa.Table.from_batches(list(session.read(query, _unexpected)), decoding.schema_of(query))


def read(session, query):
    """As the only read of its snapshot."""
    session.begin()
    batches = list(session.read_last(query, _unexpected))
    session.end()
    return pa.Table.from_batches(batches, decoding.schema_of(query))


def as_texts(relation):
    """The rows of a DuckDB relation, in a form that tells all values apart but 0 and -0."""
    texts = (
        f"CAST(#{place}{' + 0' if type_ == 'DOUBLE' else ''} AS VARCHAR)"
        for place, type_ in enumerate(relation.types, 1)
    )
    return sorted(relation.project(", ".join(texts)).fetchall(), key=repr)


def _unexpected(warning):
    raise AssertionError(warning)


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)
