"""A source that runs DuckDB computes any expression whose value is the same there."""

import datetime

import pytest

from testbed.tables import tables_of
from tests.sources.comparing import twins

SCRIPT = """
    CREATE TABLE t AS SELECT range AS id, (range % 3)::TINYINT AS k, ['Ann', 'bo', '7', '{x}'][range % 4 + 1] AS s,
    TIMESTAMPTZ '2020-03-28 22:30:00+00' + INTERVAL (range) HOUR AS seen, [range, 1] AS l FROM range(12)
"""


@pytest.fixture(scope="module", params=["duckdb", "parquet"])
def source(request, make_source):
    with twins(make_source(request.param, *tables_of(SCRIPT)), timezone="Asia/Kolkata") as it:
        yield it


@pytest.mark.parametrize(
    "test",
    [
        "levenshtein(s, 'An') = 1",
        "md5(s) < '5' AND sqrt(id) > 1",
        "reverse(s) = '}x{'",
        "TRY_CAST(s AS FLOAT) = 7",
        "CASE WHEN s SIMILAR TO '[0-9]' THEN s::UHUGEINT > 3 END",
        "seen::TIMESTAMP::TIME::VARCHAR LIKE '05%'",
        "dayname(seen) = 'Sunday' AND seen::VARCHAR LIKE '%04:00%'",
        "list_sum(list_transform(l, lambda x: x * k)) > 9",
        "l[1:1] = [3] OR {'a': id}.a = 5",
        "(k + 1 > 2) IS TRUE AND id % k = 1",
        "greatest(seen - now(), INTERVAL 0 DAY) > INTERVAL 1 DAY OR xor(id, 1) = 2",
    ],
)
def test_a_condition_is_exact(source, test):
    query = f"SELECT id FROM s.t WHERE {test}"
    assert 0 < source.rows_fetched(query) == len(source.copying.execute(query).fetchall()) < 12


def test_a_kept_plan_serves_other_values(source):
    for number, text in [(1, "b"), (2, "'{0}"), (2, "A")]:
        assert "WHERE" in source.sent(f"SELECT id FROM s.t WHERE typeof(k + ?) = 'INTEGER' AND l = [{number}, 1]", [1])
        assert "WHERE" in source.sent("SELECT id FROM s.t WHERE jaccard(s, ?) > 0", [text])
    assert "WHERE" in source.sent("SELECT id FROM s.t WHERE datesub('day', ?, seen) = 1", [datetime.date(2020, 3, 28)])


def test_any_aggregate_runs_there_if_its_groups_are_final(source):
    aggregates = "median(id), string_agg(s, '' ORDER BY id DESC) FILTER (k > 0), sum(DISTINCT k), arg_max(s, id)"
    assert source.rows_fetched(f"SELECT bit_count(k), {aggregates} FROM s.t GROUP BY 1") == 2
    assert source.rows_fetched(f"SELECT {aggregates}, list(id) FROM s.t WHERE id < 0") == 1
    source.sent(f"SELECT {aggregates} FROM s.t JOIN range(9) ON range % 4 = k")
    source.sent(f"SELECT k, {aggregates} FROM s.t GROUP BY ROLLUP (k)")


@pytest.mark.parametrize(
    "test",
    [
        "random() < id + 2",
        "reverse(s) COLLATE nocase = 'NNA'",
        "in_search_path('memory', 'main' || s[:0])",
        "TRY(s::INTEGER) = 7",
        "list_filter(l, lambda t: t = id) = [3]",
    ],
)
def test_what_might_differ_there_stays_here(source, test):
    assert "WHERE" not in source.sent(f"SELECT id FROM s.t WHERE {test}")


def test_an_enum_keeps_its_order(source):
    source.sent("SELECT s::ENUM('bo', '{x}', 'Ann', '7') AS e, count(*) FROM s.t GROUP BY 1 ORDER BY 1 LIMIT 2")


def test_a_files_macros_and_collations_apply_only_within_its_views(make_source):
    url = make_source(
        "duckdb",
        "CREATE TABLE t AS FROM (VALUES ('Ab', 1), ('c', 2)) v(s, n)",
        "CREATE MACRO reverse(x) AS 'own'",
        "CREATE MACRO length(x) AS 9",
        "CREATE TABLE g (s VARCHAR, r VARCHAR AS (reverse(s)))",
        "INSERT INTO g FROM (VALUES ('Ab'), ('c'))",
        "CREATE VIEW v AS SELECT s, reverse(s) AS r, current_database() AS d, [s COLLATE nocase] AS l FROM t",
    )
    with twins(url) as source:
        for table in "tgv":
            assert source.rows_fetched(f"SELECT * FROM s.{table} WHERE reverse(s) = 'bA' AND length(s) = 2") == 1
        assert source.rows_fetched("SELECT s FROM s.v JOIN s.g USING (s, r) WHERE r = 'own' AND d = 'data'") == 2
        assert source.rows_fetched("SELECT s FROM s.v WHERE list_contains(l, 'C') OR l[1] = 'Ab'") == 1
