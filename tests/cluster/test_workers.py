"""Workers in processes of their own, as `plait worker` starts them."""

import contextlib
import random
import signal
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import duckdb
import pytest
from dask.utils import key_split
from distributed import Security, get_task_stream

import plait
from plait.cli import main
from plait.cluster.members import Members
from testbed import certificates, cluster, namespaces, servers
from testbed.cluster import SchedulerProcess, WorkerProcess
from testbed.toml_files import toml
from tests.cluster.workers import assert_nothing_is_left, event_loops, places, sent
from tests.execution.watching import Database, eventually

SURVEY = """
SELECT regionType, avg(age) as avgAge
FROM
  ((SELECT age, gender, postcode FROM MySurvey_People) UNION ALL
   (SELECT age, gender, postcode FROM JoesSurvey_People)) as u
  JOIN PostcodeStats_PostcodeRegionType r ON u.postcode = r.postcode
WHERE gender = 'M'
GROUP BY regionType
"""
POSTCODES, PEOPLE = 40, 20_000


def federation(folder, name, **sources):
    (file := folder / f"{name}.toml").write_text(f"sources = {toml(sources)}")
    return file


def survey_tables(source, table):
    chance = random.Random(source)
    if source == "PostcodeStats":
        columns, rows = "postcode text, regionType text", [(f"P{n}", chance.choice("ABC")) for n in range(POSTCODES)]
    else:
        columns = "age integer, gender text, postcode text"
        rows = [(chance.randrange(99), chance.choice("MFm"), f"P{chance.randrange(POSTCODES)}") for _ in range(PEOPLE)]
    return f"CREATE TABLE {table} ({columns})", f"INSERT INTO {table} VALUES {', '.join(map(str, rows))}"


@pytest.fixture
def started(tmp_path):
    """`started(client, name, *arguments)` gives a worker that is starting."""
    with contextlib.ExitStack() as stack:
        yield lambda client, name, *arguments: stack.enter_context(
            WorkerProcess(client.scheduler.address, name, tmp_path, arguments)
        )


@pytest.fixture
def scheduler():
    with cluster.start() as client:
        yield client


def test_the_survey_over_three_sites(scheduler, started, tmp_path, postgresql):
    """Where namespaces can be made, a site's database listens in its own, and only Dask's ports are lent to others."""
    tables = {"MySurvey": "People", "JoesSurvey": "People", "PostcodeStats": "PostcodeRegionType"}
    outside, ports = namespaces.Namespace(), {name: servers.free_port() for name in tables}
    with contextlib.ExitStack() as stack, duckdb.connect() as reference:
        sites = {name: stack.enter_context(namespaces.private()) for name in tables}
        for name, site in sites.items():
            if site is not None:
                stack.enter_context(outside.lend(int(scheduler.scheduler.address.rpartition(":")[2]), site))
                for other in (outside, *(each for each in sites.values() if each is not site)):
                    stack.enter_context(site.lend(ports[name], other))
        workers = []
        for name, site in sites.items():
            reference.execute("; ".join(survey_tables(name, f"{name}_{tables[name]}")))
            with (site or outside).entered():
                server = stack.enter_context(servers.start("postgresql", tls=False)) if site else postgresql
                server.execute(database := server.create_database(), *survey_tables(name, tables[name]), "ANALYZE")
                file = federation(tmp_path, name, **{name: server.url(database)})
                workers.append(started(scheduler, f"at {name}", "-f", file, "--near", name, "--port", str(ports[name])))
            if site is not None:
                with pytest.raises(ConnectionRefusedError):
                    socket.create_connection(("127.0.0.1", server.port))
        for worker in workers:
            worker.await_joining(scheduler)
        with plait.connect(cluster=scheduler.scheduler.address) as con, get_task_stream(scheduler) as stream:
            cursor = con.execute(SURVEY)
            assert sorted(cursor.fetchall()) == sorted(reference.execute(SURVEY).fetchall())
        shown = {
            (key_split(task["key"]), scheduler.cluster.scheduler.workers[task["worker"]].name) for task in stream.data
        }
        assert shown >= {(f"plait fetch {name}", f"at {name}") for name in tables}
        assert {label for label, _ in shown} >= {"plait compute", "plait send", "plait receive", "plait answer"}
        assert places(cursor) == {name: [f"at {name}"] for name in tables}
        assert max(step.rows for step in cursor.report.steps) <= POSTCODES
        assert all("GROUP BY" in step.query for step in cursor.report.steps if "Survey" in (step.source or ""))
        assert 0 < max(sent(scheduler).values()) < 5000
        assert_nothing_is_left(scheduler)
        workers[0].process.send_signal(signal.SIGTERM)
        assert (workers[0].process.wait(30), [*workers[0].folder.rglob("plait-*")]) == (0, [])
        said = workers[0].log.read_text()
        assert f'Worker "at MySurvey" listens at tcp://127.0.0.1:{ports["MySurvey"]} and offers MySurvey.' in said
        assert "INFO" not in said


