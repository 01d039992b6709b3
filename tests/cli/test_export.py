import os
import resource
import struct
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from plait.cli import export

ACL = "system.posix_acl_access"
STRANGER, TEAM = 54321, 54322
as_superuser = pytest.mark.skipif(os.geteuid() != 0, reason="Only the superuser can act as other users.")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="ACLs are extended attributes only on Linux.")


@pytest.mark.parametrize("name", ["out.csv", "out.JSONL", "out.parquet", "out.xlsx", "out.json.GZ"])
def test_an_export_reads_back(run, name):
    query = "SELECT i AS n, '00' || i AS code, DATE '2024-01-01' + i::INT AS day FROM range(3000) AS t(i)"
    assert run("query", "-o", name, query) == (0, "", "")
    assert run("query", "-s", f"f={name}", "FROM out") == run("query", query)


def test_parquet_holds_what_it_has_no_type_for_as_text(run):
    run("query", "-o", "out.parquet", f"SELECT 1.10 AS a, sum({10**30 + 1}) AS a, INTERVAL 1 MICROSECOND AS gap")
    assert pq.read_table("out.parquet").to_pylist() == [
        {"a": Decimal("1.10"), "a_1": 10**30 + 1, "gap": "00:00:00.000001"}
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.csv.gz", "out.json"])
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


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.csv.zst", "out.xlsx"])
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


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode & 0o777


def acl(*, user, group, others):
    """In the kernel's form. The owner may read and write, and `user` is what STRANGER may do."""
    entries = [(0x01, 6, -1), (0x02, user, STRANGER), (0x04, group, -1), (0x10, user | group, -1), (0x20, others, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@as_superuser
def test_a_replaced_file_keeps_its_owner_and_group(run):
    (path := Path("out.csv")).touch()
    path.chmod(0o640)
    os.chown(path, STRANGER, TEAM)
    run("query", "-o", "out.csv", "SELECT 1 AS a")
    assert (path.read_text(), access(path)) == ("a\n1\n", (STRANGER, TEAM, 0o640))


@on_linux
@pytest.mark.parametrize("own", [None, acl(user=4, group=0, others=0), acl(user=0, group=4, others=4)])
def test_a_replaced_file_keeps_its_acl_and_inherits_none(run, own):
    (path := Path("out.csv")).touch()
    path.chmod(0o640)
    if own:
        os.setxattr(path, ACL, own)
    before = access(path)
    os.setxattr(".", "system.posix_acl_default", acl(user=6, group=6, others=4))
    run("query", "-o", "out.csv", "SELECT 1 AS a")
    assert (path.read_text(), access(path)) == ("a\n1\n", before)
    assert (os.getxattr(path, ACL) if ACL in os.listxattr(path) else None) == own


@as_superuser
@on_linux
@pytest.mark.parametrize(
    ("mode", "own", "after"),
    [
        (0o640, None, 0o600),
        (0o664, None, 0o644),
        (0o604, None, 0o600),
        (0o644, acl(user=0, group=4, others=4), 0o600),
    ],
)
def test_nobody_gains_access_where_the_group_cannot_be_kept(mode, own, after):
    writer = STRANGER + 2
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "out.csv")).touch()
        path.chmod(mode)
        if own:
            os.setxattr(path, ACL, own)
        for each in (folder, path):
            os.chown(each, writer, TEAM)
        os.seteuid(writer)
        try:
            with export.replacing(path) as file:
                file.write(b"new")
        finally:
            os.seteuid(0)
        assert (path.read_text(), access(path), os.listxattr(path)) == ("new", (writer, os.getegid(), after), [])


def test_the_new_file_is_private_while_it_is_written():
    (path := Path("out.csv")).touch()
    path.chmod(0o644)
    with export.replacing(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o077 == 0
        path.chmod(0o640)
    assert access(path)[2] == 0o640


def test_a_file_that_replaces_none_has_the_usual_mode(run):
    Path("usual").touch()
    run("query", "-o", "out.csv", "SELECT 1 AS a")
    assert access(Path("out.csv")) == access(Path("usual"))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_export_starts_again_when_a_late_value_widens_a_type(run, name):
    Path("t.csv").write_text("v\n" + "1\n" * 2_000_000 + "1.5\n")
    assert run("query", "-s", "f=t.csv", "-o", name, "FROM t") == (0, "", "")
    assert duckdb.sql(f"SELECT count(*), sum(v) FROM '{name}'").fetchall() == [(2_000_001, 2_000_001.5)]
    assert sorted(path.name for path in Path().iterdir()) == [name, "t.csv"]
