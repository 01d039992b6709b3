import json
import re
from pathlib import Path

import pytest

from testbed.relay import Link, Relay

ROWS = {
    "postgresql": "SELECT g, g % 7 FROM generate_series(1, 30000) AS g",
    "mariadb": "SELECT seq, seq % 7 FROM seq_1_to_30000",
    "sqlite": "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT 30000) SELECT n, n % 7 FROM s",
    "duckdb": "SELECT range, range % 7 FROM range(30000)",
}


@pytest.fixture(autouse=True)
def cost_path(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "plait" / "costs.json"


def _filled(make_source, kind):
    tables = [f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, kind INTEGER)" for name in ("empty_", "t")]
    return make_source(kind, *tables, f"INSERT INTO t {ROWS[kind]}")


def _figures(output):
    found = re.findall(r"^  (\w+) +([\d,.]+|inf)  (.*)$", output, re.MULTILINE)
    return {key: (float(figure.replace(",", "")), origin) for key, figure, origin in found}


@pytest.mark.parametrize("kind", ROWS)
def test_existing_tables_are_sampled_and_the_result_is_kept(run, make_source, cost_path, kind):
    status, output, complaint = run("calibrate", "-s", f"s={_filled(make_source, kind)}")
    assert (status, complaint) == (0, "")
    assert re.match(r"s: on 30,000 rows of s\.\w+\.t, with a round trip of", output)
    (saved,) = json.loads(cost_path.read_text())["sources"].values()
    assert len(saved["costs"]) == sum(origin == "measured" for _, origin in _figures(output).values()) >= 2


@pytest.mark.parametrize("kind", ["postgresql", "mariadb", "mysql", "sqlite"])
def test_a_synthetic_table_leaves_no_trace(run, make_source, kind):
    Path("federation.toml").write_text(f'[sources.s]\nurl = "{make_source(kind)}"\nmax_scan_rows = 100_000')
    status, output, complaint = run("calibrate", "--synthetic", "s")
    assert (status, complaint, "on 50,000 rows of a temporary table" in output) == (0, "", True)
    assert _figures(output)["scan_ns"][1] == "measured"
    assert run("query", "--format", "csv", "SHOW TABLES FROM s") == (0, "name\n", "")


def test_an_empty_source_is_offered_a_synthetic_table(run, make_source):
    status, _, complaint = run("calibrate", "-s", f"s={make_source('sqlite')}")
    assert (status, 'Try "plait calibrate --synthetic s"' in complaint) == (1, True)


def test_a_slow_link_is_measured_and_a_declared_cost_stays(run, make_source, postgresql):
    with Relay(postgresql.port, Link(megabits_per_second=40, round_trip_ms=5)) as relay:
        url = relay.url(_filled(make_source, "postgresql"))
        Path("federation.toml").write_text(f'[sources.s]\nurl = "{url}"\ncost = {{ scan_ns = 9 }}')
        figures = _figures(run("calibrate", "s")[1])
    # A busy machine can only make the link look slower.
    assert figures["megabytes_per_second"][0] < 6 and figures["startup_ms"][0] >= 5
    assert (figures["megabytes_per_second"][1], figures["scan_ns"]) == ("measured", (9, "declared"))


def test_forbidden_work_is_not_sampled(run, make_source):
    url = _filled(make_source, "postgresql")
    Path("federation.toml").write_text(f'[sources.s]\nurl = "{url}"\nforbid = ["join", "aggregate", "key_filter"]')
    figures = _figures(run("calibrate")[1])
    assert [figures[f"{kind}_ns"][1] for kind in ("join", "aggregate", "lookup")] == ["assumed"] * 3


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--synthetic"], 2, "name the source"),
        (["--synthetic", "files"], 1, "has no temporary tables"),
        (["flies"], 1, 'Did you mean "files"'),
        (["files"], 1, "cannot be saved in"),
    ],
)
def test_a_failure_is_one_line(run, cost_path, arguments, status, message):
    Path("t.csv").write_text("id\n" + "\n".join(map(str, range(6000))))
    cost_path.mkdir(parents=True)
    ended, output, complaint = run("calibrate", "-s", "files=t.csv", *arguments)
    assert (ended, output, complaint.count("\n"), message in complaint) == (status, "", 1, True)
