"""What holds at every stage. Reading a `Picture` checks its geometry, and that it is inert."""

import pickle
import sys
from dataclasses import replace

import pytest

import plait
from testbed import tpch
from tests.explain.svg.reading import Picture

STAGES = ("parsed", "initial", "final")


def pictures(plan):
    return [Picture(plan.to_svg(stage)) for stage in STAGES]


@pytest.fixture(scope="module")
def scattered(postgresql, mariadb):
    return tpch.load("scattered", tpch.generate(0.01), postgresql, mariadb)


@pytest.mark.parametrize("pushdown", ["cost", "largest", "smallest", "copy"])
@pytest.mark.parametrize("name", ["q08", "q21"])
def test_tpch_is_readable_and_whole(scattered, name, pushdown):
    with plait.connect(sources=scattered, pushdown=pushdown) as con:
        plan = con.explain(tpch.QUERIES[name].sql, analyze=pushdown == "cost")
    for drawn in pictures(plan) if pushdown == "cost" else [Picture(plan.to_svg())]:
        assert drawn.crossings() <= 1 and drawn.width < 1800 and "too large" not in drawn.notes
    for step in plan.to_dict()["steps"]:
        assert step["name"] in drawn.text
        assert step["name"] not in drawn.boxes or step["query"].replace(" ", "") in drawn.boxes[
            step["name"]
        ].text.replace(" ", "")


def test_a_notebook_shows_the_final_plan(con):
    plan = con.explain("FROM orders")
    assert plan._repr_svg_() == plan.to_svg() == plan.to_svg("final") != plan.to_svg("initial")


def test_a_wrong_stage_is_refused(con):
    with pytest.raises(plait.ProgrammingError, match='"parsed", "initial" or "final", not \'optimised\''):
        con.explain("FROM orders").to_svg("optimised")


def test_a_plan_is_drawn_without_its_connection_and_drawing_does_not_change_it(federation):
    with plait.connect(federation) as con:
        plan = con.explain("FROM large JOIN customer USING (id) WHERE name = $name", {"name": "a"}, analyze=True)
    copy = pickle.loads(pickle.dumps(plan))
    assert [*map(plan.to_svg, STAGES * 2)] == [*map(copy.to_svg, STAGES)] * 2 and str(plan) == str(copy)


def test_a_source_has_one_colour_at_each_stage(con):
    _, initial, final = pictures(con.explain("FROM orders o JOIN customer c ON c.id = o.customer WHERE city = 'Oslo'"))
    assert initial.legend == final.legend and len(final.legend) == 3


def test_names_and_values_stay_text(con):
    plan = con.explain("""SELECT "</text>\x01 {} 語" AS "{0}" FROM "<b>&" WHERE md5('<script>') <> $1""", ["x"])
    for drawn in pictures(plan):
        assert all(each in drawn.text for each in (r"</text>\x01 {} 語", "<b>&", "{0}"))


def test_a_huge_list_is_counted(con):
    for drawn in pictures(con.explain(f"FROM orders WHERE customer IN {tuple(range(0, 9000, 3))}")):
        assert "… 2,99" in drawn.text and drawn.height < 800 and len(drawn.svg) < 30_000


def test_a_union_of_500_branches_is_shortened_with_a_note(federation):
    with plait.connect(federation, pushdown="copy") as con:
        plan = con.explain(" UNION ALL ".join(f"SELECT id FROM customer WHERE id = {it}" for it in range(500)))
    # Planning a fetch for each branch takes far longer than drawing them.
    fetch, last = plan._steps
    fetches = [replace(fetch, name=f"step_{it}") for it in range(1, 501)]
    last = replace(last, name="step_501", inputs=tuple(each.name for each in fetches))
    parsed, initial, final = pictures(replace(plan, _steps=(*fetches, last)))
    assert "492 more" in parsed.text and "too large" in parsed.notes
    assert "496 more branches" in initial.text and "too large" in initial.notes
    assert "493 more steps" in final.text and "493 of the 501 steps" in final.notes and len(final.boxes) == 9


def nested(template, start, depth):
    for _ in range(depth):
        start = template.format(start)
    return start


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {' + '.join(['id'] * 200)} AS n FROM customer",
        nested("SELECT id FROM ({}) LIMIT 5", "FROM customer", 60),
        "SELECT 1 FROM customer" + "".join(f" LEFT JOIN customer c{it} USING (id)" for it in range(45)),
        f"WITH c0 AS (FROM customer), {', '.join(f'c{it + 1} AS (FROM c{it})' for it in range(60))} FROM c60",
    ],
    ids=["terms", "subqueries", "joins", "ctes"],
)
def test_a_deep_query_is_drawn_from_a_deep_stack(federation, sql):
    with plait.connect(federation, pushdown="copy") as con:
        plan = con.explain(sql)

    def from_depth(depth):
        return from_depth(depth - 1) if depth else [*map(plan.to_svg, STAGES)]

    assert all(1 < len(Picture(svg).boxes) <= 400 for svg in from_depth(sys.getrecursionlimit() - 150))
