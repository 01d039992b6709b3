"""Passwords, TLS and the addresses on which a server listens."""

import contextlib
import re
import struct

import psycopg
import pytest

import plait
from plait.server import listener
from plait.server.limits import Limits
from testbed import certificates
from tests.server.raw import Client, message, startup

_TLS_REQUEST = message("", (80877103).to_bytes(4))


@pytest.fixture(scope="module")
def federation(tmp_path_factory, make_source):
    with psycopg.connect(make_source("postgresql")) as con:
        verifier = con.pgconn.encrypt_password(b"bo's", b"bo", b"scram-sha-256").decode()
    path = tmp_path_factory.mktemp("users") / "federation.toml"
    path.write_text(f'[users.ana]\npassword = "sécret"\n[users.bo]\npassword = "{verifier}"\n[users.agent]\n', "utf-8")
    return path


@pytest.fixture(scope="module")
def served(serve, federation):
    return serve(federation)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return certificates.issue(tmp_path_factory.mktemp("tls"))


def _refusal(url, **options):
    with pytest.raises(psycopg.OperationalError) as raised:
        psycopg.connect(url, **options)
    return str(raised.value).partition("FATAL:")[2].splitlines()[0].strip()


@pytest.mark.parametrize(("user", "password"), [("ana", "sécret"), ("bo", "bo's")])
def test_a_password_or_its_verifier_lets_a_user_in(served, user, password):
    with psycopg.connect(served.url_for(user, password)) as con:
        assert con.execute("SHOW session_authorization").fetchone() == (user,)
    assert served.password is None
    assert "Connect to" in _refusal(served.url_for(user, password), dbname="other")


@pytest.mark.parametrize("user", ["ana", "bo", "agent", "nobody", "plait"])
def test_a_failed_login_does_not_tell_whether_the_user_exists(served, user):
    def challenge():
        with contextlib.closing(Client.of(served)) as client:
            client.ask(startup(user=user), until="R")
            [(_, body)] = client.ask(message("p", "SCRAM-SHA-256", struct.pack("!i", 11), b"n,,n=,r=abc"), until="R")
            return body.partition(b",")[2]

    assert re.fullmatch(rb"s=.{22}==,i=4096", first := challenge())
    assert challenge() == first
    assert (
        _refusal(served.url_for(user, "wrong"), dbname="other") == f'password authentication failed for user "{user}"'
    )


def test_failed_logins_lock_out_only_their_name(serve, federation):
    served = serve(federation, limits=Limits(failed_logins=2))
    for user in ("ana", "nobody"):
        assert ["Too many" in _refusal(served.url_for(user, "wrong")) for _ in range(3)] == [False, False, True]
    assert "Too many" in _refusal(served.url_for("ana", "sécret"))
    psycopg.connect(served.url_for("bo", "bo's")).close()


@pytest.mark.parametrize(
    ("users", "words"),
    [("[users.a]", "nobody could log in"), ('[users.a]\npassword = "SCRAM-SHA-256$secret"', "begins like a SCRAM")],
)
def test_users_who_cannot_log_in_are_a_mistake(serve, tmp_path, users, words):
    (tmp_path / "federation.toml").write_text(users)
    with pytest.raises(plait.ProgrammingError, match=words) as raised:
        serve(tmp_path / "federation.toml")
    assert "secret" not in str(raised.value)


def test_with_a_certificate_every_login_needs_tls(serve, files):
    served = serve(tls=(files.certificate, files.key))
    for binding in ("require", "disable"):
        options = {"sslmode": "verify-full", "sslrootcert": files.authority, "channel_binding": binding}
        with psycopg.connect(served.url, **options) as con:
            assert len(con.execute("SELECT * FROM range(50000)").fetchall()) == 50_000
    assert "needs TLS" in _refusal(served.url, sslmode="disable")
    with contextlib.closing(Client.of(served)) as client:
        assert client.ask(_TLS_REQUEST + startup(user="plait")) == [("E", "08P01")]


def test_a_key_that_does_not_fit_is_named(serve, files):
    with pytest.raises(plait.ProgrammingError, match="belong together"):
        serve(tls=(files.authority, files.key))


def test_another_address_needs_tls(monkeypatch):
    monkeypatch.setattr(listener.socket, "create_server", lambda *_, **__: pytest.fail("It has begun to listen."))
    with plait.Engine() as engine, pytest.raises(plait.ProgrammingError, match="needs TLS"):
        listener.Server(engine, "0.0.0.0", 0)


def test_a_newer_client_is_told_the_version(served):
    with contextlib.closing(Client.of(served)) as client:
        answers = client.ask(startup(3 << 16 | 2, user="ana", **{"_pq_.x": "1"}), until="R")
    assert answers[0] == ("v", struct.pack("!ii", 3 << 16, 1) + b"_pq_.x\0")
