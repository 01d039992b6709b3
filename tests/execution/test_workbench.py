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
