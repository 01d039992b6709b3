"""Asks a source about awkward values in every way that Plait may, and compares the answers with DuckDB's."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

import plait
from plait import embedded
from plait.embedded import quote_name, quote_text

Store = Callable[[Mapping[str, pa.Table]], str | Mapping[str, Any]]

_VALUES = {
    "BOOLEAN": ["false", "true"],
    "BIGINT": ["-9223372036854775808", "-1", "0", "7", "10", "9007199254740993", "9223372036854775807"],
    "DECIMAL(18,2)": ["-9999999999999999.99", "-0.01", "0", "0.1", "7", "10.5"],
    "DOUBLE": ["-1.5", "0", "0.1", "0.30000000000000004", "1e300"],
    "VARCHAR": ["", "k", "K", "k ", "é", "10", "7", "it's 5%", "$k", "😀"],
    "DATE": ["0100-01-01", "1969-12-31", "2024-02-29", "2024-03-01", "9999-12-31"],
    "TIMESTAMP": ["1969-12-31 23:59:59.5", "2024-02-29 00:00:00", "2024-02-29 00:00:00.001", "2024-03-10 02:30:00"],
}
_STRANGERS = {
    "BIGINT": ["0.5", "-0.5", "9223372036854775808"],
    "DECIMAL(18,2)": ["0.105", "-0.005", "100000000000000000"],
    "TIMESTAMP": ["TIMESTAMP '2024-02-29 00:00:00.000001'", "TIMESTAMP '2024-02-29 00:00:00.000999'"],
    "DATE": ["DATE 'infinity'", "DATE '0001-01-01'"],
}
"""Constants that no column of the type holds."""
_LONG_ROWS = 3000
_SHOWN_FAULTS = 10


def check_conformance(store: Store, types: Iterable[str] = tuple(_VALUES)) -> None:
    """Raises an `AssertionError` that lists the queries which the source answers wrongly.

    `store` puts the tables that it is given, by name, into an empty source. It returns the source's URL, or a
    dict with the keys of its entry. `types` are those of the suite's types that the source can hold.
    """
    chosen = list(types)
    if unknown := [each for each in chosen if each not in _VALUES]:
        raise ValueError(f"The suite has no type {unknown[0]}. Choose among {', '.join(_VALUES)}.")
    with embedded.open_instance(threads=1) as oracle:
        tables = {name: oracle.sql(query).to_arrow_table() for name, query in _tables(chosen)}
        oracle.execute("CREATE SCHEMA s")
        for name, query in _tables(chosen):
            oracle.execute(f"CREATE TABLE s.{name} AS {query}")
        entry = {"url": stored} if isinstance(stored := store(tables), str) else dict(stored)
        # Over so slow a link, it pays to send every filter and key.
        with plait.connect(sources={"s": entry | {"cost": {"megabytes_per_second": 0.01}}}) as connection:
            faults = [fault for query in _queries(chosen) if (fault := _fault(query, connection, oracle))]
    if faults:
        raise AssertionError("\n".join([f"{len(faults)} queries were answered wrongly:", *faults[:_SHOWN_FAULTS]]))


def _name(type_: str) -> str:
    return f"of_{type_.partition('(')[0].lower()}"


def _constants(type_: str) -> list[str]:
    return [f"CAST({quote_text(text)} AS {type_})" for text in _VALUES[type_]]


def _tables(types: list[str]) -> Iterator[tuple[str, str]]:
    for type_ in types:
        values = ", ".join(["NULL", *_constants(type_), *_constants(type_)[:1]])
        yield _name(type_), f"SELECT id, v FROM unnest([{values}]) WITH ORDINALITY AS each(v, id)"
    yield "many", f'SELECT n AS id, n % 7 AS {quote_name("Two Words")}, -n AS "select" FROM range({_LONG_ROWS}) AS r(n)'


def _queries(types: list[str]) -> Iterator[str]:
    for type_ in types:
        table, own = f"s.{_name(type_)}", _constants(type_)
        yield f"SELECT id, v FROM {table}"
        yield f"SELECT v, count(*), count(v) FROM {table} GROUP BY v"
        yield f"SELECT min(v), max(v) FROM {table}"
        yield f"SELECT id FROM {table} ORDER BY v DESC, id LIMIT 2"
        yield f"SELECT a.id, b.id FROM {table} AS a JOIN {table} AS b USING (v) WHERE a.id IN (1, 2, 3)"
        pairs = zip([*own, *_STRANGERS.get(type_, ())] * 2, itertools.cycle(["<", ">=", "=", "<=", ">"]), strict=False)
        conditions = [f"v {op} {constant}" for constant, op in pairs]
        conditions += [f"v IN ({', '.join(own[1:])})", f"v <> {own[1]}", "v IS NULL", f"v < {own[1]} OR v = {own[-1]}"]
        yield from (f"SELECT id FROM {table} WHERE {condition}" for condition in conditions)
    yield 'SELECT "select", id, "Two Words", id FROM s.many'
    yield "SELECT count(*) FROM s.many"
    yield "SELECT count(*) FROM (SELECT id FROM s.many LIMIT 5)"
    yield 'SELECT count(*) FROM (SELECT id FROM s.many WHERE "Two Words" = 6 AND id > 2000 LIMIT 5)'
    yield "SELECT id FROM s.many WHERE id < 0"
    yield f"SELECT sum(id) FROM s.many WHERE id IN ({', '.join(map(str, range(0, _LONG_ROWS, 2)))})"
    yield 'SELECT b."select" FROM s.many AS a JOIN s.many AS b ON b.id = a."Two Words" WHERE a.id BETWEEN 10 AND 12'


def _fault(query: str, connection: "plait.Connection", oracle: embedded.Instance) -> str | None:
    """Values are compared, and not types, since a source may hold a wider one."""
    wanted = oracle.sql(query).to_arrow_table()
    try:
        found = connection.execute(query).fetch_arrow_table()
    except plait.Error as error:
        return f"{query[:200]}\n  failed: {error}"
    rows, right = (_rows(each) for each in (found, wanted))
    if rows == right:
        return None
    return f"{query[:200]}\n  lacks {list(right - rows)[:3]}, and has in excess {list(rows - right)[:3]}"


def _rows(table: pa.Table) -> Counter[tuple[Any, ...]]:
    return Counter(zip(*(column.to_pylist() for column in table.columns), strict=True))
