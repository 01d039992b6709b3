"""A column that some files store, and that names the folders of others."""

import datetime

import pytest

import plait

DAY = datetime.date(2024, 1, 31)


@pytest.mark.parametrize(
    ("name", "storing", "lacking"),
    [
        ("a.parquet", {"n": [1, 2], "k": ["kept", None]}, {"n": [3]}),
        ("a.csv", "n,k\n1,kept\n2,\n", "n\n3\n"),
        ("a.jsonl", '{"n": 1, "k": "kept"}\n{"n": 2, "k": null}', '{"n": 3}'),
    ],
)
def test_a_folder_gives_only_the_value_that_its_file_lacks(source, name, storing, lacking):
    connection = source({f"t/k=nan/{name}": storing, f"t/k=given/{name}": lacking})
    assert connection.execute("SELECT n, k FROM t ORDER BY n").fetchall() == [(1, "kept"), (2, None), (3, "given")]
    assert connection.execute("SELECT n FROM t WHERE k = 'given'").fetchall() == [(3,)]


def two_folders(stored, text):
    return {"t/k=first/a.parquet": {"n": [1], "k": [stored]}, f"t/k={text}/a.parquet": {"n": [2]}}


@pytest.mark.parametrize(
    ("stored", "text", "value"),
    [
        (1, "02", 2),
        (0.5, "2", 2.0),
        (False, "True", True),
        (True, "0", False),
        (datetime.time(10), "11%3A00%3A00.000000", datetime.time(11)),
        (DAY, "2024-02-01", datetime.date(2024, 2, 1)),
        (datetime.datetime(2024, 1, 31, 10), "2024-02-01", datetime.datetime(2024, 2, 1)),
    ],
)
def test_a_folders_text_has_the_stored_type(source, stored, text, value):
    assert source(two_folders(stored, text)).execute("SELECT k FROM t ORDER BY n").fetchall() == [(stored,), (value,)]


@pytest.mark.parametrize(("stored", "text"), [(1, "2.5"), (1, "unknown"), (DAY, "01-02-24"), (DAY, "2024-02-01T10")])
def test_a_folders_text_that_does_not_fit_is_refused(source, stored, text):
    files, query = two_folders(stored, text), "SELECT k FROM t ORDER BY n"
    with pytest.raises(plait.DataError, match=f"holds '{text}'"):
        source(files).execute(query).fetchall()
    assert source(files, types={"t.k": "VARCHAR"}).execute(query).fetchall() == [(str(stored),), (text,)]
