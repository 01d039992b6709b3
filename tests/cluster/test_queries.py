"""Every feature of a query, with the sources behind workers."""

import datetime
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pyarrow as pa
import pytest

import plait
from plait.cluster.site import OFFERS
from plait.worker import Plugin
from testbed.servers import free_port
from tests.cluster.workers import assert_nothing_is_left, leftovers, places, sent
from tests.execution.watching import Database, eventually
from tests.federations import asked, fragment, write

JOIN = "SELECT t.label, count(*) FROM shop.t JOIN crm.n USING (id) WHERE t.label < 'n3' GROUP BY 1 ORDER BY 1"
JOINED = [("n1", 1), ("n10", 1), ("n2", 1)]


@pytest.fixture(scope="module")
def shop(postgresql):
    return Database(postgresql)


@pytest.fixture(scope="module")
def crm(mariadb):
    return Database(mariadb)


@pytest.fixture
def two_sites(offer, shop, crm):
    offer({"shop": shop.url, "crm": crm.url}, ["shop", "crm"])


@pytest.fixture
def gone():
    return f"postgresql://reader:secret@127.0.0.1:{free_port()}/gone"


def test_keys_go_from_worker_to_worker_and_the_plan_says_where(two_sites, join):
    con = join()
    cursor = con.execute(JOIN)
    assert cursor.fetchall() == JOINED
    assert places(cursor) == {"shop": ["0"], "crm": ["1"]}
    assert [step.rows for step in cursor.report.steps if step.source == "crm"] == [3]
    assert None not in [step.worker for step in cursor.report.steps]
    assert con._received()["crm"][0] == 3
    shown = str(con.explain(JOIN, analyze=True))
    assert ("shop on 0" in shown, "crm on 1" in shown, "here" in shown.split()) == (True, True, False)


@pytest.mark.parametrize(("large", "small", "home"), [("shop", "crm", "0"), ("crm", "shop", "1")])
def test_a_join_runs_where_most_of_its_input_lies(two_sites, join, dask, large, small, home):
    sent(dask)
    cursor = join(pushdown="smallest").execute(f"SELECT median(n.id) FROM {large}.n JOIN {small}.t ON n.id > t.id")
    assert cursor.fetchall() == [(5003.0,)]
    assert [step.worker for step in cursor.report.steps if not step.source] == [home]
    assert max(sent(dask).values()) < 2000


def test_what_a_source_cannot_do_is_done_at_its_site(offer, shop, crm, join):
    offer({"shop": {"url": shop.url, "forbid": ["aggregate", "key_filter"]}, "crm": crm.url}, ["shop", "crm"])
    con = join()
    union = "SELECT id % 2 AS odd, id FROM shop.n UNION ALL SELECT id % 2, id FROM crm.t"
    cursor = con.execute(f"SELECT odd, sum(id) FROM ({union}) GROUP BY 1 ORDER BY 1")
    assert cursor.fetchall() == [(0, 25_005_030), (1, 25_000_025)]
    assert ("0", 2) in [(step.worker, step.rows) for step in cursor.report.steps if not step.source]
    cursor = con.execute("SELECT count(*) FROM crm.wide JOIN shop.n USING (id) WHERE hex(n.id) = 'FF' AND pad > hex(1)")
    assert cursor.fetchall() == [(1,)]
    assert ("0", 1) in [(step.worker, step.rows) for step in cursor.report.steps if not step.source]


def test_the_client_adds_views_fragments_sources_and_frames(two_sites, join, tmp_path):
    (tmp_path / "extra.csv").write_text("id,label\n11,csv\n")
    parts = [fragment("shop.t", "id <= 5"), fragment("crm.t", "id > 5 AND id <= 10"), fragment("own.extra", "id > 10")]
    views = {"even": "SELECT * FROM whole WHERE id % 2 = 0"}
    # The client's own entry for a source that a worker offers is not used.
    sources = {"own": "extra.csv", "shop": "postgresql://${UNSET}/shop"}
    con = join(write(tmp_path, sources, tables={"whole": {"fragments": parts}}, views=views))
    cursor = con.execute("SELECT count(*), max(label) FROM whole")
    assert (cursor.fetchall(), places(cursor)) == ([(11, "n9")], {"shop": ["0"], "crm": ["1"], "own": [None]})
    cursor = con.execute("SELECT id FROM even WHERE id > 7 ORDER BY 1")
    assert (cursor.fetchall(), sorted(asked(cursor))) == ([(8,), (10,)], ["crm", "own"])
    con.register("wanted", pa.table({"id": [7, 20_000]}))
    cursor = con.execute("SELECT n.id FROM shop.n JOIN wanted USING (id)")
    assert (cursor.fetchall(), [step.rows for step in cursor.report.steps if step.source]) == ([(7,)], [1])
    con.execute("CREATE TEMP TABLE kept AS SELECT id FROM crm.t WHERE id < 3")
    assert con.execute("SELECT sum(id) FROM kept").fetchall() == [(3,)]


