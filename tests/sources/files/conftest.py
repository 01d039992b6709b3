import contextlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import plait


@pytest.fixture
def put(tmp_path):
    """Writes files: text or bytes as they are, and a dict of columns as Parquet."""

    def put(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                pq.write_table(pa.table(content), path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    return put


@pytest.fixture
def source(tmp_path, put):
    """Writes files, and connects to their folder, or to `url` within it, as the source `f`."""
    with contextlib.ExitStack() as stack:

        def source(files, url="", **keys):
            put(files)
            return stack.enter_context(plait.connect(sources={"f": {"url": tmp_path / url, **keys}}))

        yield source
