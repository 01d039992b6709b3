import json
from pathlib import Path

import pytest

import plait
from plait.algebra.costs import Costs
from plait.catalog.costs import cost_file
from plait.catalog.costs.cost_file import Learned
from plait.catalog.costs.costing import Costing
from plait.sources.config import SourceConfig
from testbed.relay import Link, Relay

CONFIG = SourceConfig("s", "postgresql://db1/shop", Path(), cost={"scan": 1.0})


def test_declared_beats_learned_beats_assumed(cost_path):
    cost_file.write(cost_file.key_of(CONFIG), Learned({"scan": 2, "join": 2, "startup": 0.5}, 0.25))
    costs = Costing(CONFIG).costs(Costs(scan=3, join=3, lookup=3))
    assert (costs.scan, costs.join, costs.lookup, costs.startup) == (1, 2, 3, 0.75)


def test_a_bandwidth_is_dropped_with_its_link(cost_path):
    cost_file.write(cost_file.key_of(CONFIG), Learned({"byte": 1e-6, "join": 2}, 0.03))
    costing = Costing(CONFIG)
    costing.round_trip = 0.04
    assert costing.costs(Costs()).byte == 1e-6
    costing.round_trip = 0.0001
    assert (costing.costs(Costs()).byte < 1e-8, costing.costs(Costs()).join) == (True, 2)


@pytest.fixture(scope="module")
def shop(make_source):
    return make_source(
        "postgresql",
        "CREATE TABLE confidential AS SELECT g AS id, g % 1000 AS kind, md5(g::text) AS code "
        "FROM generate_series(1, 20000) AS g",
        "ANALYZE",
    )


def test_a_slow_link_is_learned_from_queries_and_changes_the_next_plan(cost_path, shop, postgresql):
    # Grouping is declared to be dear there, so it is worth sending only if the link is worse.
    query = "SELECT kind, count(*) FROM s.confidential GROUP BY kind"
    with Relay(postgresql.port, Link(megabits_per_second=20, round_trip_ms=0)) as relay:
        source = {"url": relay.url(shop), "cost": {"aggregate_ns": 200}}

        def is_grouped_there():
            with plait.connect(sources={"s": source, "other": shop}) as con:
                return "GROUP BY" in con.explain(query).to_dict()["steps"][0]["query"]

        assert not is_grouped_there()
        with plait.connect(sources={"s": source}) as con:
            for _ in range(12):
                con.execute("SELECT id, code FROM s.confidential").fetchall()
        assert is_grouped_there()
        saved = cost_path.read_text()
        assert not any(word in saved for word in (postgresql.password, "confidential", "127.0.0.1", "SELECT"))
        (learned,) = json.loads(saved)["sources"].values()
        assert list(learned["costs"]) == ["byte"]
        cost_path.unlink()
        assert not is_grouped_there()


def test_a_cost_file_that_cannot_be_used_fails_no_query(cost_path, shop, postgresql):
    cost_path.mkdir(parents=True)
    with Relay(postgresql.port, Link(20, 0)) as relay, plait.connect(sources={"s": relay.url(shop)}) as con:
        query = "SELECT id, code FROM s.confidential"
        before = con.explain(query).cost.seconds
        assert [len(con.execute(query).fetchall()) for _ in range(3)] == [20_000] * 3
        assert con.explain(query).cost.seconds > before
