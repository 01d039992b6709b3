"""The choices of the planner, on a made-up catalog."""

import contextlib
from dataclasses import replace

import pytest

import plait
from plait.algebra.costs import Costs
from plait.algebra.tables import Column, Storage, Table, TableName
from plait.explain.plan import Plan
from plait.planner.analyze.constants import Constants
from plait.planner.optimize.schedule import Scheduler
from plait.planner.planning import plan_query
from plait.planner.resolve.resolve import resolve
from plait.planner.steps import Fetch
from plait.sources.dialect import Offer
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.sql import syntax
from plait.sql.binder import Binder
from plait.sql.labels import label_expressions
from plait.sql.nodes import BaseTable

NEAR = Costs()
FAR = replace(NEAR, startup=0.01, byte=1 / 12e6)
SLOW_SERVER = replace(NEAR, join=50e-6, aggregate=50e-6, lookup=200e-6)


class MadeUp:
    """Tables of integers whose first column is the key. `distinct` gives each other column's number of values."""

    def __init__(self, costs=NEAR, max_scan_rows=None, answers=True):
        self._costs, self._limit, self._answers = costs, max_scan_rows, answers
        self._tables, self._distinct = {}, {}
        self.questions = []

    def add(self, source, name, rows, indexed=(), **distinct):
        full = TableName(source, "", name)
        columns = tuple(Column(each, "INTEGER", each != "id", Storage(full, each, "")) for each in ("id", *distinct))
        indexes = (("id",), *((each,) for each in indexed))
        self._tables[name] = Table(full, columns, ("id",), rows=rows if self._answers else None, indexes=indexes)
        self._distinct[name] = {"id": rows, **distinct}
        return self

    def offer(self, source):
        return Offer(DuckDBDialect(), max_scan_rows=self._limit)

    def costs(self, source):
        return self._costs

    def rows(self, queries):
        self.questions += queries
        return {query: self._rows(query) for query in queries if self._answers}

    def _rows(self, query):
        distinct = self._distinct[query.scans()[0].table.name.name]
        if query.outputs:
            return 0
        if query.group:
            return distinct[query.group[0].column.name]
        rows = distinct["id"]
        for condition in query.where:
            rows /= distinct[condition.args[0].column.name] if condition.op == "=" else 2
        return rows

    def plan(self, sql, pushdown="cost", *, explained=False):
        tree = syntax.parse(sql)
        label_expressions(tree)
        for node in syntax.walk(tree):
            if isinstance(node, BaseTable):
                node.alias = node.alias or node.name
        with contextlib.closing(Binder("UTC")) as binder:
            return plan_query(
                resolve(tree, self._tables, syntax.null()), Constants(binder, {}), self, pushdown, explained=explained
            )

    def fetches(self, sql):
        """By the tables that each reads."""
        steps = (step for step in self.plan(sql).steps if isinstance(step, Fetch))
        return {" ".join(sorted(scan.table.name.name for scan in step.query.scans())): step for step in steps}


def shop(**keys):
    catalog = MadeUp(**keys).add("a", "sale", 5_000_000, ["item"], item=100_000, shop=200, day=1000, price=5000)
    return catalog.add("a", "shop", 200, region=10).add("b", "item", 100_000, brand=1000, color=10)


def receives(fetch):
    return [ref.column.name for each in fetch.keys for ref in each.targets]


def test_keys_go_from_the_selective_side_whichever_is_the_smaller_table():
    by_brand = shop().fetches("SELECT price FROM sale JOIN item ON item.id = item WHERE brand = 1")
    assert (receives(by_brand["item"]), receives(by_brand["sale"])) == ([], ["item"])
    by_sale = shop().fetches("SELECT brand FROM sale JOIN item ON item.id = item WHERE sale.id = 1")
    assert (receives(by_sale["item"]), receives(by_sale["sale"])) == (["id"], [])


def test_fetches_overlap_where_keys_would_select_nothing():
    fetches = shop().fetches("SELECT price, brand FROM sale JOIN item ON item.id = item")
    assert [fetch.inputs for fetch in fetches.values()] == [(), ()]


