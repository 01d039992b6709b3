"""`plait serve` as a process."""

import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from plait.cli import demo, main

_PAGE = Path(__file__).parents[2] / "docs" / "server.md"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_prints_a_url_that_works_and_ends_cleanly(tmp_path, stop):
    """It follows the first example of the manual's page."""
    demo.write(tmp_path / "plait-demo")
    serving, asking = map(shlex.split, re.findall(r"```sh\n(.*)", _PAGE.read_text())[:2])
    command = [sys.executable, "-m", *serving, "--port", "0", "--spill-directory", "spill"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert re.fullmatch(r"postgresql://plait:\w{32}@127\.0\.0\.1:\d+/plait", url)
            with psycopg.connect(url, autocommit=True) as con:
                assert con.execute(asking[-1]).fetchall() == [("Fish Market",)]
                process.send_signal(stop)
                assert process.wait(30) == 0
                with pytest.raises(psycopg.errors.AdminShutdown):
                    con.execute("SELECT 1")
        finally:
            process.kill()
        assert process.stderr.read() == "Plait is serving at that address. Ctrl-C stops it.\n"
    assert not list((tmp_path / "spill").iterdir())


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--port", "70000"], 2, "from 0 to 65,535"),
        (["--tls-cert", "a.pem"], 2, "both --tls-cert and --tls-key"),
        (["--local-files"], 2, "--local-files"),
        (["--port", "0", "--tls-cert", "a.pem", "--tls-key", "a.key"], 1, "No such file"),
    ],
)
def test_a_wrong_flag_is_named(tmp_path, capsys, flags, status, words):
    assert main(["serve", "-s", f"files={tmp_path}", *flags]) == status
    assert words in capsys.readouterr().err
