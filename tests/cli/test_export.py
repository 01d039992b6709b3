import os
import resource
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest


@pytest.mark.parametrize("name", ["out.csv", "out.JSONL", "out.parquet"])
def test_an_export_reads_back(run, name):
    query = "SELECT i AS n, '00' || i AS code, DATE '2024-01-01' + i::INT AS day FROM range(3000) AS t(i)"
    assert run("query", "-o", name, query) == (0, "", "")
    assert run("query", "-s", f"f={name}", "FROM out") == run("query", query)


def test_parquet_holds_what_it_has_no_type_for_as_text(run):
    run("query", "-o", "out.parquet", f"SELECT 1.10 AS a, sum({10**30 + 1}) AS a, INTERVAL 1 MICROSECOND AS gap")
    assert pq.read_table("out.parquet").to_pylist() == [
        {"a": Decimal("1.10"), "a_1": 10**30 + 1, "gap": "00:00:00.000001"}
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_late_failure_leaves_the_folder_as_it_was(run, name):
    Path(name).write_text("earlier")
    query = "SELECT CASE WHEN i < 1500000 THEN i ELSE error('late') END FROM range(2000000) AS t(i)"
    assert run("query", "-o", name, query)[::2] == (1, "Error: late\n")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "earlier")]


def test_a_replaced_file_keeps_its_link_and_its_permissions(run):
    private = Path("private.csv")
    private.touch(0o600)
    Path("link.csv").symlink_to(private)
    run("query", "-o", "link.csv", "SELECT 1 AS a")
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("a\n1\n", 0o600)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_every_type_can_be_exported(run, name):
    assert run("query", "-o", name, "SELECT * REPLACE (hugeint // 2 AS hugeint) FROM test_all_types()") == (0, "", "")
    columns = run("query", "--format", "csv", "SELECT count(*) FROM (DESCRIBE FROM test_all_types())")[1].split()[1]
    read = {
        "out.csv": "read_csv('{}', all_varchar = true, header = true)",
        "out.jsonl": "read_json('{}', maximum_depth = 1)",
    }
    assert duckdb.sql(f"FROM {read.get(name, '{!r}').format(name)}").shape == (3, int(columns))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_running_out_of_room_leaves_no_file(run, name):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        outcome = run("query", "-o", name, "SELECT md5(range::TEXT) FROM range(100000)")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome == (1, "", f"Error: Cannot write {name}: File too large.\n")
    assert list(Path().iterdir()) == []


def test_a_number_beyond_parquets_digits_is_refused(run):
    status, _, complaint = run("query", "-o", "out.parquet", f"SELECT [{10**38}] AS n")
    assert (status, '"n" holds a number too long' in complaint, list(Path().iterdir())) == (1, True, [])


def test_a_file_is_replaced_only_if_it_may_be_written(run):
    Path("out.csv").touch(0o444)
    # The superuser may write anything.
    expected = (0, "a\n1\n") if os.geteuid() == 0 else (1, "")
    assert (run("query", "-o", "out.csv", "SELECT 1 AS a")[0], Path("out.csv").read_text()) == expected
