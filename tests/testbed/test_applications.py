from pathlib import Path

import pytest

import plait
from testbed.applications import APPLICATIONS, Application
from testbed.servers import Server
from testbed.workloads.answers import check, reference
from testbed.workloads.sources import load_layout

FILES = {
    "shop.postgres.sql": """
        CREATE TABLE carts (id uuid PRIMARY KEY, note text, tags text[], made timestamptz, photo bytea);
        -- An index may follow a comment.
CREATE INDEX ON carts (made);
    """,
    "desk.mysql.sql": "CREATE TABLE calls (id INT PRIMARY KEY, note TEXT, done BOOLEAN, made TIMESTAMP NULL);",
    "rows.sql": r"""
        CREATE TABLE notes AS FROM (VALUES (1, 'a\b, "c"'), (2, ''), (3, NULL), (4, e'Ø\n')) t(i, note);
        CREATE TABLE carts AS SELECT md5(i::VARCHAR)::UUID AS id, note, ['x, "y"', NULL][:i - 1] AS tags,
          TIMESTAMPTZ '2026-03-08 05:00' AS made, '\x00\xFF'::BLOB AS photo FROM notes;
        CREATE TABLE calls AS SELECT i AS id, note, i > 2 AS done, TIMESTAMPTZ '2026-03-08 05:00' AS made FROM notes;
    """,
    "queries.sql": "-- carts\nFROM shop.carts;\n-- calls\nSELECT id, note, done::INTEGER, made\nFROM desk.calls;\n",
}


@pytest.fixture
def application(tmp_path: Path) -> Application:
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return Application(tmp_path)


def test_the_servers_get_the_rows_of_the_script(application: Application, postgresql: Server, mariadb: Server) -> None:
    data = application.generate(application.folder)
    sources = load_layout(application.layout, data, postgresql, mariadb)
    assert list(application.queries) == ["carts", "calls"]
    with plait.connect(sources=sources) as con, reference(data) as answers:
        for query in application.queries.values():
            check(query, con.execute(query.sql).fetch_arrow_table(), answers)


@pytest.mark.parametrize("file", FILES)
def test_the_data_is_made_again_unless_only_the_queries_change(application: Application, file: str) -> None:
    before = application.generate().version
    (application.folder / file).write_text(f"{FILES[file]}\n")
    assert (application.generate().version == before) == (file == "queries.sql")


def test_a_folder_becomes_a_workload() -> None:
    everyday = APPLICATIONS["everyday"]
    assert [(source.name, source.kind) for source in everyday.layout] == [("app", "postgresql"), ("crm", "mysql")]
    assert len(everyday.queries) == 20