def test_workers_that_die(scheduler, started, tmp_path, postgresql):
    """The view reads `t`, and then waits for a lock that the test holds. Meanwhile the table changes."""
    shop = Database(postgresql)
    held = "SELECT id FROM t UNION ALL SELECT 0 FROM pg_advisory_xact_lock_shared(7)"
    shop.execute(f"CREATE VIEW held AS {held}")
    file = federation(tmp_path, "shop", shop=shop.url)
    workers = {name: started(scheduler, name, "-f", file) for name in ("a", "b", "c", "d")}
    for worker in workers.values():
        worker.await_joining(scheduler)

    def is_waiting():
        return bool(shop.execute("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))

    def busy():
        found = scheduler.run(lambda dask_worker: dask_worker.name if dask_worker.plugins["plait"].site.tasks else None)
        (name,) = filter(None, found.values())
        return workers.pop(name)

    def interrupted(number, shift):
        with shop.server.connect(shop.name) as holder, ThreadPoolExecutor(1) as thread:
            holder.execute("SELECT pg_advisory_lock(7)")
            answer = thread.submit(lambda: con.execute("SELECT id FROM shop.held").fetchall())
            eventually(is_waiting)
            shop.execute(f"UPDATE t SET id = id + {shift}")
            busy().process.send_signal(number)
            holder.execute("SELECT pg_advisory_unlock(7)")
            return sorted(id_ for (id_,) in answer.result(60))

    with plait.connect(cluster=scheduler) as con:
        assert interrupted(signal.SIGKILL, 100) == [0, *range(101, 111)]
        # Rows that have been read cannot be taken back, so this is an error.
        cursor = con.execute("FROM shop.endless")
        assert len(cursor.fetchmany(10)) == 10
        (dying := busy()).process.kill()
        with pytest.raises(plait.OperationalError, match=f'Worker "{dying.name}" was lost'):
            cursor.fetch_arrow_table()
        with mock.patch.object(Members, "silence", 2):
            assert interrupted(signal.SIGSTOP, 100) == [0, *range(201, 211)]
        (last,) = workers.values()
        last.process.kill()
        with pytest.raises(plait.OperationalError, match='"shop" cannot be reached: no worker is near it') as caught:
            con.execute("FROM shop.t")
        assert caught.value.source == "shop"
        (left,) = last.folder.glob("plait-*/")
        started(scheduler, last.name, "-f", file).await_joining(scheduler)
        assert (places(con.execute("FROM shop.t")), left.exists()) == ({"shop": [last.name]}, False)


def test_a_scheduler_that_is_killed_during_a_query(started, tmp_path, postgresql):
    shop, loops = Database(postgresql), event_loops()
    with SchedulerProcess(servers.free_port(), tmp_path) as scheduler:
        with scheduler.client() as client:
            (worker := started(client, "w", "-f", federation(tmp_path, "shop", shop=shop.url))).await_joining(client)
        with plait.connect(cluster=scheduler.address, timeout=60) as con, ThreadPoolExecutor(1) as thread:
            answer = thread.submit(con.execute, "FROM shop.slow")
            eventually(shop.is_sleeping)
            scheduler.process.kill()
            with pytest.raises(plait.OperationalError, match="Dask scheduler was lost"):
                answer.result()
    assert (worker.process.wait(30), [*worker.folder.glob("plait-*")]) == (1, [])
    assert "has gone, or has dismissed this worker" in worker.log.read_text()
    eventually(lambda: not shop.sessions() and event_loops() <= loops)


def test_a_client_without_a_certificate_is_refused(started, tmp_path, make_source):
    files = certificates.issue(tmp_path)
    own = {f"tls_{role}_{part}": str(path) for role in ("client", "scheduler") for part, path in _pair(files)}
    security = Security(tls_ca_file=str(files.authority), require_encryption=True, **own)
    file = federation(tmp_path, "tls", s=make_source("sqlite", "CREATE TABLE t AS SELECT 'secret' AS v"))
    with cluster.start(protocol="tls", security=security) as trusted:
        flags = [
            "--tls-ca-file",
            files.authority,
            *(it for part, path in _pair(files) for it in (f"--tls-{part}", path)),
        ]
        address = started(trusted, "w", "-f", file, *flags).await_joining(trusted)
        with plait.connect(cluster=trusted) as con:
            assert con.execute("FROM s.t").fetchall() == [("secret",)]
        for scheme in ("tls", "tcp"):
            with pytest.raises(plait.OperationalError, match="Cannot reach the Dask scheduler"):
                plait.connect(cluster=trusted.scheduler.address.replace("tls", scheme), timeout=0.5)
        # This one trusts the cluster, and still has nothing to show.
        anonymous = ssl.create_default_context(cafile=files.authority)
        for listening in (address, trusted.scheduler.address):
            plain = socket.create_connection(("127.0.0.1", int(listening.rpartition(":")[2])), 10)
            with (
                pytest.raises(ssl.SSLError, match=r"(?i)certificate|EOF"),
                anonymous.wrap_socket(plain, server_hostname="localhost", suppress_ragged_eofs=False) as link,
            ):
                link.recv(1)


def _pair(files):
    return [("cert", files.certificate), ("key", files.key)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tcp://127.0.0.1:1", "--host", "0.0.0.0"], "Give --insecure only if"),
        (["tcp://127.0.0.1:1"], "even on loopback"),
        (["tls://127.0.0.1:1"], "TLS needs"),
        (["tls://127.0.0.1:1", "--tls-cert", "absent.pem"], "no file absent.pem"),
        (["tcp://127.0.0.1:1", "--insecure", "--near", "shop"], "needs a federation file"),
        (["no address"], "of the form tcp://HOST:PORT"),
    ],
)
def test_a_mistake_is_refused_before_anything_listens(capsys, monkeypatch, tmp_path, arguments, message):
    monkeypatch.chdir(tmp_path)
    with mock.patch("plait.cluster.worker_process.Worker", side_effect=AssertionError("It would have listened.")):
        assert main(["worker", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_insecure_allows_another_address(capsys):
    with mock.patch("plait.cluster.worker_process.Worker", side_effect=OSError("stopped here")) as worker:
        assert main(["worker", "tcp://127.0.0.1:1", "--host", "0.0.0.0", "--insecure"]) == 1
    assert ("stopped here" in capsys.readouterr().err, worker.call_args.kwargs["host"]) == (True, "0.0.0.0")


@pytest.mark.parametrize("arguments", [["worker", "tcp://127.0.0.1:1"], ["tables", "--cluster", "tcp://127.0.0.1:1"]])
def test_without_dask_the_extra_is_named(capsys, arguments):
    class WithoutDask:
        def find_spec(self, name, *_):
            if name in ("dask", "distributed"):
                raise ModuleNotFoundError(name=name)

    with mock.patch.dict(sys.modules), mock.patch.object(sys, "meta_path", [WithoutDask(), *sys.meta_path]):
        for name in [name for name in sys.modules if name.startswith(("dask", "distributed", "plait.cluster."))]:
            del sys.modules[name]
        assert main(arguments) == 1
    assert "pip install '.[cluster]'" in capsys.readouterr().err
