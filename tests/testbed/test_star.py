from collections.abc import Iterator
from pathlib import Path

import duckdb
import pytest

from testbed import star
from testbed.servers import Server
from testbed.star.schema import TABLES

Reference = duckdb.DuckDBPyConnection


@pytest.fixture(scope="module")
def data(tmp_path_factory: pytest.TempPathFactory) -> star.Dataset:
    return star.generate(0.002, tmp_path_factory.mktemp("star"))


@pytest.fixture(scope="module")
def answers(data: star.Dataset) -> Iterator[Reference]:
    with star.reference(data) as connection:
        yield connection


@pytest.mark.parametrize("layout", star.LAYOUTS)
def test_a_layout_holds_each_table_once(layout: str) -> None:
    assert sorted(table for source in star.LAYOUTS[layout] for table in source.tables) == sorted(TABLES)


def test_the_rows_are_the_same_every_time(data: star.Dataset, tmp_path: Path) -> None:
    again = star.generate(data.scale, tmp_path)
    assert all(again.csv(table).read_bytes() == data.csv(table).read_bytes() for table in TABLES)


def test_every_play_has_one_row_in_each_dimension(answers: Reference) -> None:
    joined = """play JOIN title USING (title_code) JOIN device USING (device_id) JOIN site USING (country, site_no)
        JOIN calendar ON on_date = played_on LEFT JOIN viewer USING (viewer_id)"""
    expected = answers.sql("SELECT count(*), count(viewer_id) FROM play").fetchall()
    assert answers.sql(f"SELECT count(*), count(email) FROM {joined}").fetchall() == expected


@pytest.mark.parametrize("query", star.QUERIES.values(), ids=star.QUERIES)
def test_every_query_has_rows_at_a_tiny_scale(answers: Reference, query: star.Query) -> None:
    answer = answers.sql(query.sql).to_arrow_table()
    assert answer.num_rows > 0
    star.check(query, answer, answers)


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_nulls_survive_loading(
    request: pytest.FixtureRequest, kind: str, data: star.Dataset, answers: Reference
) -> None:
    server: Server = request.getfixturevalue(kind)
    database, sql = server.create_database(), "SELECT * FROM play ORDER BY play_id"
    data.load("play", server, database)
    assert server.execute(database, sql) == answers.sql(sql).fetchall()
