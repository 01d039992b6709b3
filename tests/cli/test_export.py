from decimal import Decimal
from pathlib import Path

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
