import re

import pytest

from plait.explain.svg.lettering import line_cells
from plait.explain.svg.queries import query_lines
from testbed import tpch


def lines(text):
    return [" " * each.indent + "".join(span.text for span in each.left) for each in query_lines(text)]


def test_clauses_begin_lines_and_subqueries_are_indented():
    query = (
        "SELECT extract(year FROM d), LEFT(s, 1), 'a FROM  b' FROM t LEFT JOIN u ON a IS NOT DISTINCT FROM b "
        "WHERE x IN (SELECT y FROM v WHERE p AND q) AND z ORDER BY 1"
    )
    assert lines(query) == [
        "SELECT extract(year FROM d), LEFT(s, 1), 'a FROM  b'",
        "FROM t",
        "LEFT JOIN u ON a IS NOT DISTINCT FROM b",
        "WHERE x IN",
        "  (SELECT y",
        "  FROM v",
        "  WHERE p AND q)",
        "  AND z",
        "ORDER BY 1",
    ]


@pytest.mark.parametrize("name", tpch.QUERIES)
def test_only_white_space_changes(name):
    sql = tpch.QUERIES[name].sql
    assert re.sub(r"\s", "", "".join(lines(sql))) == re.sub(r"\s", "", sql)


@pytest.mark.parametrize(
    "item", ["{}", "-{}.5", "'a, {}'", "'it''s {}'", "DATE '{}'", "CAST('{}' AS DATE)", "({}, 'x')", "('{}')", '"{}"']
)
def test_a_long_list_is_counted_and_the_rest_of_its_query_is_shown(item):
    shown = " ".join(lines(f"SELECT 1 WHERE a IN ({', '.join(map(item.format, range(5000)))}) AND b = 2"))
    assert f"{item.format(4)}, … 4,995 more) AND b = 2" in " ".join(shown.split())


def test_a_short_list_is_whole():
    assert "…" not in "".join(lines(f"SELECT a IN {tuple(range(12))}"))


@pytest.mark.parametrize(
    "text",
    [
        "SELECT " + "a + " * 10**5,
        "(SELECT " * 10**4,
        "'" + "語" * 10**5,
        "x" * 10**5,
        f"'e{chr(0x301) * 10**5}'",
        '"\n' * 10**4,
    ],
    ids=["terms", "nesting", "open text", "word", "marks", "controls"],
)
def test_any_text_takes_little_room_and_says_that_it_is_cut(text):
    found = query_lines(text)
    assert len(found) <= 33 and max(map(line_cells, found)) <= 92 and len("".join(lines(text))) < 4000
    assert "…" in "".join(lines(text))
