import pytest

import plait
from tests.execution.watching import eventually

ROWS = 300_000
RANKED = "SELECT count(*), sum(id), max(length(pad)) FROM s.big JOIN range(?) ON id = range"


@pytest.fixture(scope="module")
def big(make_source):
    """About 300 MB that do not compress away."""
    pad = "repeat(md5(range::VARCHAR), 32)"
    return {"s": make_source("duckdb", f"CREATE VIEW big AS SELECT range AS id, {pad} AS pad FROM range({ROWS})")}


def test_inputs_beyond_the_memory_go_to_the_spill_directory(big, tmp_path):
    settings = {"memory_limit": "100MB", "spill_directory": tmp_path / "new", "pushdown": "copy"}
    with plait.connect(sources=big, **settings) as con:
        assert con.execute(RANKED, [ROWS]).fetchall() == [(ROWS, sum(range(ROWS)), 1024)]
        paused = con.execute("SELECT id, pad FROM s.big JOIN range(?) ON id = range", [ROWS])
        assert any(path.is_file() for path in tmp_path.rglob("*"))
        paused.close()
        eventually(lambda: not any(path.is_file() for path in tmp_path.rglob("*")))
    assert list(tmp_path.rglob("*")) == [tmp_path / "new"]


def test_the_spill_limit_is_kept(big):
    with plait.connect(sources=big, memory_limit="100MB", spill_limit="1MB", pushdown="copy") as con:
        with pytest.raises(plait.OperationalError, match="more disk than its spill_limit"):
            con.execute(RANKED, [ROWS])
        assert con.execute("SELECT 1").fetchall() == [(1,)]


def test_a_spill_directory_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(plait.OperationalError, match=r"Cannot use .*file/below as spill_directory"):
        plait.connect(spill_directory=tmp_path / "file" / "below")


def test_wide_rows_come_in_batches_of_bounded_size(big):
    with plait.connect(sources=big) as con:
        assert con.execute("FROM s.big").fetch_record_batch().read_next_batch().nbytes < 32 << 20


def test_a_join_does_not_begin_with_a_column_of_few_values(make_source):
    """Joined by `side` first, there would be five billion rows."""
    tables = {
        "a": "SELECT range::INT AS id, (range % 2)::INT AS side FROM range(100000)",
        "b": "SELECT range::INT AS id, (range % 2)::INT AS side FROM range(100000)",
        "ab": "SELECT (range % 100000)::INT AS a, (range % 100000)::INT AS b FROM range(400000)",
    }
    url = make_source("duckdb", *(f"CREATE TABLE {name} AS {rows}" for name, rows in tables.items()))
    with plait.connect(sources={"s": url}, pushdown="smallest", timeout=30) as con:
        query = "SELECT count(*) FROM a, b, ab WHERE a.id = ab.a AND b.id = ab.b AND a.side = b.side"
        assert con.execute(query).fetchall() == [(400_000,)]