def test_annotations_come_from_the_workers(offer, shop, crm, join, tmp_path):
    head = 'scope = "firm"\n[tables.{0}]\nkey = ["id"]\n[tables.{0}.columns]\n'
    (tmp_path / "shop.toml").write_text(head.format("t") + 'id = "Thing.Id"\nlabel = "Thing.Label"\n')
    (tmp_path / "crm.toml").write_text(head.format("wide") + 'id = "Thing.Id"\npad = "Thing.Pad"\n')
    sources = {"shop": shop.url, "crm": crm.url}
    offer({it: {"url": sources[it], "annotations": str(tmp_path / f"{it}.toml")} for it in sources}, ["shop", "crm"])
    cursor = join().execute("SELECT Thing.Label, length(Thing.Pad) WHERE Thing.Id = 4")
    assert (cursor.fetchall(), places(cursor)) == ([("n4", 1000)], {"shop": ["0"], "crm": ["1"]})


def test_a_replica_near_another_worker_stands_in(offer, shop, gone, join, tmp_path):
    offer({"first": gone, "second": shop.url}, ["first", "second"])
    tables = {"whole": {"columns": {"id": "INTEGER"}, "fragments": [fragment(["first.t", "second.t"])]}}
    cursor = join(write(tmp_path, {}, tables=tables)).execute("SELECT id FROM whole")
    assert (len(cursor.fetchall()), places(cursor)) == (10, {"second": ["1"]})


def test_an_outage_names_its_source_but_not_its_address(offer, shop, gone, join, tmp_path):
    offer({"shop": shop.url, "gone": gone}, ["shop", "gone"])
    parts = [fragment("shop.t", "id <= 10"), fragment("gone.t", "id > 10")]
    file = write(tmp_path, {}, tables={"whole": {"fragments": parts}})
    for sql in ("FROM gone.t", "FROM whole"):
        with pytest.raises(plait.OperationalError, match=r'"gone".*refused') as caught:
            join(file).execute(sql)
        assert caught.value.source == "gone"
        assert not any(word in str(caught.value) for word in ("secret", "127.0.0.1", gone.split(":")[-1][:5]))
    with pytest.warns(plait.PartialResultWarning, match="lacks the rows of gone"):
        cursor = join(file, on_unavailable="partial").execute("SELECT count(*) FROM whole")
    assert (cursor.fetchall(), cursor.report.missing) == ([(10,)], ["gone"])


def test_no_address_or_password_reaches_the_client(two_sites, shop, join, dask):
    heard = []
    with mock.patch("plait.cluster.tasks.pickle", wraps=pickle) as spied:
        spied.loads = lambda packed: heard.append(packed) or pickle.loads(packed)
        heard += [offer for _, _, offer in dask.get_metadata(OFFERS).values()]
        assert join().execute(JOIN).fetchall() == JOINED
    assert b"n10" in b"".join(heard)
    assert not [word for word in (shop.server.password, f":{shop.server.port}") if word.encode() in b"".join(heard)]


def test_a_shard_without_a_worker_is_down_and_not_forgotten(dask, shop, join, tmp_path):
    sources = {"shard_{n}": {"url": shop.url, "each": {"n": ["a", "b", "c"]}}}
    dask.register_plugin(Plugin(write(tmp_path, sources), {0: "shard_a", 1: ["shard_b"]}, insecure=True))
    file = write(tmp_path, {}, tables={"whole": {"fragments": [fragment("shard_{n}.t")]}})
    cursor = join(file).execute("SELECT n, count(*) FROM whole WHERE n <> 'c' GROUP BY 1 ORDER BY 1")
    assert (cursor.fetchall(), places(cursor)) == ([("a", 10), ("b", 10)], {"shard_a": ["0"], "shard_b": ["1"]})
    with pytest.raises(plait.OperationalError, match='"shard_c" cannot be reached: no worker is near it'):
        join(file).execute("SELECT count(*) FROM whole")


