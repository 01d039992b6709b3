"""`plait diff`, and `plait conflicts` on large tables."""

import json
from pathlib import Path

import pytest

import plait
from plait.cli import main
from plait.tools.annotating.conflicts import comparisons, report


@pytest.fixture
def diff(make_source, capsys):
    table = "CREATE TABLE {} (id INTEGER PRIMARY KEY, n INTEGER, note TEXT)"
    shared = *map(table.format, ("same", "other")), "INSERT INTO same VALUES (1, 1, 'a')"
    old = make_source("sqlite", *shared, "INSERT INTO other VALUES (1, 1, 'a'), (2, 2, 'b')", table.format("gone"))
    new = make_source("duckdb", *shared, "INSERT INTO other VALUES (1, 5, 'a')", "CREATE VIEW extra AS SELECT 1")

    def run(*arguments):
        return main(["diff", "-s", f"old={old}", "-s", f"new={new}", *arguments]), *capsys.readouterr()

    return run


def test_the_exit_status_and_the_streams(diff, tmp_path):
    status, out, err = diff("old.same", "new.same")
    assert (status, out.splitlines()[0], err) == (0, "old.same and new.same are equal: 1 row each, compared by id.", "")
    status, out, err = diff("old.other", "new.other", "--format", "csv")
    assert (status, out) == (4, "change,id,n_left,n_right,note_left,note_right\nchanged,1,1,5,a,a\nleft_only,2,2,,b,\n")
    assert "1 row only on the left, 0 only on the right, 1 changed (n in 1)." in err
    status, out, _ = diff("old.other", "new.other", "--columns", "note", "-o", str(saved := tmp_path / "rows.json"))
    assert (status, "differ" in out) == (4, True)
    assert json.loads(saved.read_text()) == [{"change": "left_only", "id": 2, "note_left": "b", "note_right": None}]
    assert diff("old.other", "new.other", "--where", "id = 1", "--exclude", "n")[0] == 0
    assert [diff("old.same", "new.same", *flags)[0] for flags in (["--key", "x"], ["--tolerance", "nan"])] == [1, 2]


def test_whole_sources(diff):
    status, out, err = diff("old", "new", "--format", "jsonl")
    assert (status, err.splitlines()[:2]) == (4, ["1 of 3 tables is equal.", "Only on the left: old.gone."])
    assert [*map(json.loads, out.splitlines())] == [
        {"table": "other", "change": "changed", "key": {"id": "1"}, "left": {"n": "1"}, "right": {"n": "5"}},
        {"table": "other", "change": "left_only", "key": {"id": "2"}, "left": {"n": "2", "note": "b"}, "right": None},
    ]


def test_a_table_that_cannot_be_read_fails_the_command_but_not_the_others(make_source, capsys):
    tables = "CREATE TABLE a (n DATE)", "CREATE TABLE b (n INTEGER)", "INSERT INTO a VALUES ('soon')"
    url = make_source("sqlite", *tables)
    assert main(["diff", "-s", f"old={url}", "-s", f"new={url}", "old", "new"]) == 1
    out = capsys.readouterr().out
    assert "old.a and new.a could not be compared" in out
    assert "old.b and new.b are equal" in out


def test_two_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("n\n1\n2\n")
    Path("b.csv").write_text("n\n2\n1\n")
    assert main(["diff", "-s", "a=a.csv", "-s", "b=b.csv", "a", "b"]) == 0
    assert main(["diff", "--local-files", "a.csv", "./b.csv"]) == 0


def test_conflicts_fetch_only_the_objects_that_differ(make_source, tmp_path):
    table = "CREATE TABLE item (id int PRIMARY KEY, name VARCHAR(20))"
    rows = "INSERT INTO item SELECT seq, CONCAT('Item ', seq) FROM {}".format
    urls = {
        "a": make_source("postgresql", table, rows("generate_series(1, 20000) AS seq"), "ANALYZE"),
        "b": make_source(
            "mariadb",
            table,
            rows("seq_3_to_20000"),
            "UPDATE item SET name = 'ITEM 77' WHERE id = 77",
            "ANALYZE TABLE item",
        ),
    }
    (tmp_path / "items.toml").write_text('scope = "S"\n[tables.item.columns]\nid = "Item.Id"\nname = "Item.Name"\n')
    sources = {name: {"url": url, "annotations": str(tmp_path / "items.toml")} for name, url in urls.items()}

    def narrowed(context):
        return comparisons(context.runner.catalog.concepts.graph(["Item"], context.cancellation), "item", context)

    with plait.connect(sources=sources) as con:
        (batch,) = report(con._use(narrowed), con.execute)
        assert [row[:4] for row in zip(*batch.to_pydict().values(), strict=True)] == [
            ("77", "Item.Name", "Item 77", "ITEM 77")
        ]
        assert sum(rows for rows, _ in con._received().values()) < 1000
