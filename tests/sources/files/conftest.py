import contextlib
import secrets
import threading
from http.server import ThreadingHTTPServer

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


@pytest.fixture
def bucket(s3, put):
    """`bucket(files)` stores them in a new bucket, and gives its name."""

    def bucket(files):
        (folder := s3.folder / f"b{secrets.token_hex(4)}").mkdir()
        put({folder / name: content for name, content in files.items()})
        return folder.name

    return bucket


@pytest.fixture
def serve(monkeypatch):
    """`serve(handler)` starts a web server on loopback, and gives its URL."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.ExitStack() as stack:

        def serve(handler):
            handler.log_message = lambda *_: None
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield serve


@pytest.fixture(params=["disk", "s3"])
def anywhere(request, tmp_path, put):
    """`anywhere(files, url)` is like `source`, on the disk and in a bucket. It gives the folder of the files too."""
    with contextlib.ExitStack() as stack:

        def anywhere(files, url=""):
            if request.param == "s3":
                s3, name = request.getfixturevalue("s3"), request.getfixturevalue("bucket")(files)
                folder, url = s3.folder / name, s3.url(f"{name}/{url}")
            else:
                folder = tmp_path / secrets.token_hex(4)
                put({folder / name: content for name, content in files.items()})
                url = folder / url
            return stack.enter_context(plait.connect(sources={"f": url})), folder

        yield anywhere
