from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import duckdb
import pytest

import plait
from plait import embedded
from plait.execution import workbench
from tests.execution.watching import eventually

BUSY = "SELECT sum(hash(range)) FROM range(1000000000000)"
GRANT = "SELECT parse_formatted_bytes(current_setting('memory_limit')) // 1000000"


def idle(con):
    return [each.connection for each in con._runner.instances._idle]


def leases(con):
    return con._runner.instances._leases


@pytest.mark.parametrize(
    ("error", "is_kept"),
    [(duckdb.ConversionException("Conversion Error: x"), True), (duckdb.InternalException("INTERNAL Error: x"), False)],
)
def test_an_instance_that_met_a_bug_in_duckdb_is_not_used_again(error, is_kept):
    with plait.connect() as con:
        con.execute("FROM range(1)")
        first = idle(con)
        with mock.patch.object(workbench, "exportable", side_effect=error), pytest.raises(plait.DatabaseError):
            con.execute("FROM range(1)")
        assert con.execute("FROM range(2, 3)").fetchall() == [(2,)]
        assert (idle(con) == first) == is_kept


def test_the_next_query_gets_the_same_instance_with_its_whole_optimizer():
    with plait.connect() as con:
        con.execute("FROM range(1)")
        [first] = idle(con)
        assert con.execute("FROM range(2) a(i) SEMI JOIN range(1) b(i) USING (i)").fetchall() == [(0,)]
        assert idle(con) == [first]
        assert first.execute("SELECT current_setting('disabled_optimizers')").fetchall() == [("",)]


def test_queries_that_overlap_reuse_their_instances():
    with plait.connect(memory_limit="6GB") as con:
        con.execute("FROM range(1)")
        with mock.patch.object(embedded, "open_instance", wraps=embedded.open_instance) as opened:
            for _ in range(3):
                for cursor in [con.execute("FROM range(1000000)") for _ in range(3)]:
                    assert len(cursor.fetch_arrow_table()) == 1_000_000
        assert opened.call_count == 2


def test_small_queries_need_no_instance_and_see_only_their_own_rows(make_source):
    url = make_source("sqlite", "CREATE TABLE t (id int, name text)", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    with plait.connect(sources={"a": url, "b": url}) as con:
        for key, name in [(1, "a"), (2, "b"), (1, "a")]:
            join = "SELECT x.name || y.name FROM a.t AS x JOIN b.t AS y USING (name) WHERE x.id = ?"
            assert con.execute(join, [key]).fetchall() == [(name * 2,)]
        assert not idle(con)


@pytest.mark.parametrize(("length", "doublings"), [(2, 27), (1000, 18)])
def test_a_text_that_is_doubled_again_and_again_keeps_to_the_memory_limit(length, doublings):
    query = f"SELECT '{'x' * length}' || x AS s FROM t"
    for _ in range(doublings):
        query = f"SELECT s || s AS s FROM ({query})"
    with plait.connect(memory_limit="100MB") as con:
        con.execute("CREATE TEMP TABLE t AS SELECT 'x' AS x")
        with pytest.raises(plait.OperationalError, match="more than its memory_limit"):
            con.execute(f"SELECT length(s) FROM ({query})")


def test_running_queries_share_the_memory_limit():
    with plait.connect(memory_limit="3GB") as con:
        [(alone,)] = con.execute(GRANT)
        paused = [con.execute("FROM range(1000000000)") for _ in range(3)]
        [(beside,)] = con.execute(GRANT)
        assert sum(each.memory for each in leases(con)) + beside * 1_000_000 <= 3e9
        for cursor in paused:
            cursor.close()
        eventually(lambda: not leases(con))
        assert 128 < beside < 1900 < alone == con.execute(GRANT).fetchone()[0]


def test_a_query_waits_for_memory_until_a_working_query_ends():
    with plait.Engine(memory_limit="200MB") as engine, ThreadPoolExecutor() as threads:
        busy, other = engine.connect(), engine.connect()
        threads.submit(busy.execute, BUSY)
        eventually(lambda: leases(busy))
        with pytest.raises(plait.OperationalError, match="timed out"):
            other.execute("FROM range(1)", timeout=1.3)
        assert other.execute("SELECT 1").fetchall() == [(1,)]
        waiting = threads.submit(other.execute, "FROM range(1)")
        busy.cancel()
        assert waiting.result().fetchall() == [(0,)]


def test_a_paused_cursor_that_holds_all_the_memory_blocks_nothing():
    with plait.connect(memory_limit="200MB", timeout=60) as con:
        paused = con.execute("FROM range(1000000)")
        assert con.execute("FROM range(1)").fetchall() == [(0,)]
        assert len(paused.fetch_arrow_table()) == 1_000_000


def test_a_query_that_needs_more_than_others_have_left_runs_again_with_all_of_it():
    with plait.connect(memory_limit="900MB", timeout=120) as con, con.execute("FROM range(1000000000)"):
        assert con.execute("SELECT len(list(range)) FROM range(20000000)").fetchall() == [(20_000_000,)]
