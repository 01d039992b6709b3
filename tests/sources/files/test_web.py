"""Files that `http://` and `file://` URLs name."""

import gzip
import os
from http.server import SimpleHTTPRequestHandler

import openpyxl
import pytest

import plait


@pytest.fixture
def site(serve, tmp_path):
    """The URL of a server of the test's folder, and the statuses of its answers. Some paths have fixed answers."""
    statuses = []

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def log_request(self, code, size=None):
            statuses.append(code)

        def do_GET(self):
            is_known = self.headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
            answers = {
                "/export": (200, {"Content-Type": "text/csv; charset=utf-8"}, b"n\n1\n"),
                "/download": (200, {"Content-Disposition": 'attachment; filename="../x.jsonl"'}, b'{"n": 1}'),
                "/packed.csv": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"n\n1\n")),
                "/private.csv": (200 if is_known else 401, {}, b"n\n1\n"),
                "/moved.csv": (302, {"Location": "/export"}, b""),
                "/onward.csv": (302, {"Location": "/private.csv"}, b""),
                "/local.csv": (302, {"Location": (tmp_path / "t.csv").as_uri()}, b""),
                "/cut.csv": (200, {"Content-Length": "100"}, b"n\n1\n"),
                "/chunks.csv": (200, {"Transfer-Encoding": "chunked"}, b"4\r\nn\n1\n\r\n"),
                "/page.csv": (200, {}, b"\n<!DOCTYPE html>\n<p>Sign in"),
            }
            if (answer := answers.get(self.path.partition("?")[0])) is None:
                return super().do_GET()
            self.send_response(answer[0])
            for header in answer[1].items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(answer[2])

    return serve(Handler), statuses


def test_any_format_is_read(site, put, tmp_path, connect):
    put({"a@2/é b.csv": "n\n1\n", "p.parquet": {"n": [1]}, "z.json.gz": gzip.compress(b'{"n": 1}')})
    book = openpyxl.Workbook()
    book.active.append(["n"])
    book.active.append([1])
    book.save(tmp_path / "book.xlsx")
    tables = {
        "a@2/é b.csv": "é b",
        "a@2/%C3%A9%20b.csv": "é b",
        "p.parquet?v=1": "p",
        "z.json.gz": "z",
        "book.xlsx": "Sheet",
    }
    tables |= {path: path.partition(".")[0] for path in ("export", "download", "packed.csv", "moved.csv")}
    for path, table in tables.items():
        assert connect(f"{site[0]}/{path}", "cost").execute(f'FROM s."{table}"').fetchall() == [(1,)], path


def test_a_file_travels_again_only_if_it_may_have_changed(site, put, tmp_path, connect):
    url, statuses = site
    put({"t.csv": "n\n1\n"})
    os.utime(tmp_path / "t.csv", (1e9, 1e9))
    connection = connect(f"{url}/t.csv")
    for _ in range(2):
        assert connection.execute("FROM t").fetchall() == [(1,)]
    assert statuses.count(200) == 1
    for number in (2, 3):
        put({"t.csv": f"n\n{number}\n"})
        assert connection.execute("FROM t").fetchall() == [(number,)]


def test_sessions_share_a_table(site, put):
    put({"t.csv": "n\n" + "1\n" * 300_000})
    with plait.connect(sources={"s": f"{site[0]}/t.csv"}) as connection:
        unfinished = connection.execute("FROM t")
        assert connection.execute("SELECT sum(n) FROM t").fetchall() == [(300_000,)]
        assert len(unfinished.fetchall()) == 300_000


def test_a_login_goes_only_to_the_url_that_has_it(site, connect):
    url = site[0].replace("://", "://me:hunter2@")
    assert connect(f"{url}/private.csv").execute("FROM private").fetchall() == [(1,)]
    with pytest.raises(plait.OperationalError, match="401 Unauthorized"):
        connect(f"{url}/onward.csv").execute("FROM s.onward")


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("none.csv", "404 Not Found"),
        ("cut.csv", "broke off"),
        ("chunks.csv", "broke off"),
        ("page.csv", "a web page"),
        ("", "a web page"),
        ("local.csv", "302 Found"),
        ("bad.parquet", "not a Parquet file"),
        ("x.zip", "Unpack it"),
    ],
)
def test_a_failure_names_the_url_without_its_secrets(site, put, connect, path, words):
    put({"t.csv": "n\n1\n", "bad.parquet": "PAR1", "x.zip": "PK"})
    with pytest.raises(plait.DatabaseError, match=words) as caught:
        connect(f"{site[0].replace('://', '://me:hunter2@')}/{path}?sig=hunter3").execute("FROM s.bad")
    assert f"{site[0]}/{path}" in str(caught.value)
    assert "hunter" not in str(caught.value)


def test_a_file_url_is_a_path(put, tmp_path, connect):
    put({"a@b 100%/t.csv": "n\n1\n"})
    url = (tmp_path / "a@b 100%").as_uri()
    for each in (f"{url}/t.csv", url.replace("%40", "@"), url.replace("file://", "file://localhost")):
        assert connect(each, "cost").execute("FROM t").fetchall() == [(1,)]
    with pytest.raises(plait.ProgrammingError, match="must be file:///absolute/path"):
        connect("file://t.csv").execute("FROM s.t")
