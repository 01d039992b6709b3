"""Programs that fork. Each runs in a process of its own, so that its children can exit as ordinary programs do.

`python -m tests.driver.forks NAME SOURCES FOLDER` calls the function NAME. SOURCES is JSON. Each source has a table
`t`, whose `id` runs from 1 to 100, and some have a view `wide` with more rows than Plait reads ahead.
"""

import contextlib
import faulthandler
import gc
import importlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa

import plait
from plait import forking
from plait.cancellation import in_thread
from plait.catalog.concepts import Concepts
from plait.catalog.costs import cost_file
from plait.sources.files import bucket
from plait.sources.sqlite import forks as sqlite
from testbed.relay import Relay
from tests.execution.watching import eventually

PATIENCE_SECONDS = 200
is_importing = threading.Event()


def start_child(work):
    """The child ends through the interpreter's whole shutdown, with its finalizers and exit handlers."""
    if (child := os.fork()) == 0:
        work()
        sys.exit(0)
    return child


def finish(*children):
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)


def ask(con, sources, key):
    """Rows that went to the wrong process would show, since each process asks for another key."""
    for name in sources:
        assert con.execute(f"SELECT id FROM {name}.t WHERE id = ?", [key]).fetchall() == [(key,)]
        assert con.execute(f"SELECT count(*) FROM {name}.t WHERE id <= ?", [key]).fetchall() == [(key,)]


def sessions(con):
    return {id(session) for _, session in con._runner.catalog._connections._idle}


def children_query_beside_their_parent(sources, folder):
    con = plait.connect(sources=sources, spill_directory=folder)
    ask(con, sources, 1)
    before = sessions(con)

    def grandchild():
        ask(con, sources, 3)
        finish(start_child(lambda: ask(con, sources, 4)))

    def anew():
        with plait.connect(sources=sources) as own:
            ask(own, sources, 5)

    children = [start_child(work) for work in (lambda: ask(con, sources, 2), grandchild, anew)]
    ask(con, sources, 6)
    finish(*children)
    ask(con, sources, 7)
    assert before <= sessions(con), "A session of the parent's was lost."
    assert len(list(folder.iterdir())) == 1


def children_leave_running_queries_alone(sources, folder):
    held = {"con": plait.connect(sources=sources, spill_directory=folder)}
    held["con"].register("kept", pa.table({"id": [7]}))
    held["cursors"] = [held["con"].execute(f"FROM {name}.wide") for name in sources]
    ended = [source.name for source in held["con"]._runner.catalog.sources if not source.pool.in_use]
    assert not ended, f"Nothing is running in {ended}."

    def fetch():
        for cursor in held["cursors"]:
            with pytest.raises(plait.InterfaceError, match="Run the query again"):
                cursor.fetch_arrow_table()
        ask(held["con"], sources, 2)
        held["con"].execute("DROP TABLE kept")

    def close():
        held["con"].cancel()
        for cursor in held["cursors"]:
            cursor.close()
        held["con"].close()
        with pytest.raises(plait.InterfaceError, match="closed"):
            held["con"].execute("SELECT 1")

    def collect():
        held.clear()
        gc.collect()
        with plait.connect(sources=sources) as own:
            ask(own, sources, 3)

    finish(*map(start_child, (fetch, close, collect, lambda: None)))
    for name, cursor in zip(sources, held["cursors"], strict=True):
        count = held["con"].execute(f"SELECT count(*) FROM {name}.wide").fetchone()[0]
        assert sum(map(len, cursor.fetch_record_batch())) == count, name
    assert held["con"].execute("FROM kept").fetchall() == [(7,)]


