"""A forked child gets sessions of its own, and never harms its parent's. The programs are in `forks.py`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from plait.worker import Plugin
from testbed import cluster
from tests.driver import forks
from tests.federations import write

NUMBERS = ["CREATE TABLE t (id integer PRIMARY KEY)", f"INSERT INTO t VALUES ({'), ('.join(map(str, range(1, 101)))})"]
TLS = {"postgresql": "?sslmode=require", "mariadb": "?ssl-mode=REQUIRED", "mysql": "?ssl-mode=DISABLED"}


def run(program, sources, folder):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-m", forks.__name__, program.__name__]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([*command, json.dumps(sources), folder], **options) as process:
        try:
            complaints = process.communicate(timeout=forks.PATIENCE_SECONDS)[1]
        except subprocess.TimeoutExpired:
            # Each process then prints where it hangs.
            os.killpg(process.pid, signal.SIGTERM)
            complaints = process.communicate()[1]
    assert (process.returncode, complaints) == (0, ""), complaints


def wide(kind):
    """150 MB, and more for DuckDB, whose batches are larger."""
    rows = f"t AS a, t AS b, t AS c WHERE c.id <= {50 if kind == 'duckdb' else 15}"
    return f"CREATE VIEW wide AS SELECT a.id, '{'x' * 1000}' AS pad FROM {rows}"


def without(sources, *names):
    return {name: url for name, url in sources.items() if name not in names}


@pytest.fixture(scope="module")
def databases(make_source, make_mongodb, mongodb):
    kinds = ["postgresql", "mariadb", "mysql", "sqlite", "duckdb"]
    sources = {f"in_{kind}": make_source(kind, *NUMBERS, wide(kind)) + TLS.get(kind, "") for kind in kinds}
    sources["in_mongodb"] = url = make_mongodb(t=[{"id": id_} for id_ in range(1, 101)])
    stages = [{"$project": {"_id": 0, "pad": "x" * 1000, "copy": {"$range": [0, 1500]}}}, {"$unwind": "$copy"}]
    with mongodb.connect() as client:
        client[url.rpartition("/")[2].partition("?")[0]].create_collection("wide", viewOn="t", pipeline=stages)
    return sources


@pytest.fixture(scope="module")
def every_kind(databases, s3):
    (folder := s3.folder / "forks").mkdir()
    (folder / "t.csv").write_text("id\n" + "".join(f"{id_}\n" for id_ in range(1, 101)))
    other = databases["in_postgresql"].replace("postgresql:", "other:")
    return {**databases, "files": str(folder), "bucket": s3.url(folder.name), "through_sqlalchemy": other}


def test_children_query_beside_their_parent(every_kind, tmp_path):
    run(forks.children_query_beside_their_parent, every_kind, tmp_path)


def test_children_leave_running_queries_alone(databases, tmp_path):
    run(forks.children_leave_running_queries_alone, without(databases, "in_mysql"), tmp_path)


def test_children_start_while_threads_query(databases, tmp_path):
    run(forks.children_start_while_threads_query, without(databases, "in_mysql", "in_duckdb"), tmp_path)


def test_a_child_outlives_the_parents_connection(databases, tmp_path):
    run(forks.a_child_outlives_the_parents_connection, {"s": databases["in_postgresql"]}, tmp_path)


def test_a_pool_of_processes_shares_an_engine(databases, tmp_path):
    run(forks.a_pool_of_processes_shares_an_engine, databases, tmp_path)


def test_a_child_is_refused_an_embedded_firebird(make_firebird, tmp_path):
    url = make_firebird(NUMBERS[0], *(f"INSERT INTO t VALUES ({id_})" for id_ in (1, 2, 3)))
    run(forks.a_child_is_refused_an_embedded_firebird, {"s": url}, tmp_path)


@pytest.mark.parametrize(
    "program", [forks.a_child_locks_sqlite_files_itself, forks.a_child_is_refused_a_sqlite_file_that_it_cannot_lock]
)
def test_a_child_never_reads_sqlite_without_a_lock(make_source, tmp_path, program):
    endless = "CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT id FROM t, n "
    sources = {
        "logged": make_source("sqlite", "PRAGMA journal_mode = WAL", *NUMBERS),
        "plain": make_source("sqlite", *NUMBERS, wide("sqlite"), endless + "WHERE id = -i"),
    }
    run(program, sources, tmp_path)


def test_a_child_is_refused_a_bucket_after_a_fork_during_a_request(every_kind, s3, tmp_path):
    place = {"url": every_kind["bucket"], "port": s3.port}
    run(forks.a_child_is_refused_a_bucket_after_a_fork_during_a_request, place, tmp_path)


def test_a_child_finds_no_lock_taken(databases, tmp_path):
    run(forks.a_child_finds_no_lock_taken, {"s": databases["in_sqlite"]}, tmp_path)


def test_a_child_connects_to_a_cluster_again(databases, tmp_path):
    with cluster.start(1) as client:
        client.register_plugin(Plugin(write(tmp_path, {"s": databases["in_postgresql"]}), insecure=True))
        run(forks.a_child_connects_to_a_cluster_again, {"cluster": client.scheduler.address}, tmp_path)
