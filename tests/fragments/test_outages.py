"""Replicas, lost connections and partial results."""

import contextlib
import socket

import pytest

import plait
from plait.cli import main
from testbed import servers
from testbed.relay import Relay
from tests.federations import asked, fragment, write

ROWS = 60_000
TOTAL = [(ROWS, ROWS * (ROWS + 1) // 2)]
NUMBERS = {"postgresql": f"generate_series(1, {ROWS}) AS n(seq)", "mariadb": f"seq_1_to_{ROWS}"}


def dead():
    return f"postgresql://reader@127.0.0.1:{servers.free_port()}/gone"


@pytest.fixture(scope="module", params=NUMBERS)
def site(request, make_source):
    """A server's port, and the URL of a table of some megabytes there."""
    rows = f"SELECT seq, concat(seq, repeat('x', 300)) FROM {NUMBERS[request.param]}"
    url = make_source(request.param, "CREATE TABLE t (id int, pad text)", f"INSERT INTO t {rows}")
    return request.getfixturevalue(request.param).port, url


@pytest.fixture(scope="module")
def small(make_source):
    return make_source("sqlite", "CREATE TABLE t (id int, name text)", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")


def test_the_papers_query_runs_over_four_sites_and_a_standby(make_source, tmp_path):
    def emp(*rows):
        return "CREATE TABLE emp (eno varchar(3), ename varchar(9))", f"INSERT INTO emp VALUES {', '.join(rows)}"

    (tmp_path / "asg.csv").write_text("eno,resp\nE4,Manager\nE5,Analyst\nE6,Manager\n")
    first = "CREATE TABLE asg (eno text, resp text)", "INSERT INTO asg VALUES ('E1', 'Manager'), ('E2', 'Analyst')"
    later = emp("('E4', 'four')", "('E5', 'five')", "('E6', 'six')")
    tables = {
        "asg": {"fragments": [fragment("site1.asg", "eno <= 'E3'"), fragment("site2.asg", "eno > 'E3'")]},
        "emp": {
            "fragments": [fragment("site3.emp", "eno <= 'E3'"), fragment(["site4.emp", "standby.emp"], "eno > 'E3'")]
        },
    }
    sql = "SELECT ENAME FROM EMP, ASG WHERE EMP.ENO = ASG.ENO AND RESP = 'Manager' ORDER BY 1"
    with servers.start("postgresql") as site4:
        site4.execute(database := site4.create_database(), *later)
        sources = {
            "site1": make_source("sqlite", *first),
            "site2": "asg.csv",
            "site3": make_source("mysql", *emp("('E1', 'one')", "('E2', 'two')")),
            "site4": site4.url(database),
            "standby": make_source("mariadb", *later),
        }
        file = write(tmp_path, sources, tables=tables)
        with plait.connect(file) as warm, plait.connect(file) as cold:
            turns = ((warm, "site4"), (warm, "standby"), (cold, "standby"), (warm, "site4"))
            for has_stopped, (con, holder) in enumerate(turns):
                if holder == "standby":
                    site4.kill()
                elif has_stopped:
                    site4.restart()
                cursor = con.execute(sql)
                assert cursor.fetchall() == [("four",), ("one",), ("six",)]
                assert asked(cursor).keys() == {"site1", "site2", "site3", holder}


@pytest.mark.parametrize("fetch", ["fetchall", "fetch_arrow_table"])
@pytest.mark.parametrize("has_replica", [False, True])
def test_a_lost_connection_loses_and_doubles_no_row(site, tmp_path, fetch, has_replica):
    port, url = site
    with Relay(port) as relay:
        tables = {"t": {"fragments": [fragment(["s.t", "standby.t"])]}}
        with plait.connect(write(tmp_path, {"s": relay.url(url), "standby": url}, tables=tables)) as con:
            relay.cut_after(15_000_000)
            cursor = con.execute(f"SELECT id, pad FROM {'t' if has_replica else 's.t'}")
            rows = getattr(cursor, fetch)()
    ids = [row[0] for row in rows] if fetch == "fetchall" else rows["id"].to_pylist()
    assert sorted(ids) == list(range(1, ROWS + 1))
    assert relay.bytes_down >= 15_000_000 and asked(cursor).keys() == {"standby" if has_replica else "s"}


def test_every_fetch_of_a_source_starts_again_with_its_snapshot(site):
    port, url = site
    with Relay(port) as relay, plait.connect(sources={"s": relay.url(url)}, pushdown="smallest") as con:
        relay.cut_after(5_000_000)
        cursor = con.execute(
            "SELECT count(*), sum(a.id) FROM s.t a JOIN s.t b ON a.id = b.id "
            "AND md5(b.pad) > '' AND b.id IS DISTINCT FROM 0"
        )
        assert cursor.fetchall() == TOTAL
        assert len(asked(cursor)["s"]) == 2 and relay.bytes_down > 20_000_000


@contextlib.contextmanager
def silent_server():
    """Accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_silent_source_is_waited_for_once(small, tmp_path, scheme):
    with silent_server() as listener:
        silent = {"url": f"{scheme}://reader@127.0.0.1:{listener.getsockname()[1]}/db", "connect_timeout": 1}
        tables = {"t": {"fragments": [fragment(["silent.t", "small.t"])]}}
        with plait.connect(write(tmp_path, {"silent": silent, "small": small}, tables=tables)) as con:
            assert [con.execute("SELECT count(*) FROM t").fetchone() for _ in range(3)] == [(2,)] * 3
            with pytest.raises(plait.OperationalError, match=r'source "silent".*tried again in'):
                con.execute("FROM silent.t")
        listener.accept()[0].close()
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_replica_steps_in_for_a_pooled_connection_that_hangs(site, small, tmp_path):
    port, url = site
    with Relay(port) as relay:
        sources = {"s": {"url": relay.url(url), "connect_timeout": 0.1}, "small": small}
        with plait.connect(
            write(tmp_path, sources, tables={"t": {"fragments": [fragment(["s.t", "small.t"])]}})
        ) as con:
            assert con.execute("SELECT count(*) FROM t").fetchall() == [(ROWS,)]
            relay.stall()
            assert con.execute("SELECT count(*) FROM t").fetchall() == [(2,)]


@pytest.mark.parametrize(("balance", "used"), [(False, ["a"] * 4), (True, ["a", "a", "b", "b"])])
def test_balanced_replicas_share_the_load_but_a_slow_one_gets_none(small, tmp_path, balance, used):
    sources = {"a": small, "b": small, "slow": {"url": small, "cost": {"startup_ms": 10**9}}}
    copies = [fragment(["a.t", "slow.t", "b.t"], f"id = {id_}", balance=balance) for id_ in (1, 2)]
    with plait.connect(write(tmp_path, sources, tables={"t": {"fragments": copies}})) as con:
        for queries in (["FROM t"] * 2, ["FROM t WHERE id = 1"] * 4):
            assert (
                sorted(step.source for sql in queries for step in con.execute(sql).report.steps if step.source) == used
            )


@pytest.fixture
def half(small, tmp_path):
    """A federation in which the source `gone` is down."""
    tables = {"t": {"fragments": [fragment("gone.t", "id > 5"), fragment("up.t", "id <= 5")]}}
    views = {"both": "SELECT id, name FROM gone.t UNION ALL SELECT id AS other, name FROM up.t"}
    return write(tmp_path, {"up": small, "gone": dead()}, tables=tables, views=views)


@pytest.mark.parametrize("sql", ["FROM t", "FROM both"])
def test_an_outage_is_an_error_by_default(half, sql):
    with plait.connect(half) as con, pytest.raises(plait.OperationalError, match='source "gone"') as failure:
        con.execute(sql.replace("both", '"both"'))
    assert failure.value.source == "gone"


@pytest.mark.parametrize("table", ["t", '"both"'])
@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT id FROM {} ORDER BY id", [(1,), (2,)]),
        ("SELECT count(*) FROM {}", [(2,)]),
        ("SELECT id FROM {} ORDER BY id DESC LIMIT 1", [(2,)]),
        ("SELECT a.id FROM {} a LEFT JOIN up.t b ON a.id = b.id + 1 WHERE b.id IS NULL", [(1,)]),
        ("SELECT name FROM up.t WHERE id < ANY (SELECT id FROM {})", [("a",)]),
        ("SELECT id FROM {} EXCEPT SELECT 2", [(1,)]),
        ("WITH c AS (FROM {}) SELECT a.id FROM c a JOIN c b ON a.id < b.id", [(1,)]),
    ],
)
def test_a_partial_result_has_the_rows_that_answered(half, table, sql, rows):
    with plait.connect(half, on_unavailable="partial") as con, pytest.warns(plait.PartialResultWarning) as warned:
        cursor = con.execute(sql.format(table))
        assert (cursor.fetchall(), cursor.report.missing) == (rows, ["gone"])
    assert ["aggregates cover only part" in str(each.message) for each in warned] == ["count" in sql or "LIMIT" in sql]


@pytest.mark.parametrize("table", ["t", '"both"'])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 7 WHERE 7 NOT IN (SELECT id FROM {})",
        "FROM up.t a WHERE NOT EXISTS (FROM {} b WHERE b.name = a.name)",
        "SELECT 7 EXCEPT ALL SELECT id FROM {}",
        "FROM up.t a LEFT JOIN {} b USING (name)",
        "FROM {} b FULL JOIN up.t a USING (name)",
        "FROM up.t a ANTI JOIN {} b USING (name)",
        "SELECT 7 IN (SELECT id FROM {})",
        "FROM up.t WHERE id >= (SELECT max(id) FROM {})",
        "FROM up.t WHERE id IN (SELECT count(*) FROM {})",
        "WITH c AS (FROM {}) SELECT id FROM c WHERE name NOT IN (SELECT name FROM c WHERE id > 1)",
        "WITH c AS (SELECT count(*) FROM {}) FROM (SELECT 1 WHERE 2 IN (FROM c)), c",
        "WITH c AS (SELECT count(*) FROM {}) FROM c, (SELECT 1 WHERE 2 IN (FROM c))",
        "SELECT id FROM {} JOIN gone.t USING (id)",
    ],
)
def test_where_missing_rows_could_make_false_ones_it_stays_an_error(half, table, sql):
    with (
        plait.connect(half, on_unavailable="partial") as con,
        pytest.raises(plait.OperationalError, match='source "gone"'),
    ):
        con.execute(sql.format(table))


def test_a_result_that_needs_no_missing_fragment_is_whole(half):
    with plait.connect(half, on_unavailable="partial") as con:
        cursor = con.execute("SELECT 7 WHERE 7 NOT IN (SELECT id FROM t WHERE id < 3)")
        assert (cursor.fetchall(), cursor.report.missing) == ([(7,)], [])


def test_a_union_keeps_its_names_and_its_kind_without_a_branch(half):
    with plait.connect(half, on_unavailable="partial") as con, pytest.warns(plait.PartialResultWarning):
        cursor = con.execute("SELECT count(*) AS n FROM gone.t UNION SELECT id // 5 FROM up.t ORDER BY n")
        assert (cursor.fetchall(), cursor.description[0][0]) == ([(0,)], "n")
        with pytest.raises(plait.OperationalError, match='source "gone"'):
            con.execute("FROM gone.t UNION ALL FROM gone.t")


def test_a_union_that_loses_every_branch_is_a_lost_branch_itself(half):
    sql = "SELECT id FROM gone.t UNION SELECT id FROM (FROM gone.t UNION ALL FROM gone.t) UNION ALL SELECT id FROM up.t"
    with plait.connect(half, on_unavailable="partial") as con, pytest.warns(plait.PartialResultWarning):
        assert con.execute(f"{sql} ORDER BY id").fetchall() == [(1,), (2,)]


def test_an_outage_does_not_wait_for_the_other_fragments(make_source, tmp_path):
    long = make_source("duckdb", "CREATE TABLE t AS FROM range(1000000)")
    tables = {"t": {"fragments": [fragment("up.t"), fragment("gone.t")]}}
    with plait.connect(write(tmp_path, {"up": long, "gone": "none.csv"}, tables=tables)) as con:
        for sql in ("FROM t", "FROM t LIMIT 1"):
            with pytest.raises(plait.OperationalError, match='"gone"'):
                con.execute(sql).fetchmany(100_000)


def test_a_source_that_goes_down_later_is_left_out_too(site, small):
    port, url = site
    sql = "SELECT count(*) FROM (SELECT id FROM s.t UNION ALL SELECT id FROM up.t)"
    with (
        Relay(port) as relay,
        plait.connect(sources={"s": relay.url(url), "up": small}, on_unavailable="partial") as con,
    ):
        assert con.execute(sql).fetchall() == [(ROWS + 2,)]
        relay.close()
        with pytest.warns(plait.PartialResultWarning, match="lacks the rows of s. Its aggregates"):
            assert con.execute(sql).fetchall() == [(2,)]


def test_the_command_exits_with_3_for_a_partial_result(half, capsys):
    command = ["query", "-f", str(half), "--format", "csv", "SELECT max(id) AS n FROM t"]
    assert (main([*command, "--on-unavailable", "partial"]), main(command)) == (3, 1)
    out, err = capsys.readouterr()
    assert (out.split(), err.startswith("Warning: The result is partial")) == (["n", "2"], True)
