import secrets
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from testbed import certificates, servers

ADVICE = r"ssl-mode=VERIFY_IDENTITY&ssl-ca=ca\.pem for a private authority.*ssl-mode=DISABLED for no TLS"


@pytest.mark.usefixtures("mariadb")
def test_a_server_without_tls_serves_only_those_who_do_not_require_it(connect, remote):
    with servers.start("mariadb", tls=False) as server:
        database = server.create_database()
        server.execute(database, "CREATE TABLE t AS SELECT 1 AS n")
        assert connect(server.url(database)).execute("FROM s.t").fetchall() == [(1,)]
        with pytest.raises(plait.OperationalError, match="does not offer TLS"):
            connect(server.url(database) + "?ssl-mode=REQUIRED").execute("FROM s.t")
        with pytest.raises(plait.OperationalError, match=f"does not offer TLS.*{ADVICE}"):
            connect(remote(server.url(database))).execute("FROM s.t")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("/d?ssl-mode=REQUIRD", 'Did you mean "REQUIRED"'),
        ("/d?ssl_cx=ca.pem", 'Did you mean "ssl_ca"'),
        (f"/d?ssl-key={__file__}", "ssl-key without ssl-cert"),
        (f"/d?ssl-ca={__file__}", "cannot be read as unencrypted PEM"),
        ("/d?ssl-mode=REQUIRED&ssl-ca=", "ssl-ca without a file"),
        ("/d?get-server-public-key=perhaps", "true or false"),
        (",127.0.0.1/d", "several hosts"),
    ],
)
def test_a_mistake_in_the_url_is_explained(mariadb, open_session, rest, message):
    with pytest.raises(plait.ProgrammingError, match=message):
        open_session(f"mysql://u@127.0.0.1:{mariadb.port}{rest}")


def test_another_kind_of_server_is_named(postgresql, open_session):
    with pytest.raises(plait.OperationalError, match='Cannot connect to source "s"'):
        open_session(f"mysql://u@127.0.0.1:{postgresql.port}/d", connect_timeout=0.2)


@pytest.fixture
def remote(monkeypatch):
    """`remote(url)` names the server db.test, which resolves to loopback."""
    resolve = socket.getaddrinfo

    def getaddrinfo(host, *rest, **keys):
        return resolve("127.0.0.1" if host == "db.test" else host, *rest, **keys)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return lambda url: url.replace("127.0.0.1", "db.test")


def test_a_remote_server_must_prove_its_name(mariadb, open_session, remote, monkeypatch):
    url = remote(mariadb.url(""))
    with pytest.raises(plait.OperationalError, match=f"certificate is not trusted.*{ADVICE}"):
        open_session(url)
    for choice in (f"ssl-ca={mariadb.ca_file}", "ssl-mode=REQUIRED", "ssl-mode=PREFERRED", "ssl-mode=DISABLED"):
        open_session(f"{url}?{choice}").ping()

    monkeypatch.setenv("SSL_CERT_FILE", str(mariadb.ca_file))
    with pytest.raises(plait.OperationalError, match=f"Hostname mismatch.*{ADVICE}"):
        open_session(url)
    # The certificate is for localhost, which is now taken for another machine.
    monkeypatch.setattr("plait.sources.tls.is_local", lambda host: False)
    open_session(url.replace("db.test", "127.0.0.1")).ping()


@pytest.mark.parametrize("mode", ["REQUIRED", "PREFERRED"])
def test_an_authority_that_is_named_is_checked(mariadb, open_session, tmp_path, mode):
    url = f"{mariadb.url('')}?ssl-mode={mode}&ssl-ca="
    open_session(f"{url}{mariadb.ca_file}").ping()
    with pytest.raises(plait.OperationalError, match="certificate is not trusted"):
        open_session(f"{url}{certificates.issue(tmp_path).authority}")


def test_a_public_key_is_fetched_only_on_request(mysql, open_session, tmp_path):
    if mysql.release < (8,):
        pytest.skip("This server's logins use no public key.")

    def url():
        """A new user's, since the server asks for the key only at the first login."""
        user = f"u{secrets.token_hex(4)}"
        mysql.execute(None, f"CREATE USER {user} IDENTIFIED BY '{mysql.password}'")
        return mysql.url("").replace(mysql.user, user) + "?ssl-mode=DISABLED"

    with pytest.raises(plait.OperationalError, match=r"needs the server's public key.*get-server-public-key=true"):
        open_session(url())
    open_session(f"{url()}&get-server-public-key=true").ping()
    [(_, key)] = mysql.execute(None, "SHOW STATUS LIKE 'Caching_sha2_password_rsa_public_key'")
    (tmp_path / "key.pem").write_text(key)
    open_session(f"{url()}&server-public-key-path=key.pem").ping()


def test_a_local_socket(mariadb, open_session, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    with socket.socket(socket.AF_UNIX) as listener, socket.create_connection(("127.0.0.1", mariadb.port)) as server:
        listener.bind(str(path))
        listener.listen()

        def relay():
            with listener.accept()[0] as client:
                ends = {client: server, server: client}
                while data := (ready := select.select(ends, [], [], 30)[0][0]).recv(1 << 16):
                    ends[ready].sendall(data)

        with ThreadPoolExecutor() as threads:
            relaying = threads.submit(relay)
            session = open_session(f"{mariadb.url('')}?unix-socket={path}")
            assert (session.list_schemas(["nothing"]), session.is_usable()) == ((), True)
            session.close()
            relaying.result()
