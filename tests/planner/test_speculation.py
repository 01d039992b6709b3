"""A top-N reads only the first rows of the table that it sorts, and asks for more if too few of them survive."""

import duckdb
import pytest

import plait
from plait.planner.optimize.speculative_limits import SpeculativeLimits
from testbed.tables import Table, into_duckdb
from tests.federations import fragment, write

ROWS = 12_000


def sales(name, ids):
    """Pairs of rows tie in `tick`. The rows of the last 500 ids have no customer, and `closed` is mostly NULL."""
    columns = {"id": "BIGINT", "customer": "BIGINT", "tick": "BIGINT", "closed": "BIGINT"}
    rows = [(n, n % 500 if n < ROWS - 500 else -1, n // 2, n if n % 4000 == 0 else None) for n in ids]
    return Table(name, columns, rows, key="id", nullable=["closed"])


CUSTOMERS = Table("customer", {"id": "BIGINT", "name": "VARCHAR(9)"}, [(n, f"c{n % 70}") for n in range(500)], key="id")
INDEXES = ("CREATE INDEX by_tick ON sale (tick)", "CREATE INDEX by_closed ON sale (closed)")
HALVES = {"early": range(ROWS // 2), "late": range(ROWS // 2, ROWS)}
LINK = {"startup_ms": 1, "megabytes_per_second": 1}


@pytest.fixture(scope="module")
def oracle():
    with duckdb.connect(config={"threads": 1}) as reference:
        into_duckdb(reference, sales("sale", range(ROWS)), CUSTOMERS)
        yield reference


@pytest.fixture(scope="module")
def con(make_source):
    urls = {
        "shop": make_source("postgresql", sales("sale", range(ROWS)), *INDEXES, "ANALYZE"),
        "crm": make_source("sqlite", CUSTOMERS),
    }
    with plait.connect(sources={name: {"url": url, "cost": LINK} for name, url in urls.items()}) as connection:
        yield connection


@pytest.fixture
def attempts(monkeypatch):
    """The attempts for which a speculative limit was considered, counted from 0."""
    seen, limits = set(), SpeculativeLimits.limits

    def noted(self, *arguments):
        seen.add(self._shortfalls)
        return limits(self, *arguments)

    monkeypatch.setattr(SpeculativeLimits, "limits", noted)
    return seen


def fetched(con, oracle, sql):
    """The rows that the last attempt has fetched. The answer must be DuckDB's."""
    cursor = con.execute(sql)
    assert cursor.fetchall() == oracle.execute(sql).fetchall()
    return sum(step.rows for step in cursor.report.steps if step.source)


JOIN = "FROM sale s JOIN customer c ON c.id = s.customer"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT s.id, c.name {JOIN} ORDER BY s.tick, s.id LIMIT 10 OFFSET 15",
        f"SELECT s.id, c.name {JOIN} ORDER BY s.tick, c.name DESC, s.id LIMIT 11",
        f"SELECT s.id {JOIN} WHERE c.name > 'c2' OR s.tick > 5 ORDER BY s.id LIMIT 10",
        f"SELECT DISTINCT s.tick {JOIN} ORDER BY s.tick LIMIT 10",
        f"SELECT s.tick, count(*), min(c.name) {JOIN} GROUP BY s.tick ORDER BY s.tick LIMIT 10",
        f"SELECT sum(id) FROM (SELECT s.id {JOIN} ORDER BY s.id LIMIT 10)",
        f"SELECT count(*) FROM (SELECT s.id, c.name {JOIN} LIMIT 10)",
        "SELECT id FROM sale WHERE customer IN (SELECT id FROM customer) ORDER BY id LIMIT 10",
        "SELECT id FROM sale WHERE hash(id) % 2 = 0 ORDER BY id LIMIT 5",
        "FROM (SELECT tick AS id, sum(id) AS n FROM sale GROUP BY 1) JOIN customer USING (id) ORDER BY n LIMIT 3",
    ],
)
def test_only_the_first_rows_are_read(con, oracle, attempts, sql):
    assert fetched(con, oracle, sql) < 1100
    assert attempts == {0}


def test_more_rows_are_asked_for_if_too_few_survive(con, oracle, attempts):
    sql = "SELECT id FROM sale WHERE customer + hash(id) * 0 >= 0 ORDER BY id DESC LIMIT 1"
    assert 500 < fetched(con, oracle, sql) < ROWS / 4
    assert attempts == {0, 1}


def test_all_rows_are_read_in_the_end(con, oracle, attempts):
    assert fetched(con, oracle, "SELECT id FROM sale WHERE hash(id) = hash(7::BIGINT) ORDER BY id DESC LIMIT 2") == ROWS
    assert attempts == {0, 1}


def test_rows_that_were_left_out_for_their_nulls_can_be_needed(con, oracle, attempts):
    sql = "SELECT id FROM sale ORDER BY closed DESC, id LIMIT {}"
    assert "IS NULL" in str(con.explain(sql.format(3)))
    assert (fetched(con, oracle, sql.format(3)), attempts) == (3, {0})
    fetched(con, oracle, sql.format(4))
    assert 1 in attempts


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT s.id, count(*) OVER () {JOIN} ORDER BY s.id LIMIT 3",
        f"SELECT c.name, sum(s.id) {JOIN} GROUP BY c.name ORDER BY 2 LIMIT 3",
        f"SELECT s.tick, count(*) {JOIN} GROUP BY ROLLUP (s.tick) ORDER BY s.tick NULLS FIRST LIMIT 3",
        "SELECT s.id, c.id FROM customer c LEFT JOIN sale s ON s.tick = c.id - 2 ORDER BY s.id NULLS FIRST, 2 LIMIT 3",
        f"SELECT s.id {JOIN} WHERE s.id < 3000 ORDER BY s.id * 3000000000000000 LIMIT 3",
    ],
)
def test_no_limit_is_sent_where_later_rows_matter(con, oracle, sql):
    fetched(con, oracle, sql)
    assert not any("LIMIT" in step["query"] for step in con.explain(sql).to_dict()["steps"] if step["source"])


