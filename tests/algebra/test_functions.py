"""Each row of the table of functions tells the truth about DuckDB."""

import re

import duckdb
import pytest

import plait
from plait.algebra import types
from plait.algebra.functions import BY_NAME, FUNCTIONS
from plait.algebra.functions.row import Kind
from plait.algebra.queries import Ref
from plait.algebra.tables import Column
from plait.embedded import quote_name
from plait.sources.duckdb.dialect import DuckDBDialect
from tests.algebra.examples import ROWS, examples, type_of
from tests.sources.stored_types import DAYS, ENDLESS, MOMENTS, WORDS

VALUES = {
    types.BOOLEAN: ["true", "false"],
    types.INTEGER: ["-7", "0", "70"],
    "DECIMAL(9,2)": ["-1.5", "0.01"],
    types.DOUBLE: ["-1.5", "0.25"],
    types.VARCHAR: [*WORDS, "k%z", "kz", "!"],
    types.DATE: DAYS + ENDLESS,
    types.TIMESTAMP: MOMENTS + ENDLESS,
}
# Values for the parameters in DuckDB's catalog that the text '1' cannot be cast to.
SAMPLES = {
    **dict.fromkeys(("ANY", "T", "K"), "1"),
    **dict.fromkeys(("ANY[]", "T[]"), "[1]"),
    "VARCHAR[]": "['hour']",
    "MAP(K, V)": "MAP {1: 1}",
    "TUPLE": "(1, NULL::INTEGER)",
    "STRUCT": "{'1': 1}",
    "INTERVAL": "INTERVAL 1 DAY",
}


@pytest.fixture(scope="module")
def oracle():
    with duckdb.connect() as oracle:
        yield oracle


NAMED = [pytest.param(row, name, id=name) for row in ROWS for name in row.names.split() if name != "count_star"]


@pytest.mark.parametrize(("row", "name"), NAMED)
def test_a_call_in_the_algebra_has_the_type_and_the_values_of_the_original(oracle, row, name):
    checked = 0
    for type_, values in VALUES.items():
        a, b = (Ref("t", Column(column, type_)) for column in "ab")
        if cases := examples(row, a, b, name):
            assert {call.type for _, call in cases[:4]} == {type_of(sql, type_) for sql, _ in cases[:4]}
            pairs = ", ".join(f"{sql}, {DuckDBDialect().value(call)}" for sql, call in cases)
            rows = f"(SELECT a, b FROM unnest($1::{type_}[]) x(a), unnest($1::{type_}[]) y(b)) AS t"
            # DuckDB refuses to subtract an infinite timestamp.
            given = [each for each in values if each not in ENDLESS or cases[0][1].type != "INTERVAL"]
            for found in oracle.execute(f"SELECT {pairs} FROM {rows}", [[*given, None]]).fetchall():
                assert found[::2] == found[1::2]
            checked += 1
    assert checked


def sample(type_):
    if type_ is None:
        return "'1'"  # The parameters of a macro have no types.
    text = "2000-01-01 12:00:00" if type_.startswith(("DATE", "TIMESTAMP")) else "12:00:00" if "TIME" in type_ else "1"
    return SAMPLES.get(type_, f"CAST('{text}' AS {type_})")


def test_every_overload_of_a_strict_function_gives_null_for_null(oracle):
    """Except `+` on lists, which null analysis treats by itself. An overload may also refuse the sample's values."""
    strict = {name for name, rows in BY_NAME.items() if all(row.is_strict for row in rows)}
    overloads = """
        SELECT DISTINCT function_name, parameter_types || [varargs FOR _ IN [1, 2] IF varargs IS NOT NULL]
        FROM duckdb_functions() WHERE function_name IN ?
    """
    answered, lenient = set(), set()
    for name, parameters in oracle.execute(overloads, [[*strict]]).fetchall():
        for place, type_ in enumerate(parameters):
            args = ["n" if at == place else sample(each) for at, each in enumerate(parameters)]
            null = f"SELECT CASE WHEN range > 0 THEN {sample(type_)} END AS n FROM range(1)"
            try:
                [(is_null,)] = oracle.sql(
                    f"SELECT {quote_name(name)}({', '.join(args)}) IS NULL FROM ({null})"
                ).fetchall()
            except duckdb.Error:
                continue
            answered.add(name)
            lenient |= set() if is_null else {(name, type_)}
    assert answered == strict
    assert lenient == {("+", "ANY[]")}


def test_the_aggregates_are_duckdbs(oracle):
    query = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate' AND function_name IN ?"
    named = {name for row in FUNCTIONS.values() if row.kind is Kind.AGGREGATE for name in row.names.split()}
    assert {name for (name,) in oracle.execute(query, [[*BY_NAME]]).fetchall()} == named


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    """A DuckDB source with an empty table for each type, named by its place in `VALUES`."""
    path = tmp_path_factory.mktemp("functions") / "s.duckdb"
    with duckdb.connect(path) as writer:
        writer.execute("; ".join(f"CREATE TABLE t{at} (a {type_}, b {type_})" for at, type_ in enumerate(VALUES)))
    with plait.connect(sources={"s": f"duckdb:///{path}"}, pushdown="largest") as connection:
        yield connection


@pytest.mark.parametrize(("row", "name"), NAMED)
def test_a_query_that_calls_it_sends_it(federation, row, name):
    columns = ([Ref("t", Column(column, type_)) for column in "ab"] for type_ in VALUES)
    place, (sql, call) = next((at, case) for at, refs in enumerate(columns) for case in examples(row, *refs, name))
    query = (
        f"SELECT {sql} FROM s.t{place} t" if row.kind is Kind.AGGREGATE else f"FROM s.t{place} t WHERE {sql} IS NULL"
    )
    assert DuckDBDialect().value(call) in re.sub(r"\n *", " ", str(federation.explain(query)))
