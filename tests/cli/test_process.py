import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

PLAIT = [sys.executable, "-m", "plait"]
UNNEEDED = {"prompt_toolkit", "pygments", "rich", "pandas.core", "numpy.ma"}
OTHER_WORK = {
    "plait.frontends.concepts.graph",
    "plait.frontends.opm.parser",
    "plait.explain.svg",
    "plait.tools.inspection",
}
ENDLESS = "FROM range(1000000000000)"


@pytest.mark.parametrize(("flag", "shown"), [("--help", "usage: plait"), ("--version", "plait 0.")])
def test_help_and_version_load_no_engine(flag, shown):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "plait", flag], capture_output=True, text=True)
    assert (done.returncode, done.stdout.startswith(shown)) == (0, True)
    assert not {"duckdb", "pyarrow", *UNNEEDED} & set(done.stderr.split())


def test_a_query_loads_only_what_it_needs(make_source):
    Path("t.csv").write_text("id,day\n1,2024-01-31\n")
    url = make_source("sqlite", "CREATE TABLE u (id INT)", "INSERT INTO u VALUES (1)")
    query = ["query", "-s", "a=t.csv", "-s", f"b={url}", "--param", "1", "FROM t JOIN u USING (id) WHERE id = ?"]
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "plait", *query], capture_output=True, text=True)
    assert done.stdout.split()[-2:] == ["1", "2024-01-31"]
    # The one attempt to import pandas is listed too, but gets to none of its modules.
    assert not (UNNEEDED | OTHER_WORK) & set(done.stderr.split())


def test_a_closed_pipe_ends_quietly():
    command = [*PLAIT, "query", "--format", "csv", ENDLESS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_an_export_and_leaves_no_file(number):
    with subprocess.Popen(
        [*PLAIT, "query", "-o", "out.csv", ENDLESS],
        stderr=subprocess.PIPE,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(path.stat().st_size for path in Path().iterdir()):
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == (b"Error: The command was cancelled.\n", 130)
    assert list(Path().iterdir()) == []