def test_a_limit_is_left_out_where_keys_leave_few_rows(con, oracle):
    sql = f"SELECT s.id, c.name {JOIN} WHERE c.name = 'c3' ORDER BY s.customer, s.id LIMIT 4"
    assert fetched(con, oracle, sql) < 200
    assert "has_enough_rows" not in str(con.explain(sql))


def test_the_check_and_the_result_share_a_subquery_that_picks_rows(con, oracle):
    latest = "SELECT DISTINCT ON (name) id, name FROM customer ORDER BY name, id"
    sql = f"SELECT s.id FROM sale s JOIN ({latest}) c ON c.id = s.customer ORDER BY s.id LIMIT 4"
    assert fetched(con, oracle, sql) < 1000
    plan = str(con.explain(sql))
    assert (plan.count("DISTINCT ON"), plan.count("has_enough_rows")) == (1, 1)


def test_each_fragment_sends_its_own_first_rows(make_source, oracle, tmp_path):
    """The rows of the later fragment would fill the result, although the earlier one has more that come first."""
    urls = {name: make_source("sqlite", sales("part", ids)) for name, ids in HALVES.items()}
    parts = [fragment(f"{name}.part") for name in urls]
    sql = "SELECT id FROM sale WHERE TRY(id NOT BETWEEN 2 AND 5000) ORDER BY id LIMIT 4"
    with plait.connect(write(tmp_path, urls, tables={"sale": {"fragments": parts}})) as fragmented:
        assert "has_enough_rows" in str(fragmented.explain(sql))
        fetched(fragmented, oracle, sql)


def test_a_kept_plan_checks_each_run(con, oracle):
    sql = "SELECT id FROM sale WHERE hash(id) * 0 + id > {} ORDER BY id LIMIT 2"
    assert fetched(con, oracle, sql.format(5)) < 1000
    assert fetched(con, oracle, sql.format(ROWS - 2)) == ROWS
    assert fetched(con, oracle, sql.format(6)) < 1000
