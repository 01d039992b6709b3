import gc
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from testbed.relay import Relay
from tests.execution.watching import eventually

COUNT = "SELECT count(*) FROM s.t"
BUSY = "SELECT sum(hash(range)) FROM range(1000000000000)"


@pytest.mark.parametrize("query", ["FROM s.slow", "FROM s.slow, other.t"])
def test_cancel_stops_the_statement_and_spares_the_connection(database, query):
    with plait.connect(sources={"s": database.url, "other": database.url}) as con, ThreadPoolExecutor() as threads:
        running = threads.submit(con.execute, query)
        eventually(database.is_sleeping)
        con.cancel()
        with pytest.raises(plait.OperationalError, match="cancelled"):
            running.result()
        eventually(database.is_idle)
        assert con.execute(COUNT).fetchall() == [(10,)]


def test_a_cancelled_stream_never_passes_for_complete(database):
    with plait.connect(sources={"s": database.url}) as con:
        cursor = con.execute("FROM s.endless")
        con.cancel()
        for fetch in (cursor.fetchall, cursor.fetchone, cursor.fetch_arrow_table):
            with pytest.raises(plait.OperationalError, match="cancelled"):
                fetch()
        eventually(database.is_idle)


def test_a_timeout_stops_the_statement(database):
    with plait.connect(sources={"s": database.url}, timeout=1) as con:
        with pytest.raises(plait.OperationalError, match=r"^The query timed out after 1 second\.$"):
            con.execute("FROM s.slow")
        eventually(database.is_idle)


def test_a_timeout_stops_local_work():
    with plait.connect(timeout=0.2) as con, pytest.raises(plait.OperationalError, match="timed out"):
        con.execute(BUSY)


@pytest.mark.parametrize("is_connected", [False, True])
def test_a_timeout_ends_the_wait_for_a_silent_server(database, is_connected):
    with Relay(database.server.port) as relay:
        source = {"url": relay.url(database.url), "connect_timeout": 600}
        with plait.connect(sources={"s": source}, timeout=1) as con:
            if is_connected:
                con.execute(COUNT)
            relay.stall()
            with pytest.raises(plait.OperationalError, match="The query timed out"):
                con.execute(COUNT)
            relay.resume()
            assert con.execute(COUNT).fetchall() == [(10,)]


def test_a_failing_fetch_stops_the_others(database):
    with Relay(database.server.port) as relay:
        sources, query = {"s": database.url, "cut": relay.url(database.url)}, "FROM s.slow, cut.t"
        with plait.connect(sources=sources, pushdown="copy") as con, ThreadPoolExecutor() as threads:
            con.explain(query)
            relay.stall()
            running = threads.submit(con.execute, query)
            eventually(database.is_sleeping)
            relay.close()
            with pytest.raises(plait.OperationalError, match='source "cut"') as failure:
                running.result()
            assert failure.value.source == "cut"
            eventually(database.is_idle)


def test_a_stream_that_breaks_after_its_first_rows_is_an_error(database):
    with Relay(database.server.port) as relay, plait.connect(sources={"s": relay.url(database.url)}) as con:
        cursor = con.execute("FROM s.endless")
        assert cursor.fetchone()
        relay.cut_after(1_000_000)
        with pytest.raises(plait.OperationalError, match='source "s" was lost'):
            cursor.fetch_arrow_table()


@pytest.mark.parametrize("how", ["close", "drop", "execute", "close the connection"])
def test_an_abandoned_result_stops_its_statement(database, how):
    with plait.connect(sources={"s": database.url}) as con:
        cursor = con.execute("FROM s.endless")
        assert not database.is_idle()
        if how == "drop":
            del cursor
            gc.collect()
        else:
            {"close": cursor.close, "execute": lambda: cursor.execute(COUNT), "close the connection": con.close}[how]()
        eventually(database.is_idle)


def test_no_transaction_outlasts_its_fetches(database):
    with plait.connect(sources={"s": database.url}) as con:
        cursor = con.execute("FROM s.t, range(10000000)")
        eventually(database.is_idle)
        assert (cursor.rowcount, bool(database.sessions())) == (-1, True)


def _python(code, *arguments):
    return subprocess.Popen(
        [sys.executable, "-W", "error", "-c", f"import plait, sys; {code}", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_ctrl_c_stops_the_statement_and_spares_the_connection(database):
    code = f"""con = plait.connect(sources={{"s": sys.argv[1]}})
try:
    con.execute("FROM s.slow")
except KeyboardInterrupt:
    print(con.execute("{COUNT}").fetchall(), file=sys.stderr)
"""
    with _python(code, database.url) as process:
        eventually(database.is_sleeping)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("[(10,)]\n", 0)


def test_the_interpreter_exits_cleanly_with_unread_results(database, tmp_path):
    code = """con = plait.connect(sources={"s": sys.argv[1]}, spill_directory=sys.argv[2])
streams = con.execute("FROM s.endless"), con.execute("FROM range(1000000000000)").fetch_record_batch()
"""
    with _python(code, database.url, str(tmp_path)) as process:
        assert (process.stderr.read(), process.wait(), list(tmp_path.iterdir())) == ("", 0, [])
