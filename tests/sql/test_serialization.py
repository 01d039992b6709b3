"""The typed tree must lose nothing of DuckDB's, and nothing outside `sql/` may depend on DuckDB's JSON."""

import ast
import json
import re
from pathlib import Path

import duckdb
import pytest

import plait
from plait.sql import nodes, syntax

EVERY_FORM = [
    "SELECT 1, 1.5, 'a', NULL, true, 1e3, x'ab', INTERVAL 1 DAY, a.b AS c, #1, $1,"
    " $2::INT[], TRY_CAST(a AS DECIMAL(3, 2))",
    "SELECT a::STRUCT(x INT), a::ENUM('a'), 1::my.type(3), a COLLATE nocase, a BETWEEN 1"
    " AND 2, CASE a WHEN 1 THEN 2 END",
    "SELECT a = b, a <> b, a < b, a <= b, a > b, a >= b, a IS DISTINCT FROM b, a IS NOT"
    " DISTINCT FROM b, a AND b OR NOT c",
    "SELECT a IN (1, 2), a NOT IN (1), a IS NULL, a IS NOT NULL, coalesce(a, b), TRY(a), GROUPING(a), f(*COLUMNS(*))",
    "SELECT a[1], a[1:2], (a).b, [1, 2], ARRAY[1], {'a': 1}, f(1, x := 2), a + b, -a, a LIKE b, a.upper(), count(*)",
    "SELECT sum(DISTINCT a ORDER BY b DESC NULLS FIRST) FILTER (WHERE c), sum(a)"
    " EXPORT_STATE, f(lambda x: x + 1), a -> b",
    "SELECT (SELECT 1), EXISTS (SELECT 1), a IN (SELECT 1), a > ALL (SELECT 1), lag(a, 1, 2 IGNORE NULLS) OVER ()",
    "SELECT sum(a ORDER BY q) FILTER (z) OVER (PARTITION BY b ORDER BY c ROWS BETWEEN 1"
    " PRECEDING AND d FOLLOWING EXCLUDE TIES)",
    "SELECT * EXCLUDE (a, t.b) REPLACE (f(z) AS c) RENAME (d AS e), t.*, COLUMNS('a'), COLUMNS(lambda c: c) FROM t",
    "FROM a.b.c AS x(p, q) TABLESAMPLE 10%, (SELECT 1) AS s(a), range(3) WITH ORDINALITY AS r(a), u AT (VERSION => v)",
    "SELECT DISTINCT ON (a) a FROM t WHERE a GROUP BY ROLLUP (a, b), c HAVING x QUALIFY y"
    " USING SAMPLE 5 (reservoir, 3)",
    "SELECT DISTINCT a FROM t GROUP BY ALL ORDER BY ALL ASC NULLS LAST LIMIT 10% OFFSET 2",
    "FROM a LEFT JOIN b USING (x) NATURAL JOIN c ASOF JOIN d ON a > b POSITIONAL JOIN e"
    " SEMI JOIN f ON x CROSS JOIN g, h",
    "FROM a FULL JOIN b ON x ANTI JOIN c ON y RIGHT JOIN d ON z JOIN e APPROX NEAREST 2 BY SIMILARITY f(a, b)",
    "WITH RECURSIVE r(a) USING KEY (a) AS MATERIALIZED (SELECT 1 UNION ALL FROM r), s AS"
    " NOT MATERIALIZED (FROM t) FROM r",
    "SELECT 1 UNION SELECT 2 UNION ALL BY NAME SELECT 3 EXCEPT ALL SELECT 4 INTERSECT SELECT 5 ORDER BY 1 LIMIT 1",
    "FROM t PIVOT (sum(a) FOR b IN (1 AS x, 2) GROUP BY c) AS p(a), u UNPIVOT INCLUDE NULLS (v FOR n IN (a, b))",
    "VALUES (1, DEFAULT), (2, a)",
    "SUMMARIZE SELECT 1",
    "DESCRIBE t",
    "SHOW t",
    "SHOW TABLES",
    "SHOW TABLES FROM a.b",
]


def as_json(sql):
    return duckdb.connect().execute("SELECT json_serialize_sql(?)", [sql]).fetchone()[0]


@pytest.mark.parametrize("sql", EVERY_FORM)
def test_a_tree_prints_as_duckdbs_own_does(sql):
    expected = duckdb.connect().execute("SELECT json_deserialize_sql(?)", [as_json(sql)]).fetchone()[0]
    tree = syntax.parse(sql)
    copy = syntax.rebuild(tree, lambda _: None)
    assert syntax.show(tree) == syntax.show(copy) == expected
    assert copy == tree
    assert syntax.fingerprint(copy) == syntax.fingerprint(tree)


@pytest.mark.parametrize("sql", EVERY_FORM)
def test_a_walk_reaches_every_expression(sql):
    assert len(syntax.find(syntax.parse(sql), nodes.Expression)) == as_json(sql).count('"class":')


def test_equality_ignores_aliases_but_not_the_fields_of_a_type():
    assert syntax.parse_expression("a + 1 AS x") == syntax.parse_expression("  a+1")
    assert syntax.parse_expression("a + 1") != syntax.parse_expression("a + 2")
    assert syntax.parse_expression("a::STRUCT(x INT)") != syntax.parse_expression("a::STRUCT(y INT)")


def test_only_the_serializer_names_the_keys_and_tags_of_the_json():
    """Nodes cannot be subscripted either, which mypy checks. Plain words, such as "left", have other uses."""
    words = {
        word for sql in EVERY_FORM for word in re.findall(r'"([A-Za-z]+_\w+)"', json.dumps(json.loads(as_json(sql))))
    }
    words -= {
        "count_star",
        "is_null",
        "try_cast",
        "list_value",
        "struct_pack",
        "table_name",
        "schema_name",
        "catalog_name",
        "function_name",
    }
    assert {"select_list", "COMPARE_EQUAL"} < words
    found = [
        (path.name, node.value)
        for path in Path(plait.__file__).parent.rglob("*.py")
        if path.parent.name != "sql" and re.search(r"plait\.sql\b", text := path.read_text())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in words
    ]
    assert found == []
