from dataclasses import replace

import duckdb
import pytest

import plait
from plait.planner.steps import Compute, Exchange, Measurement
from plait.sql import syntax
from tests.explain.svg.reading import Picture
from tests.federations import fragment, write

JOIN = "SELECT name, sum(total) AS spent FROM customer c JOIN orders o ON o.customer = c.id WHERE city = ? GROUP BY 1"


def test_each_step_shows_its_query_columns_and_estimate_in_its_source_s_colour(con):
    plan = con.explain(JOIN, ["Oslo"])
    drawn, steps = Picture(plan.to_svg()), {step["name"]: step for step in plan.to_dict()["steps"]}
    assert list(drawn.boxes) == ["step_1", "step_3", "step_4"] and len(set(drawn.legend.values())) == 3
    for name, box in drawn.boxes.items():
        assert steps[name]["query"] in box.text
        assert box.outline == drawn.legend[steps[name]["source"] or "here"]
    assert "id BIGINT name VARCHAR estimated 2 rows" in drawn.boxes["step_1"].text
    assert drawn.boxes["step_4"].text.endswith("name VARCHAR spent DECIMAL(38,2)")
    assert "it joins crm and shop" in drawn.notes
    assert "measured" not in drawn.text and not drawn.lanes


def test_keys_have_an_arrow_of_their_own(con):
    drawn = Picture(con.explain(JOIN, ["Oslo"], analyze=True).to_svg())
    assert drawn.links("rows") == [("step_1", "step_4"), ("step_3", "step_4")]
    (keys,) = (each for each in drawn.arrows if each.kind == "keys")
    assert (keys.tail, keys.head, keys.text) == ("step_1", "step_3", "step_2 distinct id 2 keys for o.customer")
    assert [bool(each.element.find("path").get("stroke-dasharray")) for each in drawn.arrows] == [True, False, False]


def test_computed_keys_are_a_step_with_columns(con):
    drawn = Picture(
        con.explain("FROM orders WHERE customer IN (SELECT hash(name)::DOUBLE::HUGEINT % 9 FROM customer)").to_svg()
    )
    ((computing, _),) = drawn.links("keys")
    assert drawn.boxes[computing].text.startswith(f"{computing} keys here SELECT DISTINCT")
    assert drawn.boxes[computing].text.endswith("c0 HUGEINT")


def test_an_analyzed_plan_has_true_counts_and_a_timeline(con):
    drawn = Picture(con.explain(JOIN, ["Oslo"], analyze=True).to_svg())
    assert all("measured 2 rows" in drawn.boxes[name].text for name in ("step_1", "step_4"))
    assert [lane.name for lane in drawn.lanes] == ["step_1 crm", "step_2 here", "step_3 shop", "step_4 here"]
    assert drawn.lanes[0].areas[0].left < drawn.lanes[2].areas[0].left
    assert drawn.lanes[2].rectangles[0].get("fill") == drawn.legend["shop"]


def test_a_fetch_that_got_no_keys_says_that_it_did_not_run(con):
    drawn = Picture(
        con.explain(JOIN.replace("city = ?", "city = ? AND md5(name) = ''"), ["Oslo"], analyze=True).to_svg()
    )
    ((_, fetch),) = drawn.links("keys")
    assert "0 keys for o.customer" in drawn.text and "measured not run" in drawn.boxes[fetch].text


def test_on_a_cluster_the_colours_are_those_of_workers(con):
    plan = con.explain(JOIN, ["Oslo"])
    customers, keys, orders, last = plan._steps
    text = last.text.replace("step_3", "part")
    exchanges = (Exchange("part", "step_3", ("customer",)),)
    steps = (
        *(replace(step, workers=(worker,)) for step, worker in ((customers, "west"), (keys, "west"), (orders, "east"))),
        replace(last, workers=("east", "west"), text=text, tree=syntax.parse(text), exchanges=exchanges),
        Compute("step_5", "FROM step_4", ("step_4",)),
    )
    measured = [
        Measurement("step_4.1", None, "", 3, 0, 1, "east", 100),
        Measurement("step_4.2", None, "", 4, 0, 2, "west", 101),
    ]
    drawn = Picture(replace(plan, _steps=steps)._with_measurements(measured).to_svg())
    assert list(drawn.legend) == ["east", "west", "here"]
    assert "shop on east" in drawn.boxes["step_3"].text and drawn.boxes["step_3"].outline == drawn.legend["east"]
    joining = drawn.boxes["step_4"]
    assert {drawn.legend["east"], drawn.legend["west"]} < {each.get("fill") for each in joining.rectangles}
    assert "on east, west" in joining.text and "spent DECIMAL(38,2) measured 7 rows 3.00 s" in joining.text
    labels = {each.tail: each.text for each in drawn.arrows if each.kind == "rows"}
    assert labels == {"step_1": "broadcast", "step_3": "partitioned by customer", "step_4": ""}
    assert [lane.name for lane in drawn.lanes] == ["step_4 east", "step_4 west"]


def test_a_thousand_fragments_are_counted(make_source, tmp_path):
    url = make_source("sqlite", "BEGIN", *(f"CREATE TABLE t{it} (id INTEGER)" for it in range(1000)))
    fragments = [fragment(f"store.t{it}", f"id = {it}") for it in range(1000)]
    with plait.connect(write(tmp_path, {"store": url}, tables={"t": {"fragments": fragments}})) as con:
        plan = con.explain("SELECT id FROM t WHERE id >= 10")
    measured = [Measurement(f"step_1.{it}", f"s{it % 50}", "", 1, 8, 0.5, None, 1 + it) for it in range(990)]
    drawn = Picture(plan._with_measurements(measured).to_svg())
    fetch = drawn.boxes["step_1"].text
    assert (
        "990 of 1,000 fragments of t ● store.t10" in fetch
        and "986 more pieces" in fetch
        and "measured 990 rows" in fetch
    )
    (lane,) = drawn.lanes
    assert "990 parts" in lane.text and len(lane.areas) <= 40 and drawn.height < 700


def test_a_few_fragments_are_named_in_their_sources_colours(tmp_path):
    for name in ("old", "new"):
        duckdb.connect().execute(f"COPY (SELECT 1 AS id) TO '{tmp_path}/{name}.parquet'")
    fragments = [fragment("old.old", "id < 5"), fragment("new.new", "id >= 5")]
    file = write(tmp_path, {"old": "old.parquet", "new": "new.parquet"}, tables={"t": {"fragments": fragments}})
    with plait.connect(file) as con:
        drawn = Picture(con.explain("FROM t", analyze=True).to_svg())
    assert "● old.old: full ● new.new: full" in drawn.boxes["step_1"].text
    assert set(drawn.legend.values()) - {each.get("fill") for each in drawn.boxes["step_1"].rectangles} == {
        drawn.legend["here"]
    }
    assert [lane.name for lane in drawn.lanes] == ["step_1 new", "step_1 old", "step_2 here"]


@pytest.mark.parametrize("stage", ["parsed", "initial", "final"])
def test_no_picture_has_the_password(postgresql, make_source, stage):
    url = make_source("postgresql", "CREATE TABLE t (id int)")
    assert postgresql.password in url
    with plait.connect(sources={"pg": url}) as con:
        svg = con.explain("SELECT id FROM t", analyze=True).to_svg(stage)
    assert ">id" in svg and postgresql.password not in svg