def test_refresh_finds_new_sources(offer, shop, crm, join):
    offer({"shop": shop.url}, ["shop"])
    con = join()
    offer({"shop": shop.url, "crm": crm.url}, ["shop", "crm"])
    con.refresh()
    assert con.execute(JOIN).fetchall() == JOINED


def test_the_time_zone_is_the_clients(two_sites, join):
    sql = "SELECT CAST(TIMESTAMPTZ '2020-01-01 23:30:00+00' + to_seconds(id) AS DATE) FROM shop.t WHERE id = 1"
    days = [join(timezone=zone).execute(sql).fetchall() for zone in ("UTC", "Europe/Oslo")]
    assert days == [[(datetime.date(2020, 1, 1),)], [(datetime.date(2020, 1, 2),)]]


def test_the_result_streams_and_stops_with_its_reader(two_sites, shop, crm, join, dask):
    con = join()
    with con.execute("SELECT id, pad FROM shop.endless UNION ALL SELECT id, pad FROM crm.endless") as cursor:
        assert len(cursor.fetchmany(50_000)) == 50_000
        assert leftovers(dask)
    eventually(lambda: shop.is_idle() and crm.is_idle())
    sql = "SELECT pad FROM shop.endless UNION ALL SELECT pad FROM crm.endless LIMIT 7"
    assert len(con.execute(sql).fetchall()) == 7
    eventually(lambda: shop.is_idle() and crm.is_idle())


def test_an_unread_result_does_not_hold_up_the_next_query(offer, shop, crm, join):
    offer({name: {"url": it.url, "max_connections": 1} for name, it in (("shop", shop), ("crm", crm))}, ["shop", "crm"])
    con = join(timeout=60)
    unread = con.execute("SELECT id, pad FROM shop.wide UNION ALL SELECT id, pad FROM crm.wide")
    assert con.execute(JOIN).fetchall() == JOINED
    assert unread.fetch_arrow_table().num_rows == 200_000


def test_queries_whose_keys_cross_do_not_wait_for_each_other(offer, shop, crm, join):
    offer({name: {"url": it.url, "max_connections": 1} for name, it in (("shop", shop), ("crm", crm))}, ["shop", "crm"])
    con = join(timeout=300)
    queries = [JOIN, JOIN.replace("shop.t", "crm.t").replace("crm.n", "shop.n")] * 6
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda sql: con.execute(sql).fetchall(), queries)) == [JOINED] * 12


@pytest.mark.parametrize("how", ["cancelled", "timed out"])
def test_stopping_reaches_every_server(two_sites, shop, crm, join, how):
    con = join(timeout=2 if how == "timed out" else None, pushdown="smallest")
    con.explain(sql := "SELECT * FROM shop.slow, crm.slow")

    def cancel():
        eventually(lambda: shop.is_sleeping() and crm.is_sleeping())
        con.cancel()

    (thread := threading.Thread(target=cancel if how == "cancelled" else None)).start()
    with pytest.raises(plait.OperationalError, match=how):
        con.execute(sql)
    thread.join()
    eventually(lambda: shop.is_idle() and crm.is_idle())
    assert con.execute("SELECT count(*) FROM shop.t").fetchall() == [(10,)]


def test_a_failure_at_one_worker_stops_the_others(two_sites, shop, join):
    with pytest.raises(plait.DataError, match="n1"):
        join(pushdown="smallest").execute("FROM shop.slow, (SELECT max(CAST(label AS INTEGER)) FROM crm.t)")
    eventually(shop.is_idle)


def test_a_client_that_has_gone_leaves_nothing(two_sites, shop, dask):
    with plait.connect(cluster=dask.scheduler.address) as con:
        cursor = con.execute("FROM shop.endless")
        con._runner._cluster._members.client.close()
        assert_nothing_is_left(dask)
        eventually(shop.is_idle)
        with pytest.raises(plait.OperationalError, match="scheduler was lost"):
            cursor.fetch_arrow_table()


