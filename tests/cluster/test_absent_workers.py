"""Sources whose workers were away before the client connected."""

import pytest

import plait
from plait.cli import main
from plait.worker import Plugin
from testbed import cluster
from tests.federations import write

ANNOTATION = """scope = "firm"
tables.customer = { key = ["id"], columns = { id = "Customer.Id", name = "Customer.Name" } }
"""
NAMES = "SELECT Customer.Name ORDER BY 1"
AWAY = '"west" cannot be reached: no worker is near it'


@pytest.fixture(scope="module")
def sources(make_source, tmp_path_factory):
    (annotation := tmp_path_factory.mktemp("annotation") / "customer.toml").write_text(ANNOTATION)
    table = "CREATE TABLE customer (id int, name text)"
    return {
        name: {
            "url": make_source("sqlite", table, f"INSERT INTO customer VALUES ({place}, '{name}')"),
            "annotations": str(annotation),
        }
        for place, name in enumerate(["east", "west"])
    }


def set_up(client, worker, file, near=None):
    """Gives one worker a file of its own."""
    client.sync(client.cluster.workers[worker].plugin_add, plugin=Plugin(file, near, insecure=True), catch_errors=False)


@pytest.fixture(scope="module", params=["it is in another worker's file", "its worker has left"])
def without_west(request, sources, tmp_path_factory):
    with cluster.start(2) as client:
        if request.param == "its worker has left":
            for worker, name in enumerate(sources):
                set_up(client, worker, write(tmp_path_factory.mktemp(name), {name: sources[name]}))
        else:
            set_up(client, 0, write(tmp_path_factory.mktemp("both"), sources), "east")
        client.sync(client.cluster.workers[1].close)
        yield client


@pytest.mark.parametrize("sql", [NAMES, "FROM customer", "FROM east.customer UNION ALL FROM west.customer"])
def test_a_query_that_may_need_the_source_fails(without_west, sql):
    with plait.connect(cluster=without_west) as con, pytest.raises(plait.OperationalError, match=AWAY):
        con.execute(sql)


def test_other_queries_run_and_so_do_those_once_it_is_detached(without_west):
    with plait.connect(cluster=without_west) as con:
        assert con.execute("SELECT name FROM east.customer").fetchall() == [("east",)]
        con.detach("west")
        con.refresh()
        assert con.execute(NAMES).fetchall() == [("east",)]


def test_a_partial_result_says_so_and_so_does_its_table(without_west):
    with plait.connect(cluster=without_west, on_unavailable="partial") as con:
        for sql in (NAMES, f"CREATE TEMP TABLE kept AS {NAMES}", "FROM kept, east.customer"):
            with pytest.warns(plait.PartialResultWarning, match="lacks the rows of west"):
                cursor = con.execute(sql)
                assert (len(cursor.fetchall()), cursor.report.missing) == (1, ["west"])
    command = ["query", "--cluster", without_west.scheduler.address, NAMES]
    assert (main(command), main([*command, "--on-unavailable", "partial"])) == (1, 3)


def test_a_client_that_can_read_the_source_itself_gives_its_objects(without_west, sources, tmp_path):
    with plait.connect(write(tmp_path, {"west": sources["west"]["url"]}), cluster=without_west) as con:
        assert con.execute(NAMES).fetchall() == [("east",), ("west",)]


def test_a_worker_that_arrives_has_the_last_word_on_its_source(sources, tmp_path_factory):
    with cluster.start(2) as client:
        set_up(client, 0, write(tmp_path_factory.mktemp("east"), {**sources, "west": "elsewhere.csv"}), "east")
        with plait.connect(cluster=client) as con:
            set_up(client, 1, write(tmp_path_factory.mktemp("west"), sources), "west")
            assert con.execute("SELECT name FROM west.customer").fetchall() == [("west",)]
            assert con.execute(NAMES).fetchall() == [("east",), ("west",)]
