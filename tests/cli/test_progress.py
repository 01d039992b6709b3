import contextlib
import re
import subprocess
import sys
from subprocess import PIPE

import psycopg
import pytest

from plait.cli import progress
from tests.cli.screen import Terminal

GATE = "SELECT pg_advisory_lock(1)"
SETUP = (
    "CREATE TABLE t AS SELECT id FROM generate_series(1, 1500) AS id",
    "CREATE VIEW gated AS SELECT 7 AS v FROM pg_advisory_xact_lock(1)",
)
QUERY = "SELECT v, count(*) AS n FROM a.t, b.gated GROUP BY v"


@pytest.fixture
def sources(make_source):
    return ["--pushdown", "copy", "-s", f"a={(url := make_source('postgresql', *SETUP))}", "-s", f"b={url}"]


@pytest.fixture
def gate(sources):
    """`gated` answers once this is closed."""
    with psycopg.connect(sources[-1].removeprefix("b="), autocommit=True) as holder:
        holder.execute(GATE)
        yield holder


def test_a_long_query_shows_each_source_on_a_terminal_only_and_leaves_no_trace(sources, gate):
    """The processes wait out their quiet second together."""
    unwatched = [sys.executable, "-m", "plait", "query", "--format", "csv", "SELECT sleep_ms(1600) AS v"]
    variables = {"FORCE_COLOR": "1", "TERM": "xterm"}
    with contextlib.ExitStack() as stack:
        quiet = stack.enter_context(subprocess.Popen(unwatched, stdout=PIPE, stderr=PIPE, env=variables))
        terminals = [
            stack.enter_context(Terminal("query", *sources, QUERY, redirection=each)) for each in ("", "| cat")
        ]
        for terminal in terminals:
            terminal.wait(lambda it=terminal: re.fullmatch(r"  a +1,500 rows +[\d.]+ kB", it.lines[-1]))
            assert re.fullmatch(r"Running for [\d.]+ s\. Ctrl-C cancels\.", terminal.lines[0])
        gate.close()
        for terminal in terminals:
            assert (terminal.status(), terminal.lines) == (0, ["v     n", "-  ----", "7  1500"])
            assert not terminal.screen.cursor.hidden
        assert quiet.communicate() == (b"v\n\n", b"")


def test_it_counts_from_the_start_of_the_query_and_sums_up_many_sources():
    before = {"idle": (5, 50), "\x1b[2J": (1, 10)}
    now = {**before, "\x1b[2J": (2, 2_500_010), **{f"t{number}": (number, number) for number in range(1, 10)}}
    heading, first, *middle, last = progress.lines(1.24, before, now)
    assert (heading, len(middle)) == ("Running for 1.2 s. Ctrl-C cancels.", 6)
    assert first.split() == [r"\x1b[2J", "1", "row", "2.5", "MB"]
    assert last.split() == ["3", "others", "6", "rows", "6", "B"]
