import json
from datetime import date

import pytest

import plait
from plait.sources.files import json_records
from plait.sources.files.format import SAMPLE_ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", '[{"n": 1},\n {"n": 2}]\n'),
        pytest.param("t.json", '[{"n": 1}, {"n": 2}]' + " " * 5000, id="padded"),
        ("t.json", '\ufeff[{"n": 1}, {"n": 2}]'),
        ("t.json", '{\n "n": 1\n}\n{\n "n": 2\n}'),
        ("t.jsonl", '\ufeff{"n": 1}\r\n\r\n  {"n": 2}'),
    ],
)
def test_arrays_and_lines_are_read(source, name, content):
    assert source({name: content}).execute("FROM t").fetchall() == [(1,), (2,)]


def test_values_keep_their_kind(source):
    content = """
        {"code": "007", "day": "2024-01-31", "other": "10.11.12", "a/b": {"c d": [1, null]}, "mixed": 1}
        {"code": "", "day": null, "a/b": {"e": true}, "mixed": "x"}
    """
    assert source({"t.json": content}).execute("FROM t").fetchall() == [
        ("007", date(2024, 1, 31), "10.11.12", {"c d": [1, None], "e": None}, "1"),
        ("", None, None, {"c d": None, "e": True}, '"x"'),
    ]


def test_dates_are_spelled_as_in_csv(source):
    files = {"t.jsonl": '{"a": "31.01.2024", "b": "01/02/2024"}\n{"a": "", "b": null}'}
    assert source(files).execute("SELECT a FROM t").fetchall() == [(date(2024, 1, 31),), (None,)]
    with pytest.raises(plait.DataError, match='date_format = "%d/%m/%Y"'):
        source(files).execute("SELECT b FROM t").fetchall()
    assert source(files, csv={"date_format": "%m/%d/%Y"}).execute("SELECT b FROM t").fetchone() == (date(2024, 1, 2),)
    assert source(files, types={"t.b": "VARCHAR"}).execute("SELECT b FROM t").fetchone() == ("01/02/2024",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"n": 1},', "not closed"),
        pytest.param('[{"n": 1},' + " " * 5000, "not closed", id="padded"),
        ('[{"n": 1}, 2]', "not an object"),
        ("[]", "no columns"),
        ('[{"n": 1}]'.encode("utf-16"), "Save it as UTF-8"),
        ('{"n": 1}\n{"n', "not valid"),
        ('[{"n": 1} {"n": 2}]', "record 2 is not"),
        ('[{"n": 1}] [{"n": 2}]', "record 2 is not"),
        ('[{"n": 1}, [2]]', "record 2 is not an object"),
        # This file has two faults, and which is met first depends on how far DuckDB has read ahead.
        ('[{"n": 1}, {"n": 2]}', "not valid|not closed"),
        ('[{"n": 1}, {"n": 2 3}]', "record 2 is not valid JSON"),
        ('{"n": 1} x {"n": 2}', "record 2 is not"),
        (b'{"n": "\xe5"}', "Save it as UTF-8"),
    ],
)
def test_a_broken_file_is_no_shorter_table(source, content, message):
    with pytest.raises(plait.DataError, match=message):
        source({"t.json": content}).execute("SELECT count(*) FROM t").fetchall()


def test_late_keys_do_not_hide_each_other(source):
    content = '{"a": 1}\n' * SAMPLE_ROWS + '{"b": 2}\n' * SAMPLE_ROWS + '{"c": 3}\n'
    assert source({"t.jsonl": content}).execute("FROM t ORDER BY c LIMIT 1").fetchall() == [(None, None, 3)]


def test_a_broken_line_is_named(source):
    with pytest.raises(plait.DataError, match=r"t\.jsonl: line 3 is not valid JSON"):
        source({"t.jsonl": '{"n": 1}\n\n{"n": 1}, {"n": 2}\n'}).execute("SELECT count(*) FROM t").fetchall()


@pytest.mark.parametrize("layout", ["array", "indented", "lines"])
def test_records_are_whole_wherever_a_chunk_ends(layout):
    objects = [{"a": text, "b": [{"c": [text]}, {}]} for text in ("}]", '"{', "\\", '\\"[', "å,\n", "")]
    texts = [json.dumps(each, ensure_ascii=False, indent=1 if layout == "indented" else None) for each in objects]
    data = (f"   [ {' ,'.join(texts)} ]\n" if layout == "array" else "\r\n".join(texts)).encode()
    for size in range(1, 40):
        chunks = (data[start : start + size] for start in range(0, len(data), size))
        batches = json_records.records(chunks, is_lines=layout == "lines")
        assert [text for batch in batches for text in batch.to_pylist()] == texts


def test_a_file_may_be_joined_with_itself(source):
    connection = source({"t.jsonl": "".join(f'{{"n": {n}}}\n' for n in range(5000))})
    assert connection.execute("SELECT count(*) FROM t a JOIN t b ON a.n = b.n + 1").fetchall() == [(4999,)]
