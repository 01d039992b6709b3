"""Iceberg catalogs. The REST server is a small one that answers from metadata files."""

import json
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

import plait
from tests.sources.files.lakes.writing import IcebergFolder

ROWS = pa.table({"n": [1]})


@pytest.fixture
def rest(serve):
    """`rest(tables)` serves the namespace `db`. Each table is its metadata file, and its settings for S3."""

    def rest(tables, **overrides):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
                if form["client_secret"] == ["open sesame"]:
                    self.answer(200, {"access_token": "t0ken", "token_type": "bearer"})
                else:
                    self.answer(401, {"error": "invalid_client", "error_description": form["client_secret"][0]})

            def do_GET(self):
                url = urlsplit(self.path)
                if (given := self.headers["Authorization"]) != "Bearer t0ken":
                    return self.answer(401, {"error": {"message": f"Not {given}", "type": "Denied", "code": 401}})
                match url.path.removeprefix("/api/v1/").split("/"):
                    case ["config"]:
                        prefix = parse_qs(url.query)["warehouse"][0]
                        reply = {"defaults": {}, "overrides": {"prefix": prefix, **overrides}}
                    case ["w", "namespaces"]:
                        reply = {"namespaces": [] if "parent" in url.query else [["db"]]}
                    case ["w", "namespaces", "db", "tables"]:
                        reply = {"identifiers": [{"namespace": ["db"], "name": name} for name in tables]}
                    case ["w", "namespaces", "db", "tables", name]:
                        file, config = tables[name]
                        reply = {"metadata-location": str(file), "metadata": json.loads(file.read_text()), **config}
                return self.answer(200, reply)

            def answer(self, status, reply):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        return f"iceberg+{serve(Handler)}/api?warehouse=w"

    return rest


def in_bucket(s3, name, **properties):
    """The metadata file of a table with one row."""
    table = IcebergFolder(
        s3.folder / name / "t", Schema(NestedField(1, "n", LongType())), f"s3://{name}/t", **properties
    )
    return s3.folder / table.commit(table.data({"n": [7]})).removeprefix("s3://")


def test_namespaces_are_schemas(catalog, tmp_path, connect):
    table = catalog.create_table("db.t", ROWS.schema)
    connection = connect(f"iceberg+sqlite:///{tmp_path}/catalog.db")
    assert connection.execute("FROM t").fetchall() == []
    table.append(ROWS)
    catalog.create_namespace("db.inner")
    catalog.create_table("db.inner.u", ROWS.schema).append(ROWS)
    assert connection.execute('FROM s.db.t, s."db.inner".u').fetchall() == [(1, 1)]
    catalog.drop_table("db.t")
    with pytest.raises(plait.ProgrammingError, match=r"\bt\b"):
        connection.execute("FROM s.db.t")
    catalog.create_table("db.t", pa.schema({"other": pa.string()}))
    assert connection.execute("SELECT other FROM s.db.t").fetchall() == []


def test_a_database_may_hold_several_catalogs(make_source, tmp_path, connect):
    url = make_source("postgresql")
    for number, name in enumerate(("one", "two")):
        uri = url.replace("postgresql:", "postgresql+psycopg:")
        with SqlCatalog(name, uri=uri, warehouse=f"file://{tmp_path}/{name}") as catalog:
            catalog.create_namespace("db")
            catalog.create_table("db.t", ROWS.schema).append(pa.table({"n": [number]}))
    with pytest.raises(plait.DatabaseError, match="catalog=one or catalog=two"):
        connect(f"iceberg+{url}").execute("FROM s.db.t")
    assert connect(f"iceberg+{url}{'&' if '?' in url else '?'}catalog=two").execute("FROM t").fetchall() == [(1,)]


def test_the_properties_of_a_table_are_not_followed(catalog, s3, bucket, rest, tmp_path, connect, monkeypatch):
    """The endpoint that the table names is a server that has no objects."""
    ignored = {"s3.endpoint": rest({}).removeprefix("iceberg+"), "py-io-impl": "absent.FileIO"}
    file = in_bucket(s3, bucket({}), **ignored)
    catalog.create_table("db.t", ROWS.schema)
    with catalog.engine.begin() as connection:
        location = f"s3://{file.relative_to(s3.folder)}"
        connection.exec_driver_sql("UPDATE iceberg_tables SET metadata_location = ?", (location,))
    url = f"iceberg+sqlite:///{tmp_path}/catalog.db?endpoint=http://127.0.0.1:{s3.port}"
    with pytest.raises(plait.ProgrammingError, match="must give the region"):
        connect(url).execute("FROM t")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    (tmp_path / "keys").write_text(f"[p]\naws_access_key_id = {s3.key}\naws_secret_access_key = {s3.secret}")
    assert connect(f"{url}&region=r&profile=p").execute("FROM t").fetchall() == [(7,)]


def test_a_server_does_not_change_the_login(rest, tmp_path, connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    table = IcebergFolder(tmp_path / "t", Schema(NestedField(1, "n", LongType())))
    file = Path(table.commit(table.data({"n": [7]})).removeprefix("file://"))
    empty = rest({}).removeprefix("iceberg+").partition("?")[0]
    overrides = {"uri": empty, "rest.sigv4-enabled": "true", "auth": {"type": "custom", "impl": "absent.Login"}}
    assert connect(rest({"t": (file, {})}, **overrides), password="t0ken").execute("FROM t").fetchall() == [(7,)]


def test_each_table_of_a_rest_catalog_is_read_with_its_own_key(rest, s3, bucket, connect):
    def vended(name, secret):
        keys = {"s3.access-key-id": s3.key, "s3.secret-access-key": secret}
        place = {"s3.endpoint": f"http://127.0.0.1:{s3.port}", "client.region": "us-east-1"}
        return in_bucket(s3, name), {"config": place, "storage-credentials": [{"prefix": "/", "config": keys}]}

    url = rest(
        {"t": vended(bucket({}), s3.secret), "u": vended(bucket({}), s3.secret), "v": vended(bucket({}), "hunter2")}
    )
    connection = connect(url, password="t0ken")
    assert connection.execute("FROM t JOIN u USING (n)").fetchall() == [(7,)]
    with pytest.raises(plait.OperationalError, match=r"SIGNATURE|ACCESS") as caught:
        connection.execute("FROM v")
    assert "hunter2" not in str(caught.value)
    for each in (connection, connect(f"{url}&token=t0ken"), connect(url.replace("://", "://me:open%20sesame@"))):
        assert each.execute("FROM s.db.t").fetchall() == [(7,)]


def test_a_failure_is_named_and_shows_no_secret(rest, tmp_path, connect, caplog):
    caplog.set_level("DEBUG")
    url = rest({})
    (tmp_path / "empty.db").touch()
    for wrong, words in [
        (f"{url}&token=hunter2", "Denied"),
        (url.replace("://", "://me:hunter2@"), "invalid_client"),
        (f"{url}&tokn=x", 'Did you mean "token"'),
        ("iceberg+ftp://127.0.0.1/", r"iceberg\+https://"),
        (f"iceberg+sqlite:///{tmp_path}/none.db", "does not exist"),
        (f"iceberg+sqlite:///{tmp_path}/empty.db", "no such table: iceberg_tables"),
    ]:
        with pytest.raises(plait.DatabaseError, match=words) as caught:
            connect(wrong).execute("FROM s.db.t")
        assert "hunter2" not in str(caught.value) + caplog.text
    assert [(each.name, each.stat().st_size) for each in tmp_path.iterdir()] == [("empty.db", 0)]
