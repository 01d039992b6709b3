import pytest

import plait
from plait.cli import demo
from tests.explain.svg.reading import Picture


def tree(plan):
    drawn = Picture(plan.to_svg("parsed"))

    def text(name):
        below = sorted(
            (it for it, head in drawn.links("branch") if head == name), key=lambda it: drawn.boxes[it].areas[0].top
        )
        return drawn.boxes[name].text + (f"[{'; '.join(map(text, below))}]" if below else "")

    return text("0")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "SELECT name, id + 1 AS n FROM crm.customer c WHERE city LIKE 'O''%' AND id IN (1, 2) "
            "ORDER BY 1 DESC LIMIT 2",
            "query[SELECT[name; + AS n[id; 1]]; FROM[crm.customer AS c]; WHERE[AND[LIKE[city; 'O''%']; IN[id; 1; 2]]]; "
            "ORDER BY[DESC[1]]; LIMIT[2]]",
        ),
        (
            "WITH w AS (FROM large) SELECT id FROM w LEFT JOIN customer USING (id) EXCEPT SELECT '1'::INT",
            "EXCEPT[WITH[w[query[SELECT[*]; FROM[large]]]]; "
            "query[SELECT[id]; FROM[LEFT JOIN[w; customer; USING[id]]]]; "
            "query[SELECT[CAST AS INTEGER['1']]]]",
        ),
        (
            "SELECT sum(id) FILTER (id > 1) OVER (PARTITION BY city) FROM customer WHERE id IN (SELECT 1)",
            "query[SELECT[sum()[id; FILTER[>[id; 1]]; OVER[PARTITION BY[city]]]]; FROM[customer]; "
            "WHERE[IN[id; query[SELECT[1]]]]]",
        ),
        (
            "EXPLAIN PIVOT customer ON city USING count(*)",
            "query[SELECT[*]; FROM[PIVOT[customer; ON[city]; USING[count(*)]]]]",
        ),
        ("DESCRIBE customer", "query[SELECT[*]; FROM[DESCRIBE[query[SELECT[*]; FROM[customer]]]]]"),
    ],
)
def test_the_tree_is_that_of_the_text_before_any_name_is_resolved(con, sql, expected):
    assert tree(con.explain(sql)) == expected


def test_a_conceptual_query_shows_its_sql_and_the_joins_chosen(tmp_path):
    with plait.connect(demo.write(tmp_path)) as con:
        plan = con.explain("SELECT Shop.City, sum(Sale.Quantity)")
    assert "translated" in plan.to_svg("parsed") and "till.sales" in tree(plan)
    assert "Join chosen: Sale" in Picture(plan.to_svg()).notes
