import json
import random
from datetime import date
from decimal import Decimal

import pytest

import plait
from plait.sources.files import json_arrow, json_records
from plait.sources.files.format import SAMPLE_ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", '[{"n": 1},\n {"n": 2}]\n'),
        pytest.param("t.json", '[{"n": 1}, {"n": 2}]' + " " * 5000, id="padded"),
        ("t.json", '\ufeff[{"n": 1}, {"n": 2}]'),
        ("t.json", '[{"n": 1}, {"n": 2}]'.encode("utf-16")),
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
        ('[{"n": 1}]'.encode("utf-16-le"), "Save it as UTF-8"),
        ('[{"n": 1}]'.encode("utf-16")[:-1], "byte-order mark"),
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


@pytest.mark.parametrize(
    ("numbers", "kind"),
    [
        (["98765432109876543.21", "-0.5", "7"], Decimal),
        (["-0.123456789012345678901", "1e-7", "2.5E3"], Decimal),
        (["1" * 30, "5"], Decimal),
        (["1234567.8901234567", "0.30000000000000004", "1e300", "-2.5e-300"], float),
        (["0." + "3" * 50, "1"], str),
    ],
)
@pytest.mark.parametrize("usual", [0, SAMPLE_ROWS])
def test_numbers_lose_no_digit(source, numbers, kind, usual):
    def line(number):
        return f'{{"s": "\\" {number}", "v": {number}, "o": {{"l": [{number}]}}}}\n'

    connection = source({"t.jsonl": line(0) * usual + "".join(map(line, numbers))})
    rows = connection.execute(f"SELECT s, v, o.l[1] FROM t OFFSET {usual}").fetchall()
    assert rows == [(f'" {number}', kind(number), kind(number)) for number in numbers]


def test_long_fractions_keep_their_digits_in_overrides_and_mixed_values(source):
    number = "12345678901234567890.125"
    files = {"t.json": f'[{{"a": {number}, "b": {number}, "c": [{number}]}}, {{"c": "x"}}]'}
    connection = source(files, types={"t.a": "DECIMAL(30, 3)", "t.b": "VARCHAR"})
    assert connection.execute("FROM t").fetchone() == (Decimal(number), number, f"[{number}]")


def test_arrow_gives_the_values_that_duckdb_gives(source, monkeypatch):
    chance = random.Random(0)
    kinds = {
        "n": [0, -7, 2**63 - 1],
        "x": [0.1, -0.0, 3, 1e-300, 1 / 3, 123456789.12345679],
        "s": ["", "NA", "å\n\0\U0001f600"],
        "d": ["2024-01-31", "NA", ""],
        "e": ["31.01.2024"],
        "b": [True, False],
        "o": [{}, {"a": None}, {"a": [1.5, None], "b": {"c": "x"}}],
        "l": [[], [None], [{"k": 1}, {}]],
        "none": [None],
    }
    objects = (
        {key: chance.choice([*each, None]) for key, each in kinds.items() if chance.random() < 0.8} for _ in range(500)
    )
    files, parsed, read = {"t.jsonl": "\n".join(map(json.dumps, objects))}, json_arrow.parsed, []
    queries = ["FROM t", "SELECT o, l FROM t", "SELECT x, d FROM t", "SELECT count(*) FROM t"]
    monkeypatch.setattr(json_arrow, "parsed", lambda *it, **named: read.append(parsed(*it, **named)) or read[-1])
    answers = [repr(source(files).execute(query).fetchall()) for query in queries]
    assert read
    assert None not in read
    monkeypatch.setattr(json_arrow, "parsed", lambda *_, **__: None)
    assert [repr(source(files).execute(query).fetchall()) for query in queries] == answers


@pytest.mark.parametrize(
    ("values", "read"),
    [
        (["9", '"NA"', "10", '""', "null"], [9, None, 10, None, None]),
        (['"n/a"', "1.5", "2"], [None, 1.5, 2.0]),
        (["true", '"N/A"'], [True, None]),
        (["18446744073709551615", '"NA"'], [2**64 - 1, None]),
        (["12345678901234567.89", '"NA"'], [Decimal("12345678901234567.89"), None]),
        (["9", '"NA"', '"many"'], ["9", '"NA"', '"many"']),
        (["[1]", '"NA"'], ["[1]", '"NA"']),
    ],
)
@pytest.mark.parametrize("repeats", [1, 21_000])
def test_a_string_for_a_missing_value_is_null_among_numbers(source, values, read, repeats):
    lines = (f'{{"v": {value}}}\n' for value in [*values[:1] * repeats, *values[1:]])
    rows = source({"t.jsonl": "".join(lines)}).execute("FROM t").fetchall()
    assert [value for (value,) in rows[repeats - 1 :]] == read
