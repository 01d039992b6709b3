"""Runs the examples of the README and the manual. `tests/examples.py` says how a page is read."""

import contextlib
import functools
import json
import re
import shlex
import sqlite3
import tomllib
from pathlib import Path
from unittest import mock

import dask.config
import duckdb
import pytest

from plait import connect
from plait.cli import demo, main
from testbed import cluster, pictures
from testbed.servers import free_port
from tests.examples import Reader

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The examples of these pages need a setting of their own. See below, and the files named test_manual.py.
TESTED_APART = {"cluster.md", "diff.md", "extending.md", "opm.md"}
WITH_EXAMPLES = [
    page
    for page in PAGES
    if page.name not in TESTED_APART and re.search(r"^(```console|```python|plait> )", page.read_text(), re.MULTILINE)
]
CUSTOMERS = [
    {"_id": 1, "name": "Ada", "address": {"town": "Oslo", "floor": 3}, "tags": ["new"]},
    {"_id": 2, "name": "Bo", "address": {"town": "Oslo", "floor": "top"}, "tags": []},
    {"_id": 3, "name": "Cy", "address": {"town": "Bergen"}, "tags": ["new", "trade"]},
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def write_fragments(folder):
    """The archive of 2023 and the live database are missing, so the page's query must skip one and use the standby."""
    (folder / "archive").mkdir()
    rows = "SELECT 1 AS id, unnest([DATE '2024-06-30', DATE '2024-07-01']) AS day, 2.5 AS total"
    duckdb.connect().execute(f"COPY ({rows}) TO '{folder}/archive/2024.parquet'")
    with contextlib.closing(sqlite3.connect(folder / "standby.db")) as standby:
        standby.executescript(
            "CREATE TABLE orders (id INTEGER, day DATE, total DECIMAL(9, 2));"
            "INSERT INTO orders VALUES (1, '2024-07-01', 2.5), (2, '2025-01-01', 4)"
        )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, in which `plait demo` has been run. No page learns costs from another."""
    demo.write(tmp_path / "plait-demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


@pytest.fixture(scope="module")
def databases(request, make_source):
    """For each URL in the manual, a function that gives the real one. A server starts only if a page names it."""
    makers = {
        "postgresql://reader@db1/shop": lambda: make_source("postgresql", *pictures.SHOP),
        "mysql://reader@db2/crm": lambda: make_source("mariadb", *pictures.CRM),
        "mongodb://reader@db1/shop": lambda: request.getfixturevalue("make_mongodb")(customer=CUSTOMERS),
    }
    return {shown: functools.cache(make) for shown, make in makers.items()}


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_print_what_the_page_shows(page, databases, folder, monkeypatch, capsys):
    addresses = {shown: make() for shown, make in databases.items() if shown in page.read_text()}
    if page.name == "fragments.md":
        write_fragments(folder)
    Reader(monkeypatch, capsys, addresses).follow(page)
    for saved in re.findall(r"^(?:\$ plait|plait>).* (?:-o|\.save) (\S+)", page.read_text(), re.MULTILINE):
        assert Path(saved).stat().st_size > 0


def test_the_cluster_page(folder, capsys, monkeypatch):
    page = ROOT / "docs/cluster.md"
    client_side, plugin = blocks(page, "python")
    monkeypatch.setenv("DASK_CONFIG", str(folder / "dask"))
    first, *commands = (shlex.split(line) for line in blocks(page, "sh")[0].replace("\\\n", "").splitlines())
    with mock.patch("dask.config.PATH", str(folder / "dask")):
        assert main(first[1:2]) == 0
    (file,) = (folder / "dask").iterdir()
    assert file.stat().st_mode & 0o077 == 0
    tls = json.loads(text := file.read_text())["distributed"]["comm"]["tls"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set({f"distributed.comm.tls.{key}": value for key, value in tls.items()}))
        assert (main(first[1:2]), file.read_text()) == (0, text)
        scheduler = stack.enter_context(cluster.SchedulerProcess(free_port(), folder, protocol="tls"))
        address, client = scheduler.address, stack.enter_context(scheduler.client())
        workers = [stack.enter_context(cluster.WorkerProcess(address, it[4], folder, it[5:])) for it in commands]
        for worker in workers:
            worker.await_joining(client)
        for setup in ("", plugin):
            exec(setup + client_side.replace("tls://127.0.0.1:8786", address), {"client": client})
            assert capsys.readouterr().out == blocks(page, "text")[0]


def test_the_examples_of_the_promise(make_source):
    table = "CREATE TABLE customer (city VARCHAR(9))", "INSERT INTO customer VALUES ('Oslo'), ('OSLO'), ('Oslo ')"
    queries = blocks(ROOT / "docs/sql.md", "sql")[0]
    with connect(sources={"crm": make_source("mariadb", *table)}) as con:
        for query, answer in (line.split("; -- ") for line in queries.splitlines()):
            assert str(con.execute(query).fetchone()[0]) == answer.split(":")[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_source_paths_lead_somewhere(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        linked = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", text):
        assert (ROOT / path).exists() or (ROOT / "src/plait" / path).exists()


def test_the_architecture_page_lists_the_folders_in_the_order_of_the_import_rules():
    rows = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    folders = {each.parent.name for each in (ROOT / "src/plait").glob("*/__init__.py")}
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = [folders.intersection(layer.split(" | ")) for layer in contracts[0]["layers"]]
    listed = [set(re.findall(r"\w+", row)) for row in rows]
    assert listed == [layer for layer in layers if layer]
    assert set().union(*listed) == folders
