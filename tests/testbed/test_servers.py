import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import psycopg
import pymysql
import pytest

from testbed import programs, servers, tpch
from testbed.login import Login
from testbed.servers import Kind, Server

REFUSED = (psycopg.OperationalError, pymysql.OperationalError)


def require(kind: Kind) -> None:
    try:
        programs.find(kind)
    except servers.Unavailable as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module", params=servers.KINDS)
def own_server(request: pytest.FixtureRequest) -> Iterator[Server]:
    """Not the suite's shared server, because these tests kill it."""
    require(request.param)
    with servers.start(request.param) as server:
        yield server


def test_is_the_kind_asked_for(own_server: Server) -> None:
    [(version,)] = own_server.execute(None, "SELECT version()")
    assert ("MariaDB" in version) == (own_server.kind == "mariadb")
    assert ("PostgreSQL" in version) == (own_server.kind == "postgresql")


@pytest.mark.parametrize("wrong", [{"password": "wrong"}, {"password": ""}, {"user": "root", "password": ""}])
def test_needs_the_password(own_server: Server, wrong: dict[str, str]) -> None:
    with pytest.raises(REFUSED):
        Login(**(asdict(own_server) | wrong)).connect()


def test_text_does_not_sort_by_bytes(own_server: Server) -> None:
    rows = own_server.execute(
        own_server.create_database(),
        "CREATE TABLE t (s VARCHAR(9))",
        "INSERT INTO t VALUES ('B'), ('a%s')",
        "SELECT s FROM t ORDER BY s",
    )
    assert rows == [("a%s",), ("B",)]


def test_time_zone_is_not_utc(own_server: Server) -> None:
    epoch = "to_timestamp(0)::timestamp" if own_server.kind == "postgresql" else "from_unixtime(0)"
    assert str(own_server.execute(None, f"SELECT {epoch}")[0][0]) == "1969-12-31 20:30:00"


def test_offers_tls_without_requiring_it(own_server: Server) -> None:
    server = own_server
    if server.kind == "postgresql":
        for mode in ("disable", "verify-full"):
            with psycopg.connect(server.url("postgres"), sslmode=mode, sslrootcert=str(server.ca_file)) as connection:
                assert connection.pgconn.ssl_in_use == (mode != "disable")
        return
    verified = {"ssl_ca": str(server.ca_file), "ssl_verify_cert": True, "ssl_verify_identity": True}
    for tls in ({"ssl_disabled": True}, verified):
        address = {"host": "127.0.0.1", "port": server.port, "user": server.user, "password": server.password}
        with pymysql.connect(**address, **tls) as connection, connection.cursor() as cursor:
            cursor.execute("SHOW STATUS LIKE 'Ssl_cipher'")
            assert bool(cursor.fetchone()[1]) == (tls is verified)


def test_loads_a_tpch_table(own_server: Server) -> None:
    data, database = tpch.generate(0.01), own_server.create_database()
    data.load("customer", own_server, database)
    sql = "SELECT c_custkey, c_address, c_acctbal, c_comment FROM customer ORDER BY c_custkey"
    with tpch.reference(data) as reference:
        assert own_server.execute(database, sql) == reference.sql(sql).fetchall()


def test_data_survives_a_kill(own_server: Server) -> None:
    database = own_server.create_database()
    own_server.execute(database, "CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (1)")
    with own_server.connect(database) as connection:
        own_server.kill()
        with pytest.raises(REFUSED):
            connection.cursor().execute("SELECT 1")
    assert not is_listening(own_server.port)
    own_server.restart()
    assert own_server.execute(database, "SELECT n FROM t") == [(1,)]


def test_a_folder_is_reused() -> None:
    require("postgresql")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        with servers.start("postgresql", folder) as server:
            server.create_database("kept")
        with servers.start("postgresql", folder) as server:
            assert server.execute("kept", "SELECT 1") == [(1,)]


def test_a_server_ends_with_the_process_that_started_it() -> None:
    require("postgresql")
    script = (
        "from testbed.servers import start\n"
        "with start('postgresql') as server: print(server.port, server.ca_file, flush=True); input()"
    )
    with ExitStack() as stack:
        owner = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", script],
                cwd=Path(servers.__file__).parents[1],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        stack.callback(owner.kill)
        port, ca_file = owner.stdout.readline().strip().split(maxsplit=1)
        assert is_listening(int(port))
    deadline = time.monotonic() + 20
    while Path(ca_file).parent.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not Path(ca_file).parent.exists()
    assert not is_listening(int(port))


def test_an_old_postgresql_is_as_awkward_as_a_new_one(postgresql_12: Server) -> None:
    query = "SELECT current_setting('server_version'), 'a' < 'B', to_timestamp(0)::timestamp::text"
    [(version, *answers)] = postgresql_12.execute(None, query)
    assert (version[:3], answers) == ("12.", [True, "1969-12-31 20:30:00"])


def test_the_environment_chooses_versions(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PLAIT_SERVERS", "mysql=5.7, postgresql=1")
    assert [programs.chosen(kind) for kind in ("mysql", "mariadb")] == ["5.7", None]
    with pytest.raises(servers.Unavailable, match=r"testbed\.install postgresql=1`"):
        programs.find("postgresql")
    monkeypatch.setenv("PLAIT_SERVERS", "postgres=12")
    with pytest.raises(ValueError, match="is not KIND=VERSION"):
        programs.find("postgresql")


def test_a_missing_server_says_how_to_get_it(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(programs, "_candidates", lambda kind, version: [])
    programs._find.cache_clear()
    with pytest.raises(servers.Unavailable, match=r"python -m testbed\.install"), servers.start("mysql"):
        pass
