import pytest

import plait
from plait.sources.config import SourceConfig


@pytest.mark.parametrize(
    ("written", "url", "password"),
    [
        ("postgresql://h/d?user=u&password=p%26&ssl=true&fetchSize=9", "postgresql://u@h/d?sslmode=verify-full", "p&"),
        ("redshift://h:5439/d?user=${USER}", "postgresql://${USER}@h:5439/d", None),
        ("mysql://h/d?useSSL=false", "mysql://h/d?ssl-mode=DISABLED", None),
        ("sqlite:data/x.db", "sqlite:///data/x.db", None),
        (
            "sqlserver://h:1433;databaseName=d;user=u;password={p;}}};encrypt=true",
            "mssql+pyodbc://u@h:1433/d?driver=ODBC%20Driver%2018%20for%20SQL%20Server&Encrypt=yes",
            "p;}",
        ),
        ("oracle:thin:u/p@//h:1521/svc", "oracle+oracledb://u@h:1521/?service_name=svc", "p"),
        ("oracle:thin:@h:1521:sid", "oracle+oracledb://h:1521/sid", None),
        ("snowflake://a.snowflakecomputing.com/?db=d&warehouse=w", "snowflake://a/d?warehouse=w", None),
    ],
)
def test_a_url_is_translated(written, url, password):
    config = SourceConfig("s", f"jdbc:{written}")
    assert (config.url, config.password) == (url, password)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("db2://h/d", "must begin with jdbc:postgresql.*not jdbc:db2"),
        ("sqlserver://h;trustStore=x.jks", "only Java can read"),
        ("sqlserver://h;authentication=ActiveDirectoryDefault", '"authentication", which Plait cannot translate'),
    ],
)
def test_what_cannot_be_translated_is_named(written, words):
    with pytest.raises(plait.ProgrammingError, match=words) as caught:
        plait.connect(sources={"s": f"jdbc:{written};password=hunter2"})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_a_server_is_reached(make_source, connect, kind):
    address = SourceConfig("s", make_source(kind, "CREATE TABLE t AS SELECT 7 AS n")).address()
    url = f"jdbc:{kind}://{address.place}/{address.database}?user={address.user}&password={address.password}"
    assert connect(url).execute("FROM t").fetchall() == [(7,)]