def children_start_while_threads_query(sources, folder):
    con, is_done, failures = plait.connect(sources=sources), threading.Event(), []

    def query():
        try:
            while not is_done.is_set():
                ask(con, sources, 1)
        except BaseException as error:
            failures.append(error)

    def child():
        ask(con, sources, 2)
        with plait.connect(sources=sources) as own:
            ask(own, sources, 3)

    threads = [threading.Thread(target=query, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(2):
        finish(start_child(child))
    is_done.set()
    for thread in threads:
        thread.join()
    assert not failures, failures


def a_child_outlives_the_parents_connection(sources, folder):
    (name, url), (closed, tell_closed) = sources.popitem(), os.pipe()
    con = plait.connect(sources={"gone": url}, spill_directory=folder, timezone="Asia/Tokyo")
    con.attach(name, url)
    con.detach("gone")
    con.execute("CREATE TEMP TABLE kept AS SELECT id FROM t WHERE id < 3")

    def child():
        os.read(closed, 1)
        con.execute("CREATE TEMP TABLE own AS SELECT id FROM kept JOIN t USING (id)")
        query = "SELECT sum(id), hour(TIMESTAMPTZ '2024-01-01 00:00Z') FROM own"
        assert con.execute(query).fetchall() == [(3, 9)]
        assert con.execute("SHOW DATABASES").fetchall() == [(name,)]

    waiting = start_child(child)
    con.close()
    os.write(tell_closed, b".")
    finish(waiting)
    assert not list(folder.iterdir())


def _through_the_engine(key):
    with engine.connect() as connection:
        return [connection.exec_driver_sql(f"SELECT id FROM {it}.t WHERE id = {key}").scalar_one() for it in names]


def a_pool_of_processes_shares_an_engine(sources, folder):
    global engine, names
    engine, names = sa.create_engine("plait://", connect_args={"sources": sources, "spill_directory": folder}), sources
    _through_the_engine(1)
    # The second is what SQLAlchemy's manual advises for a child.
    for prepare in (None, lambda: engine.dispose(close=False)):
        with multiprocessing.get_context("fork").Pool(2, prepare) as pool:
            assert pool.map(_through_the_engine, range(1, 7)) == [[key] * len(names) for key in range(1, 7)]
            pool.close()
            pool.join()
        assert _through_the_engine(9) == [9] * len(names)
        if prepare is None:
            engine.dispose()
            assert not list(folder.iterdir())
            _through_the_engine(1)


def a_child_is_refused_an_embedded_firebird(sources, folder):
    con = plait.connect(sources=sources)
    ask(con, sources, 1)

    def child():
        with pytest.raises(plait.OperationalError, match="forked after Firebird"):
            ask(con, sources, 2)

    finish(start_child(child))
    ask(con, sources, 3)


def a_child_locks_sqlite_files_itself(sources, folder):
    """The parent has an idle session on a file with a write-ahead log, and an open statement on an ordinary file."""
    (closed, tell_closed), paths = os.pipe(), {name: url.removeprefix("sqlite:///") for name, url in sources.items()}
    con = plait.connect(sources=sources)
    ask(con, ["logged"], 1)
    cursor = con.execute("FROM plain.wide")

    def write(name, statement):
        program = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], 0); c.executescript(sys.argv[2]); c.close()"
        return subprocess.run([sys.executable, "-c", program, paths[name], statement], capture_output=True).stderr

    def child():
        os.read(closed, 1)
        with plait.connect(sources=sources) as own:
            for left in (100, 99, 98):
                assert own.execute("SELECT count(*) FROM logged.t").fetchall() == [(left,)]
                assert not write("logged", f"DELETE FROM t WHERE id = {left}")
            with own.execute("FROM plain.wide"):
                assert b"locked" in write("plain", "DELETE FROM t")

    waiting = start_child(child)
    cursor.close()
    con.close()
    os.write(tell_closed, b".")
    finish(waiting)


def a_child_is_refused_a_sqlite_file_that_it_cannot_lock(sources, folder):
    con, forking.PATIENCE_SECONDS = plait.connect(sources=sources), 0.1
    con.explain("FROM plain.endless")
    running = in_thread(lambda: con.execute("FROM plain.endless"))
    eventually(_is_stepping)

    def child():
        with pytest.raises(plait.OperationalError, match="forked while a statement was running"):
            ask(con, ["plain"], 1)

    finish(start_child(child))
    assert not running.done()
    con.cancel()
    assert "cancelled" in str(running.exception())


def _is_stepping():
    """Whether a call into SQLite has lasted for a while."""
    return any(not each._in_use.acquire(timeout=0.3) or each._in_use.release() for each in list(sqlite._connections))


def a_child_is_refused_a_bucket_after_a_fork_during_a_request(sources, folder):
    forking.PATIENCE_SECONDS = 0.1
    with Relay(sources["port"]) as relay:
        con = plait.connect(sources={"s": sources["url"].replace(f":{sources['port']}", f":{relay.port}")})
        ask(con, ["s"], 1)
        relay.stall()
        in_thread(lambda: ask(con, ["s"], 2))
        eventually(lambda: bucket._REQUESTS._calls)

        def child():
            with pytest.raises(plait.OperationalError, match="forked in the middle of a request"):
                ask(con, ["s"], 3)
            os._exit(0)

        finish(start_child(child))
    os._exit(0)


def a_child_finds_no_lock_taken(sources, folder):
    """Another thread holds Plait's locks, and is in the middle of an import."""
    con, is_held = plait.connect(sources=sources), threading.Event()
    (folder / "slow.py").write_text("import __main__, time; __main__.is_importing.set(); time.sleep(0.3); done = True")
    sys.path.append(str(folder))

    def hold():
        of_property = getattr(Concepts.is_empty, "lock", contextlib.nullcontext())
        with con._engine._lock, con._jobs._lock, cost_file._writing, of_property:
            is_held.set()
            threading.Event().wait()

    def child():
        assert importlib.import_module("slow").done
        ask(con, sources, 1)
        assert cost_file.write("source", cost_file.Learned())

    in_thread(hold)
    in_thread(lambda: importlib.import_module("slow"))
    assert is_held.wait() and is_importing.wait()
    finish(start_child(child))
    os._exit(0)


def a_child_connects_to_a_cluster_again(sources, folder):
    address = sources["cluster"]
    con = plait.connect(cluster=address)
    ask(con, ["s"], 1)

    def child():
        with pytest.raises(plait.InterfaceError, match="Connect again there"):
            con.execute("FROM s.t")
        con.cancel()
        con.close()
        with plait.connect(cluster=address) as own:
            ask(own, ["s"], 2)

    finish(start_child(child))
    ask(con, ["s"], 3)


if __name__ == "__main__":
    # A scheme without a wrapper of Plait's own is read through SQLAlchemy.
    sa.dialects.registry.register("other", "sqlalchemy.dialects.postgresql.psycopg", "dialect")
    faulthandler.register(signal.SIGTERM, chain=True)
    globals()[sys.argv[1]](json.loads(sys.argv[2]), Path(sys.argv[3]))
