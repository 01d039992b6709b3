"""Tables whose files hold deleted rows are refused, however the URL reaches them."""

import pytest

import plait

ROWS = {"n": [1]}
UUID = "0198c46a-8dd9-72fd-babb-337c71bfc50c"
TABLES = {
    "Delta": {"t/_delta_log/0.json": "{}", "t/data/y=1/a.parquet": ROWS},
    "Iceberg": {f"t/metadata/00001-{UUID}.metadata.json": '{"format-version": 2}', "t/data/y=1/a.parquet": ROWS},
    "Hudi": {"t/.hoodie/hoodie.properties": "x", "t/data/y=1/a.parquet": ROWS},
    "Paimon": {"t/snapshot/snapshot-1": "{}", "t/data/y=1/bucket-0/a.parquet": ROWS},
    "DuckLake": {f"t/data/y=1/ducklake-{UUID}.parquet": ROWS},
    "Hive ACID": {"t/data/y=1/delta_0000002_0000002_0000/a.parquet": ROWS},
    "Spark stream": {"t/_spark_metadata/0": "v1", "t/data/y=1/a.parquet": ROWS},
}
URLS = {"": "t", "t": "data", "t/data": "data", "t/data/y=1": "a", "**/*.parquet": "f", "t/data/y=*": "f"}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_format_is_refused_at_any_depth(anywhere, kind):
    """Delta and Iceberg tables are read, but only as a whole."""
    for url, table in list(URLS.items())[2 if kind in ("Delta", "Iceberg") else 0 :]:
        with pytest.raises(plait.OperationalError, match=f"{kind}.*deleted rows"):
            anywhere(TABLES[kind], url)[0].execute(f"FROM f.{table}")


@pytest.mark.parametrize(
    "name",
    [
        "metadata/v1.metadata.json",
        "metadata/v3.gz.metadata.json",
        "metadata/version-hint.text",
        f"metadata/snap-42-1-{UUID}.avro",
        f"data/00000-0-{UUID}.parquet",
        f"{UUID}-0_0-21-34_20240131100000123.parquet",
        "schema/schema-0",
        "base_0000005/000000_0",
    ],
)
def test_any_trace_of_a_table_format_fails_only_its_table(source, name):
    connection = source({"t/a.parquet": ROWS, f"t/{name}": "x", "good.csv": "n\n1\n"})
    with pytest.raises(plait.DatabaseError, match=r"deleted rows|f\.t cannot be read"):
        connection.execute("FROM t")
    assert connection.execute("FROM good").fetchall() == [(1,)]


def test_a_hudi_table_stays_refused_if_it_is_also_published_as_delta(anywhere):
    with pytest.raises(plait.OperationalError, match="Hudi"):
        anywhere(TABLES["Hudi"] | TABLES["Delta"])[0].execute("FROM t")


def test_ordinary_folders_may_have_the_same_names(anywhere):
    folders = ["data", "metadata", "snapshot", "schema", "base_20240101", "delta_20240101_20240102"]
    files = {f"t/{folder}/orders.metadata.json": '{"n": 1}' for folder in folders}
    assert anywhere(files)[0].execute("SELECT sum(n) FROM t").fetchall() == [(6,)]
    assert anywhere(files, "t")[0].execute("FROM data, metadata").fetchall() == [(1, 1)]
    assert anywhere(files, "t/data/*.json")[0].execute("FROM f").fetchall() == [(1,)]


def test_a_name_with_dates_is_no_sign_of_a_table_format(source):
    files = {"t/sales_2024-01-31_20240131103000.parquet": ROWS, "t/base_2024001/a.parquet": ROWS}
    assert source(files).execute("SELECT sum(n) FROM t").fetchall() == [(2,)]


def test_a_glob_may_pass_by_a_table_format_and_a_url_may_name_one_of_its_files(anywhere):
    files = {**TABLES["Iceberg"], "u/a.csv": "n\n2\n"}
    assert anywhere(files, "**/*.csv")[0].execute("FROM f").fetchall() == [(2,)]
    assert anywhere(files, "t/data/y=1/a.parquet")[0].execute("FROM a").fetchall() == [(1,)]


def test_a_folder_that_becomes_such_a_table_is_refused_from_then_on(anywhere, put):
    connection, folder = anywhere({"t/a.parquet": ROWS})
    assert connection.execute("FROM t").fetchall() == [(1,)]
    put({folder / "t/.hoodie/hoodie.properties": "x"})
    with pytest.raises(plait.OperationalError, match="Hudi"):
        connection.execute("FROM t")


def test_a_link_does_not_hide_the_table_that_it_leads_into(source, put, tmp_path):
    put({**TABLES["Iceberg"], "plain/good.csv": "n\n1\n"})
    (tmp_path / "plain/linked").symlink_to(tmp_path / "t/data")
    with pytest.raises(plait.OperationalError, match="Iceberg"):
        source({}, "plain").execute("FROM linked")
