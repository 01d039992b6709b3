"""Reaching a server: logins, TLS, and servers that are not there."""

import secrets
import shutil
from urllib.parse import quote

import pytest

import plait
from testbed import certificates, servers
from testbed.relay import Relay
from tests.sources.reading import wait_until

pytestmark = pytest.mark.parametrize("kind", servers.KINDS)


@pytest.fixture
def server(request, kind):
    return request.getfixturevalue(kind)


@pytest.fixture
def url(make_source, kind):
    return make_source(kind, "CREATE TABLE t AS SELECT 1 AS n")


@pytest.fixture
def modern_tls(server):
    if server.kind == "mysql" and server.release < (5, 7, 28):
        pytest.skip("This server has no TLS newer than 1.1, which Plait refuses.")


def refusal(connect, url, error=plait.OperationalError, **keys):
    with pytest.raises(error) as caught:
        connect(url, **keys).execute("FROM s.t")
    message = str(caught.value)
    assert (caught.value.source, message.count("\n")) == ("s", 0)
    return message


def test_a_wrong_password_is_named_but_not_shown(connect, server, url):
    message = refusal(connect, url.replace(server.password, "hunter2"))
    assert "password" in message
    assert "hunter2" not in message


def test_a_password_may_hold_anything(connect, server, url, kind):
    user, password = f"u{secrets.token_hex(4)}", "p@:/?#% é€"
    if kind == "postgresql":
        statements = f"CREATE USER {user} PASSWORD '{password}'", f"GRANT SELECT ON t TO {user}"
    else:
        statements = f"CREATE USER {user} IDENTIFIED BY '{password}'", f"GRANT SELECT ON t TO {user}"
    server.execute(url.rpartition("/")[2], *statements)
    login = f"{server.user}:{server.password}"
    assert connect(url.replace(login, user), password=password).execute("FROM s.t").fetchall() == [(1,)]
    assert connect(url.replace(login, f"{user}:{quote(password, '')}")).execute("FROM s.t").fetchall() == [(1,)]


def test_a_reader_of_some_columns_can_read_those(connect, make_source, server, kind):
    user, granted = f"u{secrets.token_hex(4)}", "PASSWORD" if kind == "postgresql" else "IDENTIFIED BY"
    url = make_source(
        kind,
        "CREATE TABLE t AS SELECT 1 AS n, 2 AS hidden",
        f"CREATE USER {user} {granted} '{server.password}'",
        f"GRANT SELECT (n) ON t TO {user}",
    )
    connection = connect(url.replace(server.user, user))
    assert [connection.execute("SELECT n FROM s.t").fetchall() for _ in range(3)] == [[(1,)]] * 3


def test_an_unknown_database_or_option_is_named(connect, url, kind):
    assert url.rpartition("/")[2] + "x" in refusal(connect, url + "x")
    wrong, right = ("sslmod", "sslmode") if kind == "postgresql" else ("ssl-mod", "ssl-mode")
    assert f'Did you mean "{right}"' in refusal(connect, f"{url}?{wrong}=x", plait.ProgrammingError)


def test_a_dead_server_is_named(connect, server, url):
    with Relay(server.port) as relay:
        connection = connect(relay.url(url))
        assert connection.execute("FROM s.t").fetchall() == [(1,)]
    with pytest.raises(plait.OperationalError, match=rf'source "s" at 127.0.0.1:{relay.port}: Connection refused\.$'):
        connection.execute("FROM s.t")


def test_a_silent_server_times_out(connect, server, url):
    with Relay(server.port) as relay:
        relay.stall()
        assert "time" in refusal(connect, relay.url(url), connect_timeout=0.2)


def test_a_session_names_itself_and_says_goodbye(connect, server, url, kind):
    database = url.rpartition("/")[2]
    sessions = (
        f"SELECT application_name FROM pg_stat_activity WHERE datname = '{database}'"
        if kind == "postgresql"
        else f"SELECT user FROM information_schema.processlist WHERE db = '{database}'"
    )
    with connect(url) as connection:
        connection.execute("FROM s.t").fetchall()
        assert server.execute(None, sessions) == [("plait" if kind == "postgresql" else server.user,)]
    wait_until(lambda: not server.execute(None, sessions))


def with_tls(url, kind, mode, authority=None):
    modes = {"disable": "DISABLED", "require": "REQUIRED", "verify-ca": "VERIFY_CA", "verify-full": "VERIFY_IDENTITY"}
    options = ("sslmode", mode, "sslrootcert") if kind == "postgresql" else ("ssl-mode", modes[mode], "ssl-ca")
    return f"{url}?{options[0]}={options[1]}" + (f"&{options[2]}={authority}" if authority else "")


@pytest.mark.usefixtures("modern_tls")
def test_tls_is_used_as_the_url_says(connect, make_source, server, kind, tmp_path):
    status = "performance_schema" if kind == "mysql" else "information_schema"
    encrypted = (
        "SELECT count(*) AS n FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl"
        if kind == "postgresql"
        else f"SELECT sum(variable_value > '') AS n FROM {status}.session_status WHERE variable_name = 'Ssl_cipher'"
    )
    url = make_source(kind, f"CREATE VIEW encrypted AS {encrypted}")
    expected = {
        url: 1,
        with_tls(url, kind, "disable"): 0,
        with_tls(url, kind, "require"): 1,
        with_tls(url, kind, "verify-ca", server.ca_file): 1,
        with_tls(url, kind, "verify-full", server.ca_file): 1,
    }
    assert [connect(each).execute("FROM encrypted").fetchone()[0] for each in expected] == list(expected.values())

    shutil.copy(server.ca_file, tmp_path / "beside.pem")
    (tmp_path / "f.toml").write_text(f'[sources.s]\nurl = "{with_tls(url, kind, "verify-full", "beside.pem")}"')
    with plait.connect(tmp_path / "f.toml") as connection:
        assert connection.execute("FROM encrypted").fetchall() == [(1,)]


@pytest.mark.usefixtures("modern_tls")
def test_a_certificate_from_another_authority_is_refused(connect, url, kind, tmp_path):
    assert "certificate" in refusal(connect, with_tls(url, kind, "verify-ca", certificates.issue(tmp_path).authority))
    assert "none.pem" in refusal(connect, with_tls(url, kind, "verify-ca", tmp_path / "none.pem"), plait.DatabaseError)


@pytest.mark.usefixtures("modern_tls")
def test_a_certificate_for_another_name_is_refused(connect, server, url, kind):
    # This spells 127.0.0.1 in a way that the certificate does not.
    renamed = url.replace("127.0.0.1", "2130706433" if kind != "postgresql" else "other")
    address = "&hostaddr=127.0.0.1" if kind == "postgresql" else ""
    assert connect(with_tls(renamed, kind, "verify-ca", server.ca_file) + address).execute("FROM t").fetchall() == [
        (1,)
    ]
    assert "certificate" in refusal(connect, with_tls(renamed, kind, "verify-full", server.ca_file) + address)
