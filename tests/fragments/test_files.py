"""Fragments that are files, listed or in Hive-style folders."""

import duckdb
import pytest

import plait
from testbed import sky
from tests.federations import asked, checked, fragment, write


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    return sky.write(tmp_path_factory.mktemp("sky"), stars_per_tile=3)


def test_a_box_search_reads_the_overlapping_files_and_checks_only_the_border(catalogue):
    box = "ra BETWEEN ? AND ? AND dec > 1 AND dec < 20.5"
    with plait.connect(catalogue) as con:
        cursor = con.execute(f"SELECT id FROM star WHERE {box}", [10, 40])
        cost = con.explain(f"SELECT id FROM star WHERE {box}", [10, 40]).cost
        expected = (
            duckdb.connect()
            .execute(f"SELECT id FROM '{catalogue.parent}/tiles/*.parquet' WHERE {box}", [10, 40])
            .fetchall()
        )
        assert sorted(cursor.fetchall()) == sorted(expected) != []
        assert con.explain("SELECT count(*) FROM star WHERE ra < 0 OR dec IS NULL").cost.files == 0
    # Tiles of 9 by 7.2 degrees: 4 by 4 meet the box, and 2 by 2 lie inside it.
    statements = asked(cursor)["sky"]
    assert (len(statements), sum("WHERE" not in each for each in statements)) == (16, 4)
    assert (cost.subqueries, cost.sources, cost.fragments, cost.files) == (16, 1, 16, 16)


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hive")
    rows = "SELECT range AS id, 2020 + range % 4 AS year, 'r' || range % 3 AS region FROM range(120)"
    duckdb.connect().execute(f"COPY ({rows}) TO '{folder}/sales' (FORMAT parquet, PARTITION_BY (year, region))")
    (folder / "federation.toml").write_text('sources.lake.url = "."')
    return folder / "federation.toml"


@pytest.mark.parametrize(("most", "subqueries"), [(None, 1), (12, 1), (4, 2), (1, 6)])
@pytest.mark.parametrize("select", ["id", "region, count(*), avg(id)", "count(DISTINCT region)"])
def test_hive_folders_are_fragments_and_a_scan_is_split_by_files(hive, most, subqueries, select):
    sql = f"SELECT {select} FROM sales WHERE year >= 2022 {'' if select == 'id' else 'GROUP BY ALL'}"
    assert len(checked(hive, sql, max_files_per_subquery=most)[1]["lake"]) == subqueries
    with plait.connect(hive, max_files_per_subquery=most) as con:
        cost = con.explain(sql).cost
    assert (cost.subqueries, cost.sources, cost.fragments, cost.files) == (subqueries, 1, 6, 6)


def test_a_split_scan_of_no_files_still_counts(hive):
    assert checked(hive, "SELECT count(*) FROM sales WHERE year = 1999", max_files_per_subquery=2) == ([(0,)], {})


@pytest.mark.parametrize("table", ["files.n", "declared"])
def test_a_join_keeps_to_the_files_per_subquery(tmp_path, table):
    (tmp_path / "data/n").mkdir(parents=True)
    for number in range(4):
        duckdb.sql(f"SELECT {number} AS id").write_parquet(str(tmp_path / f"data/n/{number}.parquet"))
    file = write(tmp_path, {"files": "data"}, tables={"declared": {"fragments": [fragment("files.n")]}})
    sql = f"SELECT count(*) FROM {table} a JOIN {table} b ON a.id = 3 - b.id WHERE b.id < 9"
    with plait.connect(file, max_files_per_subquery=2, pushdown="largest") as con:
        cursor = con.execute(sql)
        assert (cursor.fetchall(), len(asked(cursor)["files"]), con.explain(sql).cost.subqueries) == ([(4,)], 4, 4)


@pytest.mark.parametrize(("key", "files"), [("year", 1), ("kind", 12)])
def test_keys_skip_the_folders_that_cannot_match(tmp_path, key, files):
    rows = "SELECT range AS id, range % 12 AS year, range % 7 AS kind FROM range(240000)"
    duckdb.connect().execute(f"COPY ({rows}) TO '{tmp_path}/sales' (FORMAT parquet, PARTITION_BY year)")
    (tmp_path / "wanted.csv").write_text("n\n3\n")
    (file := tmp_path / "federation.toml").write_text('sources = { lake = "sales", few = "wanted.csv" }')
    sql = f"SELECT count(DISTINCT id) FROM sales JOIN wanted ON n = {key}"
    assert len(checked(file, sql, max_files_per_subquery=1)[1]["lake"]) == files
    assert ("IN (3)" in checked(file, sql)[1]["lake"][0]) or key == "kind"
