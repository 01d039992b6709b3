"""Which tier a source gets, and what `plait check` says of it."""

import contextlib
import socket
import socketserver
import threading
from dataclasses import replace

import pytest

from plait.cli import main
from plait.sources.generic import session
from plait.sources.generic.dialect import GenericDialect
from plait.sources.generic.facts import named_in
from tests.sources.generic.test_pushdown import shop


@contextlib.contextmanager
def renaming(port, old, new):
    """A relay to a real server, which changes a word in what that server says at the login."""

    def forward(source, target, change):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(change(data))
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=forward, args=(self.request, server, bytes), daemon=True).start()
                forward(server, self.request, lambda data: data.replace(old, new))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        yield relay.server_address[1]
        relay.shutdown()


@pytest.mark.parametrize(
    ("kind", "old", "new", "option", "tier"),
    [
        ("postgresql", b"is_superuser", b"crdb_version", "sslmode=disable", "through PostgreSQL's protocol"),
        ("mariadb", b"-MariaDB", b"-TiDB-v8", "ssl-mode=DISABLED", "generic SQL (TiDB through MySQL's protocol)"),
    ],
)
def test_a_server_that_only_speaks_the_protocol(request, make_source, capsys, kind, old, new, option, tier):
    url, port = make_source(kind, "CREATE TABLE t AS SELECT 7 AS n"), request.getfixturevalue(kind).port
    with renaming(port, old, new) as other:
        source = f"s={url.replace(f':{port}/', f':{other}/')}?{option}"
        assert main(["check", "--data", "-s", source]) == 0
    assert tier in capsys.readouterr().out


@pytest.mark.parametrize(
    ("version", "name"),
    [
        ("CockroachDB CCL v24.1.0 (x86_64-pc-linux-gnu)", "CockroachDB"),
        ("PostgreSQL 8.0.2 on i686-pc-linux-gnu, Redshift 1.0.77467", "Redshift"),
        ("8.0.11-TiDB-v8.5.0", "TiDB"),
        ("8.0.30-Vitess", "Vitess"),
        ("15.18 (Debian 15.18-0+deb12u1)", None),
        ("5.5.5-10.11.14-MariaDB-0+deb12u2", None),
    ],
)
def test_versions(version, name):
    assert named_in(version) == name


def test_check_compares_pushed_queries_with_whole_tables(shared_generic, capsys, monkeypatch):
    url = shared_generic("firebird", shop)
    assert main(["check", "-s", f"s={url}"]) == 0
    assert capsys.readouterr().out == "s: ok, 3 tables, generic SQL (Firebird through SQLAlchemy)\n"
    # With a wrong fact, texts are grouped under a collation that ignores case.
    for key, it in [each for each in session._dialects.items() if each[0][0] == url]:
        facts, traits = replace(it.facts, bytewise="{}"), replace(it.traits, is_bytewise=True)
        monkeypatch.setitem(session._dialects, key, GenericDialect(facts, it.spelling, traits, "SQLAlchemy"))
    assert main(["check", "--data", "-s", f"s={url}"]) == 1
    assert 'another answer than with pushdown = "copy": SELECT "name", count(*)' in "".join(capsys.readouterr())
