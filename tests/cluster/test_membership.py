"""Workers and schedulers that come and go. They are threads of this process."""

from unittest import mock

import distributed
import pytest

import plait
from plait.cli import main
from plait.cluster import tasks
from plait.cluster.members import Members
from plait.cluster.part import Part
from plait.worker import Plugin
from testbed import cluster
from testbed.servers import free_port
from tests.cluster.workers import assert_nothing_is_left, event_loops, places
from tests.execution.watching import eventually
from tests.federations import fragment, write


@pytest.fixture
def file(tmp_path, make_source):
    return write(
        tmp_path,
        {name: make_source("sqlite", "CREATE TABLE t (id INTEGER)", "INSERT INTO t VALUES (1)") for name in "xy"},
    )


@pytest.fixture
def pair():
    with cluster.start(2) as client:
        yield client


def test_a_plugin_that_comes_late_or_changes_is_noticed(pair, file, capsys):
    with plait.connect(cluster=pair) as con:
        with pytest.raises(plait.ProgrammingError, match="No worker of the cluster offers a source"):
            con.execute("FROM x.t")
        assert main(["check", "--cluster", pair.scheduler.address]) == 1
        assert "No worker of the cluster" in capsys.readouterr().err
        for place in "01":
            pair.register_plugin(Plugin(file, {place: "x"}, insecure=True))
            assert places(con.execute("FROM x.t")) == {"x": [place]}


def test_a_worker_without_heartbeats_is_left_out_until_it_has_one(pair, file):
    pair.register_plugin(Plugin(file, insecure=True))
    heartbeat = pair.cluster.workers[0].periodic_callbacks["heartbeat"]
    with plait.connect(cluster=pair, timeout=20) as con, mock.patch.object(Members, "silence", 1.5):
        pair.loop.add_callback(heartbeat.stop)
        eventually(lambda: con.refresh() or [it.name for it in con._runner._cluster._members.offers] == ["1"])
        assert places(con.execute("FROM x.t")) == {"x": ["1"]}
        pair.loop.add_callback(heartbeat.start)
        eventually(lambda: con.refresh() or places(con.execute("FROM x.t")) == {"x": ["0"]})


def test_a_worker_whose_plugin_is_removed_offers_nothing(pair, file):
    pair.register_plugin(Plugin(file, insecure=True))
    with plait.connect(cluster=pair) as con:
        assert con.execute("FROM x.t").fetchall() == [(1,)]
        pair.unregister_worker_plugin("plait")
        with pytest.raises(plait.OperationalError, match="no worker is near it"):
            con.execute("FROM x.t")


def test_workers_that_cannot_reach_each_other_fail_the_query(pair, file):
    pair.register_plugin(Plugin(file, {0: "x", 1: "y"}, insecure=True))
    get_data = distributed.worker.get_data_from_worker

    async def refuse(*arguments, who=None, **others):
        if who is not None:
            raise ConnectionRefusedError()
        return await get_data(*arguments, **others)

    with (
        mock.patch.object(distributed.worker, "get_data_from_worker", refuse),
        mock.patch.object(tasks, "_WATCH_SECONDS", 0.1),
        plait.connect(cluster=pair, timeout=60) as con,
        pytest.raises(plait.OperationalError, match="cannot reach another worker"),
    ):
        con.execute("FROM x.t JOIN y.t USING (id)")
    assert_nothing_is_left(pair)


def test_a_worker_of_another_version_is_named(pair, file):
    with mock.patch("plait.cluster.plugin.VERSIONS", "Plait 0"):
        pair.register_plugin(Plugin(file, insecure=True))
    with pytest.raises(plait.OperationalError, match='Worker "0" runs Plait 0, and this client'):
        plait.connect(cluster=pair)


@pytest.mark.parametrize("on_unavailable", ["fail", "partial"])
def test_the_only_worker_of_a_fragment_shuts_down_during_a_query(pair, file, tmp_path, on_unavailable):
    pair.register_plugin(Plugin(file, {0: "x", 1: "y"}, insecure=True))
    parts = [fragment(f"{name}.t", constants={"part": name}) for name in "xy"]
    (folder := tmp_path / "client").mkdir()
    leaving, run = pair.cluster.workers[1], Part.step

    def leave(part, *arguments):
        if part._place == "1":
            leaving.loop.add_callback(leaving.close)
            eventually(lambda: part._cancellation.reason)
        run(part, *arguments)

    own = write(folder, {}, tables={"whole": {"fragments": parts}})
    with (
        plait.connect(own, cluster=pair, on_unavailable=on_unavailable) as con,
        mock.patch.object(Part, "step", leave),
    ):
        if on_unavailable == "fail":
            with pytest.raises(plait.OperationalError, match='"y" cannot be reached: no worker is near it'):
                con.execute("FROM whole")
        else:
            with pytest.warns(plait.PartialResultWarning, match="lacks the rows of y"):
                assert con.execute("FROM whole").fetchall() == [(1, "x")]


def test_a_connection_outlives_its_scheduler(file):
    port, loops = free_port(), event_loops()
    with cluster.start(1, scheduler_port=port) as first:
        first.register_plugin(Plugin(file, insecure=True))
        con = plait.connect(cluster=first.scheduler.address, timeout=20)
        assert con.execute("FROM x.t").fetchall() == [(1,)]
    with con:
        link = con._runner._cluster._members
        # As when it has waited in vain for the scheduler.
        link.client.sync(link.client._close)
        with mock.patch.object(link, "_patience", 0.2), pytest.raises(plait.OperationalError, match="Cannot reach"):
            con.execute("FROM x.t")
        with cluster.start(1, scheduler_port=port) as second:
            second.register_plugin(Plugin(file, insecure=True))
            assert con.execute("FROM x.t").fetchall() == [(1,)]
            # As when the scheduler has come back during a pause between its own tries.
            link.client.status = "connecting"
            assert con.execute("FROM x.t").fetchall() == [(1,)]
            con.close()
    assert event_loops() <= loops


def test_a_fault_on_a_worker_keeps_its_words_there(pair, file):
    pair.register_plugin(Plugin(file, insecure=True))
    fault = mock.patch("plait.cluster.site.Site.source", side_effect=KeyError("secret"))
    with plait.connect(cluster=pair, pushdown="copy") as con, fault, pytest.raises(plait.InternalError) as caught:
        con.execute("FROM x.t")
    assert str(caught.value) == 'Worker "0" failed with KeyError. Its log has the details.'
