"""Functions of numbers and the further aggregates, in whole queries. `test_dialect` tries each on every stored type."""

import pytest

import plait
from testbed.tables import tables_of
from tests.sources.comparing import twins

DOUBLES = "0 0.2 -0.2 0.5 -0.5 1.5 2.5 -2.5 0.49999999999999994 0.285 1.005 7 4503599627370497 1e-310 1e200 -1.7e308"
DECIMALS = "0 0.04 -0.04 0.05 -0.05 0.25 0.5 -0.5 1.5 2.5 -2.5 9.95 -9.99 7 1 -1"
INTEGERS = "0 1 -1 2 3 -7 7 10 19 -19 46341 2147483647 -2147483647 0 5 NULL"
SCRIPT = "CREATE TABLE t (id BIGINT, x DOUBLE, d DECIMAL(3, 2), i INTEGER); INSERT INTO t VALUES " + ", ".join(
    f"({place}, '{x}', {d}, {i})"
    for place, (x, d, i) in enumerate(zip(DOUBLES.split(), DECIMALS.split(), INTEGERS.split(), strict=True))
)
OF_DOUBLES = ["round(x)", "round(x, 2)", "floor(x)", "ceil(x)", "abs(x)", "-x", "x * 10", "x * -0.001", "x / 1000"]
OF_DOUBLES += ["x + 0.1", "x - x", "x * x", "1 / x", "x * id", "floor(x / 2) * 2", "i / id", "i / -7", "nullif(x, 0)"]
OF_EXACT = ["round(d)", "round(d, 1)", "round(d, 3)", "floor(d)", "ceil(d)", "abs(d)", "-d", "abs(i)", "-i", "i // 10"]
OF_EXACT += ["floor(i)", "d * d - 1", "i + id"]
CHOICES = ["greatest(0.5, d)", "least(i, 3, id)", "greatest(i, NULL)", "least(x, i)", "nullif(i, 0)"]


@pytest.fixture(scope="module", params=["postgresql", "mariadb", "mysql", "sqlite", "mongodb"])
def source(request, make_source):
    is_postgres = request.param == "postgresql"
    contents = SCRIPT.replace("DOUBLE", "float8").split(";") if is_postgres else tables_of(SCRIPT)
    with twins(make_source(request.param, *contents)) as compared:
        compared.kind = request.param
        yield compared


def test_a_condition_narrows_the_rows(source):
    for value in OF_DOUBLES + CHOICES + OF_EXACT * (source.kind != "mongodb"):
        assert source.rows_fetched(f"SELECT id FROM s.t WHERE {value} BETWEEN 1 AND 3") < 16, value


def test_the_values_are_duckdbs(source):
    """Each group is one row, so that the sign of a zero is certain."""
    for value in OF_DOUBLES + OF_EXACT + CHOICES:
        source.sent(f"SELECT id, max({value}) FROM s.t GROUP BY id")


def test_a_bucket_is_grouped_at_the_source(source):
    assert source.rows_fetched("SELECT floor(x / 10), count(*) FROM s.t WHERE id < 12 GROUP BY 1") == 2


def test_an_overflow_is_still_an_error(source):
    value = "i * i * i" if source.kind in ("sqlite", "mongodb") else "i * i"
    for query in (f"SELECT count(*) FROM s.t WHERE {value} < 0", f"SELECT sum({value}) FROM s.t"):
        with pytest.raises(plait.DataError):
            source.pushing.execute(query).fetchall()


@pytest.mark.parametrize("where", ["true", "id > 99", "i IS NULL"])
def test_conditional_aggregates_run_at_the_source(source, where):
    aggregates = (
        "count_if(i > 0), bool_or(i > 99), bool_and(i > 0), countif(d > 0) FILTER (id > 3), bool_or(DISTINCT d > 0)"
    )
    assert source.rows_fetched(f"SELECT {aggregates} FROM s.t WHERE {where}") == 1
    assert source.rows_fetched(f"SELECT id % 2, {aggregates} FROM s.t WHERE {where} GROUP BY 1") <= 2
    joined = f"FROM range(3) r(k) LEFT JOIN (FROM s.t WHERE {where}) ON k = id % 2 GROUP BY k % 2"
    source.sent(f"SELECT {aggregates}, count_if(k = 0), count_if(i IS NULL), bool_and(i IS NULL) {joined}")


def test_doubles_are_summed_at_the_source(source):
    assert source.rows_fetched("SELECT sum(x), avg(x) FILTER (id > 99) FROM s.t WHERE id IN (3, 5, 6, 11)") == 1
    assert source.rows_fetched("SELECT id, sum(x) FROM s.t WHERE id > 7 GROUP BY id HAVING sum(x) < 9") <= 8


@pytest.mark.parametrize("source", ["mariadb", "mysql"], indirect=True)
def test_a_sum_of_doubles_may_be_infinite(source):
    source.sent("SELECT sum(x), sum(greatest(x, 1.7e308)), sum(least(x, -1e308)) FROM s.t")
    source.sent("SELECT id % 2, sum(greatest(x, 1e308)) FROM s.t GROUP BY 1 ORDER BY 2, 1 LIMIT 1")
