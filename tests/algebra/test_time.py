"""The rewrites of DuckDB's time functions keep their values, under each name and in a zone with daylight saving."""

import duckdb
import pytest

from plait.algebra import moments, types, zones
from plait.algebra.functions import FUNCTIONS, time
from plait.algebra.queries import Literal, Ref
from plait.algebra.tables import Column
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.sql.binder import as_text
from tests.algebra.examples import examples

ZONE = "America/Sao_Paulo"
INSTANTS = ["2017-10-15 03:30:00+00", "2018-02-18 02:30:00.0005+00", "2020-01-01 01:02:03+00", "0044-03-15 (BC)"]
A, B = (Ref("t", Column(name, types.TIMESTAMPTZ)) for name in "ab")


@pytest.fixture(scope="module")
def oracle():
    with duckdb.connect(config={"threads": 1}) as oracle:
        oracle.execute(f"SET TimeZone = '{ZONE}'")
        pairs = "unnest($1::TIMESTAMPTZ[]) x(a), unnest($1::TIMESTAMPTZ[]) y(b)"
        oracle.execute(f"CREATE TABLE t AS SELECT a, b FROM {pairs}", [INSTANTS])
        yield oracle


def differing(oracle, cases):
    tests = ", ".join(f"bool_or({sql} IS DISTINCT FROM {DuckDBDialect().value(call)})" for sql, call in cases)
    (found,) = oracle.execute(f"SELECT {tests} FROM t").fetchall()
    return [sql for (sql, _), differs in zip(cases, found, strict=True) if differs]


def test_each_name_of_each_function(oracle):
    cases = [case for row in time.ROWS for name in row.names.split() for case in examples(row, A, B, name, ZONE)]
    assert len(cases) >= 50
    assert not differing(oracle, cases)


def test_each_name_of_each_unit(oracle):
    names = [name for functions, others, _ in time.PARTS.values() for name in f"{functions} {others}".split()]
    cases = []
    for op, ends in (("date_part", [A]), ("date_trunc", [A]), ("datediff", [A, B])):
        row, columns = FUNCTIONS[op], ", ".join(each.column.name for each in ends)
        calls = {name: row.rewrite(row.call([Literal(name, types.VARCHAR), *ends], str, ZONE)) for name in names}
        cases += [(f"{op}('{name}', {columns})", call) for name, call in calls.items() if call]
    assert not differing(oracle, cases)


@pytest.mark.parametrize("type_", moments.TYPES)
def test_a_literal_is_cast_as_duckdb_casts_it(oracle, type_):
    texts = [*INSTANTS, "2017-10-15 00:30:00", "2018-02-17 23:30:00", "12345-06-07", "infinity"]
    casts = ", ".join(as_text(f"CAST(v AS {each})", each) for each in (type_, *moments.TYPES))
    for text, *wanted in oracle.execute(f"SELECT {casts} FROM unnest($1::{type_}[]) u(v)", [texts]).fetchall():
        found = [time.cast(Literal(text, type_), each, Literal(ZONE, types.VARCHAR)) for each in moments.TYPES]
        assert [each.text for each in found] == wanted


def test_the_clock_changes_give_duckdbs_local_time_at_every_hour(oracle):
    steps, start = zones.in_span(ZONE).to_local(), moments.year_start(2017)
    instant = f"make_timestamptz({start - moments.EPOCH} + range * {moments.HOUR} - tick)"
    query = f"SELECT epoch_us({instant}), epoch_us({instant}::TIMESTAMP) FROM range(12000), (VALUES (0), (1)) v(tick)"
    assert all(
        steps.shifted(moments.EPOCH + at) == moments.EPOCH + local for at, local in oracle.execute(query).fetchall()
    )
