"""Plait in a real Jupyter kernel, whose environment has only the plain install and ipykernel."""

import ast
import os
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pyarrow as pa
import pytest
from jupyter_client.manager import KernelManager
from packaging.requirements import Requirement
from pyarrow import parquet

import plait
from tests.execution.watching import Database, eventually

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
SECONDS = 60


def distributions(requirements):
    """The installed distributions that pip would install for these requirements."""
    pending, seen = [Requirement(each) for each in requirements], set()
    while pending:
        wanted = pending.pop()
        distribution = metadata.distribution(wanted.name)
        if (key := (distribution.name, frozenset(wanted.extras))) not in seen:
            seen.add(key)
            yield distribution
            for each in map(Requirement, distribution.requires or ()):
                if not each.marker or any(each.marker.evaluate({"extra": it}) for it in ("", *wanted.extras)):
                    pending.append(each)


def plain_environment(folder):
    """Makes a virtual environment of links to installed packages, and gives its interpreter."""
    venv.create(folder, symlinks=True)
    links = {"plait": Path(plait.__file__).parent}
    for distribution in distributions([*PROJECT["dependencies"], "ipykernel"]):
        names = {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}
        links |= {name: distribution.locate_file(name) for name in names}
    for name, target in links.items():
        Path(sysconfig.get_path("purelib", "venv", {"base": folder}), name).symlink_to(target)
    return folder / "bin" / "python"


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def outputs(self, cell):
        """All that a notebook would show below the cell."""
        messages = []
        self.client.execute_interactive(cell, output_hook=messages.append, timeout=SECONDS)
        return [each["content"] for each in messages if each["msg_type"] not in ("status", "execute_input")]

    def value(self, cell):
        """The value of a cell that shows nothing else: no warning, no error and no progress bar."""
        outputs = self.outputs(cell)
        assert ["execution_count" in each for each in outputs] == [True], outputs
        return ast.literal_eval(outputs[0]["data"]["text/plain"])


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    home = tmp_path_factory.mktemp("kernel")
    python = plain_environment(home / "environment")
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory() as sockets:
        manager = KernelManager(transport="ipc", ip=f"{sockets}/kernel", connection_file=f"{sockets}/kernel.json")
        manager.kernel_spec.argv = [str(python), "-I", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        # An empty PYTHONTZPATH hides the time zones of the system, which a small container does not have.
        manager.start_kernel(cwd=home, env={**os.environ, "IPYTHONDIR": str(home), "PYTHONTZPATH": ""})
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(SECONDS)
            kernel = Kernel(manager, client)
            assert kernel.outputs("import plait") == []
            yield kernel
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def test_the_kernel_has_no_optional_package(kernel):
    optional = ["ipywidgets", "pandas", "pytz", "polars", "sqlalchemy", "pymongo", "fsspec", "distributed"]
    optional += ["openpyxl", "python_calamine"]
    assert kernel.value(f"from importlib.util import find_spec; list(filter(find_spec, {optional}))") == []


@pytest.mark.parametrize("kind", ["postgresql", "mariadb", "mysql", "sqlite", "duckdb"])
def test_a_database_is_queried(kernel, make_source, kind):
    url = make_source(
        kind,
        "CREATE TABLE t (id integer PRIMARY KEY, price decimal(5, 2), sold date)",
        "INSERT INTO t VALUES (1, 1.5, '2024-01-02'), (2, 2.5, '2024-02-03')",
    )
    cell = f"""
with plait.connect(sources={{"s": {url!r}}}) as con:
    rows = con.execute("FROM t WHERE id = 2").fetchall() + con.execute("SELECT sum(price) FROM t").fetchall()
[str(value) for row in rows for value in row]
"""
    assert kernel.value(cell) == ["2", "2.50", "2024-02-03", "4.00"]


def test_files_and_temporary_tables_are_queried(kernel, tmp_path):
    (tmp_path / "a.csv").write_text("id,a\n1,x\n2,y\n")
    (tmp_path / "b.jsonl").write_text('{"id": 2, "b": [7]}\n')
    parquet.write_table(pa.table({"id": [2, 3], "c": [True, False]}), tmp_path / "c.parquet")
    cell = f"""
import pyarrow
with plait.connect(sources={{"files": {str(tmp_path)!r}}}) as con:
    con.register("d", pyarrow.table({{"id": [2], "d": [0.5]}}))
    con.execute("CREATE TEMP TABLE e AS FROM a NATURAL JOIN b")
    rows = con.execute("FROM e NATURAL JOIN c NATURAL JOIN d").fetchall()
rows
"""
    assert kernel.value(cell) == [(2, "y", [7], True, 0.5)]


def test_times_need_neither_pandas_nor_pytz(kernel):
    cell = """
with plait.connect(timezone="Europe/Oslo") as con:
    query = "SELECT TIMESTAMPTZ '2024-07-01 00:00Z', TIMESTAMP_NS '2024-07-01 00:00:00.123456789', INTERVAL 1 DAY"
    row = con.execute(query).fetchone()
    same = con.execute("SELECT ? = TIMESTAMPTZ '2024-07-01 00:00Z'", row[:1]).fetchone()
[*map(str, row), *same]
"""
    assert kernel.value(cell) == ["2024-07-01 02:00:00+02:00", "2024-07-01 00:00:00.123456", "1 day, 0:00:00", True]


def test_a_cursor_and_a_plan_are_shown(kernel):
    (table,) = kernel.outputs("con = plait.connect(); con.execute('SELECT 6 * 7')")
    (picture,) = kernel.outputs("con.explain('SELECT 6 * 7')")
    assert ">42</td>" in table["data"]["text/html"] and "<svg" in picture["data"]["image/svg+xml"]
    (error,) = kernel.outputs("con.execute('SELECT 1').fetch_df()")
    assert error["ename"] == "NotSupportedError" and "pandas" in error["evalue"]


def test_an_interactive_process_gets_no_progress_bar():
    """DuckDB takes `python -c` for interactive, like a prompt or a kernel that has ipywidgets."""
    setting = "sql(\"SELECT current_setting('enable_progress_bar')\").fetchall()[0][0]"
    program = f"import duckdb, plait.embedded as it; print(duckdb.connect().{setting}, it.open_instance().{setting})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False"]


def test_the_stop_button_stops_a_query_on_its_server(kernel, mariadb):
    database = Database(mariadb)
    cell = f"con = plait.connect(sources={{'s': {database.url!r}}}); con.execute('FROM slow')"
    kernel.client.execute(cell, stop_on_error=False)
    eventually(database.is_sleeping)
    kernel.manager.interrupt_kernel()
    assert kernel.client.get_shell_msg(timeout=SECONDS)["content"]["ename"] == "KeyboardInterrupt"
    eventually(database.is_idle)
    assert kernel.value("with con: rows = con.execute('SELECT count(*) FROM t').fetchall()\nrows") == [(10,)]