def test_the_dimensions_of_a_star_are_read_at_once_and_all_narrow_the_facts():
    catalog = shop(costs=FAR).add("c", "calendar", 1000, month=30)
    fetches = catalog.fetches(
        "SELECT price FROM sale, item, calendar WHERE item.id = item AND calendar.id = day AND color = 1 AND month = 2"
    )
    assert sorted(receives(fetches["sale"])) == ["day", "item"]
    assert fetches["item"].inputs == fetches["calendar"].inputs == ()


@pytest.mark.parametrize(("costs", "expected"), [(FAR, {"sale shop"}), (SLOW_SERVER, {"sale", "shop"})])
def test_a_join_is_sent_unless_the_source_is_slower_than_the_transfer(costs, expected):
    sql = "SELECT sale.id FROM sale JOIN shop ON shop.id = shop AND region + day = 3"
    assert shop(costs=costs).fetches(sql).keys() == expected


@pytest.mark.parametrize("costs", [NEAR, FAR])
def test_a_join_that_multiplies_rows_is_not_sent(costs):
    assert shop(costs=costs).fetches("SELECT a.id, b.id FROM item a JOIN item b USING (color)").keys() == {"item"}


@pytest.mark.parametrize(("costs", "is_sent"), [(FAR, True), (SLOW_SERVER, False)])
def test_an_aggregate_is_sent_unless_the_source_is_slower_than_the_transfer(costs, is_sent):
    fetch = shop(costs=costs).fetches("SELECT day, sum(price) FROM sale GROUP BY day")["sale"]
    assert (fetch.query.group is not None) == is_sent


def test_an_aggregate_that_leaves_as_many_rows_is_not_sent():
    fetches = shop().fetches("SELECT brand, day, shop, sum(price) FROM sale JOIN item ON item.id = item GROUP BY ALL")
    assert fetches["sale"].query.group is None


def test_without_any_statistics_keys_still_go_from_the_filtered_table():
    fetches = shop(answers=False).fetches("SELECT price FROM sale JOIN item ON item.id = item WHERE brand = 1")
    assert (receives(fetches["item"]), receives(fetches["sale"])) == ([], ["item"])


def test_a_query_that_leaves_no_choice_asks_for_no_estimate():
    catalog = shop()
    catalog.plan("SELECT price FROM sale WHERE day = 3")
    assert catalog.questions == []


def test_max_scan_rows_counts_what_an_index_saves():
    catalog = shop(max_scan_rows=200_000)
    assert "sale" in catalog.fetches("SELECT price FROM sale JOIN item ON item.id = item WHERE brand = 1")
    for sql in ("SELECT max(id), min(item) FROM sale", "SELECT price FROM sale ORDER BY id DESC LIMIT 3"):
        assert Plan(catalog.plan(sql).steps).cost.rows <= 3
    with pytest.raises(plait.OperationalError, match="max_scan_rows"):
        catalog.plan("SELECT price FROM sale ORDER BY day LIMIT 3")
    with pytest.raises(plait.OperationalError, match=r'about 5,000,000 rows of source "a".*200,000') as refusal:
        catalog.plan("SELECT price FROM sale WHERE day = 3")
    assert refusal.value.source == "a"


