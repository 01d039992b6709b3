"""The quick ones of the faults that `python -m hunt.faults` injects, and each way to find the spill folder full."""

import contextlib
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from hunt.faults import leftovers
from hunt.faults.campaign import Outcome, campaign
from hunt.faults.kinds import FAULTS, Failed
from hunt.faults.queries import SHORT
from hunt.faults.victims import victim_on
from plait.cancellation import in_thread

RIGHT, RETRIED, ERROR = Outcome.RIGHT, Outcome.RETRIED, Outcome.ERROR

# A limit on the size of files stands in for a full disk, which only root could make.
FULL_FOLDER = """
import pathlib, resource, sys, time, plait

url, folder = sys.argv[1:]
sources = {"s": {"url": url, "max_connections": 1}}
with plait.connect(sources=sources, memory_limit="100MB", spill_directory=folder) as con:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))

    def hurried():
        unread = con.execute("FROM s.big")
        con.execute("SELECT max(id) FROM s.big").fetchall()
        unread.fetch_arrow_table()

    for work in (
        lambda: con.execute("SELECT id, pad FROM s.big ORDER BY pad").fetch_arrow_table(),
        lambda: con.execute("CREATE TEMP TABLE kept AS FROM s.big"),
        hurried,
    ):
        try:
            work()
        except plait.OperationalError as error:
            print(error)
    while any(each.is_file() for each in pathlib.Path(folder).rglob("*")):
        time.sleep(0.05)
    print(con.execute("SELECT count(*) FROM s.big").fetchall())
"""


@pytest.fixture(scope="module")
def running(postgresql, mariadb):
    with campaign([postgresql, mariadb]) as running:
        yield running


@pytest.mark.parametrize("victim", [0, 1], ids=["postgresql", "mariadb"])
@pytest.mark.parametrize(
    ("fault", "outcomes"),
    [
        ("link_cut", {RETRIED, ERROR}),
        ("link_stalled", {RIGHT, ERROR}),
        ("sessions_killed", {RIGHT, RETRIED, ERROR}),
        ("column_dropped", {ERROR}),
        ("column_retyped", {RETRIED}),
        ("permission_withdrawn", {RIGHT, ERROR}),
    ],
)
def test_a_fault_gives_the_right_answer_or_an_error_and_leaves_nothing(running, fault, outcomes, victim):
    # Its plan does not vary, so the fault always comes in time.
    streams = [each for each in SHORT if "UNION" in each]
    assert running.inject(replace(FAULTS[fault], queries=streams), running.victims[victim], seed=victim) in outcomes


def test_a_query_that_has_spilled_leaves_no_file(running):
    assert running.inject(FAULTS["spill_folder_full"], running.victims[0], seed=0) is ERROR


def test_a_wrong_answer_is_noticed(running):
    @contextlib.contextmanager
    def unannounced(scene):
        with scene.victim.retyped():
            yield

    with pytest.raises(Failed, match="wrong answer"):
        running.inject(replace(FAULTS["column_retyped"], context=unannounced), running.victims[0], seed=0)


@pytest.mark.parametrize("victim", [0, 1], ids=["postgresql", "mariadb"])
def test_a_transaction_that_is_left_is_noticed(running, victim):
    victim = running.victims[victim]
    with victim.reader.connect(victim.database) as session, session.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("SELECT count(*) FROM t")
        time.sleep(0.15)  # InnoDB's list is stale for so long.
        assert victim.busy()


def test_a_cursor_that_is_left_is_noticed(mongodb):
    with victim_on(mongodb) as victim, victim.reader.connect(victim.database) as client:
        cursor = client[victim.database].t.find(batch_size=2)
        next(cursor)
        assert "idleCursor" in [each["type"] for each in victim.busy()]
        cursor.close()


def test_a_thread_and_a_file_that_are_left_are_noticed(running, monkeypatch):
    is_over, file = threading.Event(), running.spilled / "forgotten"

    @contextlib.contextmanager
    def untidy(_):
        in_thread(is_over.wait)
        file.touch()
        yield

    monkeypatch.setattr(leftovers, "_TIDYING_SECONDS", 0)
    with pytest.raises(Failed, match=r"Left behind: .*Thread\(plait.*forgotten"):
        running.inject(replace(FAULTS["link_cut"], context=untidy, queries=SHORT), running.victims[0], seed=0)
    is_over.set()
    file.unlink()


def test_an_error_that_names_another_cause_is_noticed(running):
    with pytest.raises(Failed, match="does not name the cause"):
        running.inject(replace(FAULTS["column_dropped"], cause="denied"), running.victims[0], seed=0)


def test_a_full_spill_folder(make_source, tmp_path):
    rows = "SELECT range AS id, repeat(md5(CAST(range AS VARCHAR)), 32) AS pad FROM range(200000)"
    command = [sys.executable, "-c", FULL_FOLDER, make_source("duckdb", f"CREATE VIEW big AS {rows}"), tmp_path]
    *errors, answer = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=120
    ).stdout.splitlines()
    assert answer == "[(200000,)]"
    assert [str(tmp_path) in each and "too large" in each for each in errors] == [True] * 3, errors