def test_large_inputs_are_hashed_and_a_small_side_is_broadcast(offer, make_source, join, dask):
    rows = "CREATE TABLE {} AS SELECT range AS id, md5(CAST(range AS VARCHAR)) AS s FROM range({})"
    tables = {"x": 200_000, "y": 150_000, "z": 100}
    sources = {name: make_source("duckdb", rows.format(name, count)) for name, count in tables.items()}
    offer({name: {"url": url, "forbid": ["key_filter"]} for name, url in sources.items()}, list("xyz"))
    con = join(memory_limit="2MB")
    for other, how in (("y", {"id"}), ("z", {"position"})):
        sql = f"SELECT count(*) FROM x.x JOIN {other}.{other} o ON x.id = o.id WHERE x.s <= o.s"
        cursor = con.execute(sql)
        assert cursor.fetchall() == [(tables[other],)]
        *_, step = (step for step in con.explain(sql).to_dict()["steps"] if step["partitioned"])
        assert {column for each in step["partitioned"].values() for column in each} == how
        assert sorted(each.worker for each in cursor.report.steps if each.name == step["name"]) == ["0", "1", "2"]
    assert not any(step["partitioned"] for step in join().explain(sql).to_dict()["steps"])


def test_rows_that_lie_on_the_client_stay_there(two_sites, join):
    con = join(memory_limit="1MB")
    con.register("own", pa.table({"id": range(100_000)}))
    cursor = con.execute("SELECT count(*) FROM own x JOIN own y ON x.id = y.id + 1 JOIN shop.t ON x.id % 10 < t.id")
    assert cursor.fetchall() == [(549_990,)]
    assert {step.source for step in cursor.report.steps if step.worker} == {"shop"}


def test_a_worker_spills_beyond_its_own_limit(offer, make_source, join, dask):
    rows = "CREATE VIEW big AS SELECT range AS id, repeat(md5(CAST(range AS VARCHAR)), 32) AS pad FROM range(200000)"
    offer({"s": make_source("duckdb", rows)}, ["s"], memory_limit="100MB")
    sql = "SELECT id, pad FROM s.big JOIN range(200000) ON id = range"
    with join(memory_limit="10GB", pushdown="copy").execute(sql) as paused:
        assert paused.fetchone()
        assert any("/" in each for each in leftovers(dask))
    with pytest.raises(plait.OperationalError, match="more disk than its spill_limit"):
        join(pushdown="copy", spill_limit="1MB").execute(sql)


@pytest.mark.parametrize(
    ("cluster", "kind", "message"),
    [(5, plait.ProgrammingError, "scheduler's address"), ("nothing://here", plait.OperationalError, "Cannot reach")],
)
def test_a_wrong_cluster(cluster, kind, message):
    with pytest.raises(kind, match=message):
        plait.connect(cluster=cluster)


def test_a_scheduler_that_is_not_there():
    with pytest.raises(plait.OperationalError, match="Cannot reach the Dask scheduler"):
        plait.connect(cluster=f"tcp://127.0.0.1:{free_port()}", timeout=0.3)


def test_a_worker_names_the_source_that_its_file_lacks(dask, shop, tmp_path):
    with pytest.raises(plait.ProgrammingError, match=r'no source "shp"\. Did you mean "shop"'):
        dask.register_plugin(Plugin(write(tmp_path, {"shop": shop.url}), "shp", insecure=True))


def test_a_long_statement_is_abridged_for_the_report(offer, shop, crm, join):
    offer({"shop": shop.url, "crm": crm.url}, ["shop", "crm"])
    wanted = ", ".join(str(n * n) for n in range(1, 2000))
    cursor = join().execute(f"SELECT count(*) FROM shop.n WHERE id IN ({wanted})")
    assert cursor.fetchall() == [(100,)]
    (sent_there,) = asked(cursor)["shop"]
    assert (len(sent_there) < 4100, "more characters" in sent_there) == (True, True)


def test_a_scan_of_many_files_is_split_on_their_worker(offer, join, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for number in range(5):
        (folder / f"{number}.csv").write_text(f"n\n{number}\n")
    offer({"files": str(tmp_path)}, ["", "files"])
    cursor = join(max_files_per_subquery=2).execute("SELECT sum(n) FROM files.parts")
    assert (cursor.fetchall(), len(asked(cursor)["files"]), places(cursor)) == ([(10,)], 3, {"files": ["1"]})


def test_a_worker_reaches_a_database_that_it_does_not_list(offer, join, crm, mariadb):
    other = mariadb.create_database()
    mariadb.execute(other, "CREATE TABLE far AS SELECT 5 AS n")
    offer({"crm": crm.url, "few": {"url": crm.url, "schemas": [crm.url.rpartition("/")[2]]}}, ["crm", "few"])
    con = join()
    assert con.execute(f"FROM crm.{other.upper()}.far").fetchall() == [(5,)]
    assert other not in str(con.execute("SHOW TABLES").fetchall())
    with pytest.raises(plait.ProgrammingError, match="do not include"):
        con.execute(f"FROM few.{other}.far")
