"""Starting a shell is slow, so each test goes through several things."""

import re
import signal
from pathlib import Path

from testbed.relay import Relay
from tests.cli.screen import CTRL_C, CTRL_D, CTRL_R, ENTER, TAB, UP, Terminal
from tests.execution.watching import Database, eventually


def test_typing_with_no_sources_and_recalling_it_later():
    Path("shops.csv").write_text("code,city\n007,東京\n7,\x1b[2J\n")
    with Terminal("shell") as shell:
        shell.prompt()
        shell.ask("SELECT 'a;\rb' AS v, -- not yet;\r /* ; */ 1 AS n\r;", "1 row in")
        assert shell.lines[:7] == [
            "plait> SELECT 'a;",
            "  ...> b' AS v, -- not yet;",
            "  ...>  /* ; */ 1 AS n",
            "  ...> ;",
            "v      n",
            "-----  -",
            r"a;\nb  1",
        ]
        colours = [shell.screen.buffer[line][column].fg for line, column in ((0, 7), (0, 15), (1, 7), (1, 13))]
        assert colours == ["blue", "green", "green", "default"]

        shell.ask("SELECT 41 + length('\t'); SELEC 2; SELECT 40 + 3;", "Error: Syntax error")
        assert ("42" in " ".join(shell.lines), "43" in " ".join(shell.lines)) == (True, False)

        shell.type("SELECT 'dropped" + CTRL_C)
        shell.wait("dropped")
        shell.prompt()
        shell.ask(".attach chain shops.csv", ".attach")
        shell.type("SELECT * FROM chain.sho" + TAB + " AS s WHERE s.ci")
        shell.wait("chain.shops AS s")
        shell.wait("VARCHAR")
        shell.type(TAB + ENTER + " > '' ORDER BY 1;" + ENTER)
        shell.wait("2 rows in")
        shell.prompt()
        assert shell.lines[-6:-2] == ["code  city", "----  -------", "007   東京", r"7     \x1b[2J"]

        shell.ask(".attach far postgresql://me:hunter2@127.0.0.1:1/db", "Error: ")
        assert " ".join(shell.lines).count("hunter2") == 1
        shell.type(UP)
        shell.wait(lambda: "hunter2" in shell.current_line)
        shell.ask("SELECT count(*) + 40 FROM shops;", "42")
        shell.type(CTRL_D)
        assert shell.status() == 0

    history = Path("state/plait/history")
    assert (history.stat().st_mode & 0o777, "hunter2" in history.read_text()) == (0o600, False)
    with Terminal("shell", "--format", "csv", redirection="> out.csv") as shell:
        shell.prompt()
        shell.type(CTRL_R + "not yet")
        shell.wait("SELECT 'a;")
        shell.type(ENTER + ENTER)
        shell.wait("1 row in")
        shell.prompt()
        shell.process.kill(signal.SIGTERM)
        assert shell.status() == 130
    assert Path("out.csv").read_text() == 'v,n\n"a;\nb",1\n'


def test_leaving_the_pager_and_ctrl_c_stop_the_server_and_keep_the_shell(postgresql):
    database = Database(postgresql)
    # Like a person, it reads one screen and takes its time.
    pager = """sh -c 'head -n 3; echo "more? $LESS"; read answer < /dev/tty'"""
    with Terminal("shell", "--no-history", "--spill-directory", ".", "-s", f"s={database.url}", PAGER=pager) as shell:
        shell.prompt()
        shell.ask("FROM s.t;", "10 rows in")
        assert "more?" not in " ".join(shell.lines)

        shell.clear()
        shell.type("SELECT pad, 'end' AS last FROM s.endless;" + ENTER)
        shell.wait("more? -SX")
        assert f"{'x' * 79}…\n  end" in "\n".join(shell.lines)
        assert not database.is_idle()
        shell.type(ENTER)
        shell.wait("The query was stopped")
        shell.wait(database.is_idle)
        shell.prompt()

        shell.ask(".pager off", ".pager")
        shell.ask("FROM range(100);", "100 rows in")

        shell.ask("CREATE TEMP TABLE kept AS FROM s.t;", "1 row in")
        shell.type("FROM s.slow; SELECT 'after' || 'wards';" + ENTER)
        shell.wait(database.is_sleeping)
        shell.wait("Running for")
        shell.type(CTRL_C)
        shell.wait("The query was cancelled.")
        shell.wait(database.is_idle)
        shell.prompt()
        assert not re.search("Running for|afterwards", " ".join(shell.lines))
        shell.ask("SELECT sum(id) * 100 FROM kept JOIN s.t USING (id);", "5500")

        shell.clear()
        shell.type(".explain --analyze FROM s.slow;" + ENTER)
        shell.wait(database.is_sleeping)
        shell.wait("Running for")
        assert len(list(Path().glob("plait-*"))) == 1
        # As when its window is closed.
        shell.process.ptyproc.fileobj.close()
        eventually(lambda: not shell.process.isalive())
        eventually(database.is_idle)
    assert list(Path().iterdir()) == []


def test_a_silent_source_holds_up_neither_typing_nor_the_others(make_source, postgresql):
    Path("near.csv").write_text("id\n1\n")
    url = make_source("postgresql", "CREATE TABLE distant (remote_id int)")
    with Relay(postgresql.port) as relay:
        relay.stall()
        Path("federation.toml").write_text(f'[sources.far]\nurl = "{relay.url(url)}"\nconnect_timeout = 600')
        with Terminal("shell", "-s", "files=near.csv") as shell:
            shell.prompt()
            shell.type("FROM nea")
            shell.wait("table in files")
            shell.wait(lambda: relay.connections == 1)
            shell.ask("SELECT id + 41 FROM files.near;", "42")
            shell.type("FROM far.")
            shell.wait("FROM far.")
            relay.resume()
            shell.wait("distant")
            assert relay.connections == 1
            shell.clear()
            shell.type("exit" + ENTER)
            assert shell.status() == 0