@pytest.mark.parametrize("shape", ["chain", "star", "one key"])
def test_the_search_over_sixty_tables_is_bounded(shape, monkeypatch):
    catalog = MadeUp(FAR)
    for n in range(60):
        catalog.add("abc"[n // 4 % 3], f"t{n}", 1_000_000, ["c0"], **{f"c{place}": 1_000_000 for place in range(60)})
    on = {"chain": "t{n}.id = t{m}.c0", "star": "t{n}.id = t0.c{n}", "one key": "t{n}.id = t{m}.id"}[shape]
    joins = " ".join(f"JOIN t{n} ON {on.format(n=n, m=n - 1)}" for n in range(1, 60))
    trials, schedule = [], Scheduler.schedule
    monkeypatch.setattr(Scheduler, "schedule", lambda *given, **keys: trials.append(1) or schedule(*given, **keys))
    plan = catalog.plan(f"SELECT t59.c1 FROM t0 {joins} WHERE t0.c0 = 5")
    assert len(trials) <= 60
    assert Plan(plan.steps).cost.rows < 1000


def test_a_near_source_is_spared_rows_even_where_that_saves_no_time():
    catalog = MadeUp(replace(NEAR, value=0.07e-6, aggregate=0.055e-6)).add("a", "sale", 1000, item=500, day=10)
    catalog.add("b", "item", 500, brand=100)
    assert receives(catalog.fetches("SELECT day FROM sale JOIN item ON item.id = item WHERE brand = 1")["sale"]) == [
        "item"
    ]
    assert catalog.fetches("SELECT day, count(*) FROM sale GROUP BY day")["sale"].query.group is not None


def test_keys_between_two_wide_unions_are_counted_a_bounded_number_of_times(monkeypatch):
    catalog, width = MadeUp(FAR), 40
    for n in range(width):
        catalog.add(f"s{n}", f"t{n}", 100_000, city=5000, phone=100_000)
    union = " UNION ALL ".join(f"FROM t{n}" for n in range(width))
    counts, reduction = [], Scheduler._reduction
    monkeypatch.setattr(Scheduler, "_reduction", lambda *given: counts.append(1) or reduction(*given))
    plan = catalog.plan(f"SELECT phone FROM ({union}) WHERE id IN (SELECT id FROM ({union}) WHERE city = 1)")
    assert sum(bool(step.keys) for step in plan.steps if isinstance(step, Fetch)) == width
    assert len(counts) < 20 * width**2


@pytest.mark.parametrize(("rows", "is_searched"), [(10, False), (1_000_000, True)])
def test_many_parts_are_searched_only_where_time_is_at_stake(rows, is_searched, monkeypatch):
    catalog, width = MadeUp(), 34
    for n in range(width):
        catalog.add(f"s{n}", f"a{n}", rows, kind=2).add(f"s{n}", f"b{n}", rows, kind=2)
    trials, schedule = [], Scheduler.schedule
    monkeypatch.setattr(Scheduler, "schedule", lambda *given, **keys: trials.append(1) or schedule(*given, **keys))
    union = " UNION ALL ".join(f"SELECT a{n}.id FROM a{n} JOIN b{n} ON a{n}.kind = b{n}.kind" for n in range(width))
    assert (len(catalog.fetches(union)), len(trials) > 1) == (width * (1 + is_searched), is_searched)


@pytest.mark.parametrize(("condition", "is_searched"), [("sale.id = 1", False), ("day = 1", True)])
def test_a_plan_that_is_quicker_than_the_search_is_taken_as_it_is(condition, is_searched, monkeypatch):
    trials, schedule = [], Scheduler.schedule
    monkeypatch.setattr(Scheduler, "schedule", lambda *given, **keys: trials.append(1) or schedule(*given, **keys))
    fetches = shop(costs=FAR).fetches(f"SELECT region FROM sale JOIN shop ON shop.id = shop WHERE {condition}")
    assert len(trials) > 1 if is_searched else (len(trials), list(fetches)) == (1, ["sale shop"])


@pytest.mark.parametrize(("more", "rows"), [("", 50_000), ("AND day = 1", 50)])
def test_a_long_list_is_estimated_from_the_distinct_values_of_its_column(more, rows):
    catalog, listed = shop(), ", ".join(map(str, range(1000)))
    fetches = catalog.fetches(f"SELECT price FROM sale WHERE item IN ({listed}) {more} UNION ALL SELECT id FROM shop")
    assert fetches["sale"].rows == pytest.approx(rows)
    assert all(condition.op != "in" for question in catalog.questions for condition in question.where)


def test_the_days_that_a_query_asks_for_are_taken_to_have_facts():
    catalog = shop().add("c", "calendar", 70_000, year=350)
    sales = catalog.fetches("SELECT price FROM sale JOIN calendar ON calendar.id = day WHERE year = 2")["sale"]
    assert (receives(sales), sales.rows) == (["day"], pytest.approx(5_000_000 * 200 / 1000))


def test_a_join_is_priced_from_its_narrowest_table_if_its_smallest_keeps_every_row():
    catalog = shop(costs=FAR).add("a", "product", 100_000, brand=100)
    sql = "SELECT count(*) FROM sale, shop, product WHERE shop.id = shop AND product.id = item AND brand = 1"
    fetch, _ = catalog.plan(sql, "largest", explained=True).steps
    assert fetch.work.read < 5_000_000 / 10
