import pytest

import plait
from testbed import servers


@pytest.mark.usefixtures("mariadb")
def test_a_server_without_tls_serves_only_those_who_do_not_require_it(connect):
    with servers.start("mariadb", tls=False) as server:
        database = server.create_database()
        server.execute(database, "CREATE TABLE t AS SELECT 1 AS n")
        assert connect(server.url(database)).execute("FROM s.t").fetchall() == [(1,)]
        with pytest.raises(plait.OperationalError, match="does not offer TLS"):
            connect(server.url(database) + "?ssl-mode=REQUIRED").execute("FROM s.t")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("/d?ssl-mode=REQUIRD", 'Did you mean "REQUIRED"'),
        ("/d?ssl_cx=ca.pem", 'Did you mean "ssl_ca"'),
        (f"/d?ssl-key={__file__}", "ssl-key without ssl-cert"),
        (f"/d?ssl-ca={__file__}", "cannot be read as unencrypted PEM"),
        (",127.0.0.1/d", "several hosts"),
    ],
)
def test_a_mistake_in_the_url_is_explained(mariadb, open_session, rest, message):
    with pytest.raises(plait.ProgrammingError, match=message):
        open_session(f"mysql://u@127.0.0.1:{mariadb.port}{rest}")


def test_another_kind_of_server_is_named(postgresql, open_session):
    with pytest.raises(plait.OperationalError, match='Cannot connect to source "s"'):
        open_session(f"mysql://u@127.0.0.1:{postgresql.port}/d", connect_timeout=0.2)
