import pytest

import plait
from plait.sql.statements import read_statement, without_stand_ins


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("", "The query is empty."),
        ("-- nothing\n;", "The query is empty."),
        ("SELECT 1; SELECT 2", "one statement at a time"),
        ("SELECT 'é',\n 1 +\n FROM", "on line 3"),
        ("SELECT '\0'", "not text"),
        ("SELECT '\ud800'", "not text"),
        ("EXPLAIN", "Syntax error"),
        pytest.param("FROM (" * 5000 + "SELECT 1" + ")" * 5000, "The query is nested too deeply.", id="subqueries"),
        pytest.param("SELECT " + "(" * 50_000 + "1" + ")" * 50_000, "The query is nested too deeply.", id="brackets"),
        pytest.param("SELECT 1" + " + 1" * 50_000, "The query is nested too deeply.", id="operators"),
    ],
)
def test_a_mistake(sql: str, message: str) -> None:
    with pytest.raises(plait.ProgrammingError, match=message):
        read_statement(sql)


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("INSERT INTO t VALUES (1)", "INSERT"),
        ("/* why */ delete FROM t", "DELETE"),
        ("DROP/**/TABLE t", "not DROP."),
        ("SELECT 1; DROP TABLE t", "DROP"),
        ("EXPLAIN ANALYZE UPDATE t SET x = 1", "UPDATE"),
        ("COPY (SELECT 1) TO 'out.csv'", "COPY"),
        ("SET threads = 1", "SET"),
        ("WITH gone AS (DELETE FROM t RETURNING *) FROM gone", "only reads"),
        ("FROM read_csv('t.csv')", "declare it as a source"),
        ("SELECT (FROM query('SELECT 1'))", '"query"'),
        ("FROM rnage(3)", 'Did you mean "range"'),
    ],
)
def test_whatever_is_not_a_query_is_refused(sql: str, named: str) -> None:
    with pytest.raises(plait.NotSupportedError, match=named):
        read_statement(sql)


@pytest.mark.parametrize(
    ("prefix", "analyze"),
    [
        ("EXPLAIN", False),
        ("/* é */ explain -- it\n", False),
        ("EXPLAIN ANALYZE", True),
        ("EXPLAIN/**/ANALYSE /* now */", True),
        ("EXPLAIN (ANALYZE)", True),
    ],
)
@pytest.mark.parametrize("query", ["SELECT 1", "(SELECT 1)"])
def test_explain(prefix: str, analyze: bool, query: str) -> None:
    statement = read_statement(f"{prefix} {query}")
    assert (statement.text, statement.explain, statement.analyze) == (query, True, analyze)


@pytest.mark.parametrize(
    "sql",
    [
        "PIVOT t ON x",
        "PIVOT t CROSS JOIN u NATURAL LEFT JOIN v ON CASE WHEN x IN (1, 2) THEN y END OFFSET 1",
        "PIVOT t ON x IN ((SELECT 1) UNION (SELECT 2))",
        "PIVOT t ON x || '_' || y, x IS NULL, [x, y], (x, y), x NOT IN (1), USING sum(z)",
        "PIVOT t ON x -- why\n USING sum(y)",
        "PIVOT t JOIN u ON t.k = u.k ON x, coalesce(y, 1) IN (1, 2), z GROUP BY w",
        "SELECT 'é' FROM (PIVOT t ON x IN (SELECT x FROM u) USING sum(y));",
    ],
)
def test_a_pivot_that_takes_its_columns_from_the_data(sql: str) -> None:
    statement = read_statement(sql)
    assert statement.has_open_pivot
    assert without_stand_ins(statement.text) == sql


@pytest.mark.parametrize("sql", ['SELECT "1, max"(2) OVER ()', 'SELECT $"a, 1"'])
def test_a_name_that_duckdb_would_misprint_is_refused(sql):
    with pytest.raises(plait.ProgrammingError, match="cannot be the name of"):
        read_statement(sql)
