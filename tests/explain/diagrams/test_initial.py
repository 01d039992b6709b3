import pytest

from tests.explain.svg.reading import Picture


@pytest.fixture
def initial(con):
    def outline(sql, parameters=None):
        """The operators from the result up, each indented below the one that reads it."""
        drawn = Picture(con.explain(sql, parameters).to_svg("initial"))
        (root,) = drawn.boxes.keys() - {each.tail for each in drawn.arrows}

        def lines(name, label, depth):
            yield "  " * depth + (label and f"{label}: ") + drawn.boxes[name].text.partition(" estimated")[0]
            for arrow in (each for each in drawn.arrows if each.head == name):
                yield from lines(arrow.tail, arrow.text, depth + 1)

        return list(lines(root, "", 0))

    return outline


ORDERS = "id INTEGER customer INTEGER total DECIMAL(9,2)"
CUSTOMER = "id BIGINT name VARCHAR city VARCHAR"


def test_the_operators_are_as_written_over_whole_tables(initial):
    sql = """SELECT DISTINCT name, sum(total) AS spent FROM customer AS c LEFT JOIN orders USING (id)
             WHERE city = ? AND (id = 1 OR id = 2) GROUP BY name HAVING spent > 0 ORDER BY 2 DESC LIMIT 3 OFFSET 1"""
    assert initial(sql, ["Oslo"]) == [
        "LIMIT 3 OFFSET 1 name, spent",
        "  SORT ORDER BY 2 DESC name, spent",
        "    DISTINCT name, spent",
        "      HAVING spent > 0 name, spent",
        '        AGGREGATE sum(total) AS spent GROUP BY "name" name VARCHAR spent DECIMAL(38,2)',
        "          FILTER city = $1 AND ((id = 1) OR (id = 2)) id, name, city, customer, total",
        "            LEFT JOIN USING (id) id, name, city, customer, total",
        f"              SCAN crm customer AS c {CUSTOMER}",
        f"              SCAN shop orders {ORDERS}",
    ]


def test_a_correlated_subquery_is_an_input_with_its_columns(initial):
    assert initial(
        "SELECT (SELECT max(total) + c.id AS top FROM orders WHERE customer = c.id) AS x FROM customer c"
    ) == [
        "PROJECT (subquery 1) AS x x DECIMAL(22,2)",
        f"  SCAN crm customer AS c {CUSTOMER}",
        "  subquery 1: AGGREGATE max(total) + c.id AS top top DECIMAL(22,2)",
        "    FILTER customer = c.id id, customer, total",
        f"      SCAN shop orders {ORDERS}",
    ]


def test_a_view_is_written_out(initial):
    assert initial("SELECT id + 1 FROM large") == [
        "PROJECT id + 1 (id + 1) INTEGER",
        "  WITH large id, total",
        "    PROJECT id INTEGER total DECIMAL(9,2)",
        "      FILTER total > 5 id, customer, total",
        f"        SCAN shop orders {ORDERS}",
    ]


def test_a_cte_that_is_read_twice_is_drawn_once(con):
    plan = con.explain("WITH c(k) AS (SELECT id FROM customer) SELECT k FROM c UNION ALL SELECT k + 1 FROM c")
    drawn = Picture(plan.to_svg("initial"))
    (cte,) = (name for name, box in drawn.boxes.items() if box.text == "WITH c k")
    assert drawn.text.count("SCAN") == 1 and [tail for tail, _ in drawn.links("rows")].count(cte) == 2


def test_a_recursive_cte_reads_itself(initial):
    assert initial("WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 AS m FROM r WHERE n < 3) FROM r") == [
        "PROJECT * n",
        "  WITH r n",
        "    UNION ALL 1 INTEGER",
        "      PROJECT 1 1 INTEGER",
        "      PROJECT n + 1 AS m m INTEGER",
        "        FILTER n < 3 n",
        "          READ r n",
    ]


def test_columns_that_come_from_the_data_are_not_made_up(initial):
    assert initial("PIVOT customer ON city USING count(*)") == [
        "PROJECT *",
        "  PIVOT ON city USING count_star()",
        f"    SCAN crm customer {CUSTOMER}",
    ]
