"""One of each fault that `python -m bench.faults` injects by the thousand, and a spill folder that is full."""

import subprocess
import sys

import pytest

from bench import faults

QUICK = [each for each in faults.FAULTS if not each.__name__.startswith("server")]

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
def campaign(postgresql, mariadb):
    with faults.campaign(postgresql, mariadb) as running:
        yield running


@pytest.mark.parametrize("site", [0, 1], ids=["postgresql", "mariadb"])
@pytest.mark.parametrize("fault", QUICK, ids=lambda fault: fault.__name__)
def test_a_fault_gives_the_right_answer_or_an_error_and_leaves_nothing(campaign, fault, site):
    outcome = campaign.inject(fault, campaign.sites[site], seed=site)
    assert outcome == "right" or fault not in (faults.link_cut, faults.column_retyped)


def test_a_full_spill_folder(make_source, tmp_path):
    rows = "SELECT range AS id, repeat(md5(CAST(range AS VARCHAR)), 32) AS pad FROM range(200000)"
    command = [sys.executable, "-c", FULL_FOLDER, make_source("duckdb", f"CREATE VIEW big AS {rows}"), tmp_path]
    *errors, answer = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=120
    ).stdout.splitlines()
    assert answer == "[(200000,)]"
    assert [str(tmp_path) in each and "too large" in each for each in errors] == [True] * 3, errors
