import pytest

BIG = str(2**127 - 1)
LONG = "12345678901234567890.123456789"


@pytest.mark.parametrize(
    ("expression", "csv", "json"),
    [
        ("NULL", "", "null"),
        ("''", '""', '""'),
        ("""'a,"b"' || chr(10)""", '"a,""b""\n"', r'"a,\"b\"\n"'),
        ("true", "true", "true"),
        (BIG, BIG, BIG),
        (f"{2**128 - 1}::UHUGEINT", str(2**128 - 1), str(2**128 - 1)),
        (LONG, LONG, LONG),
        ("0.1::FLOAT", "0.1", "0.1"),
        ("'nan'::DOUBLE", "nan", '"nan"'),
        ("DATE 'infinity'", "infinity", '"infinity"'),
        ("TIMESTAMP_NS '2024-01-01 00:00:00.000000001'", *(q + "2024-01-01 00:00:00.000000001" + q for q in ("", '"'))),
        ("TIMETZ '10:00:00+02'", "10:00:00+02", '"10:00:00+02"'),
        ("INTERVAL 14 MONTHS", "1 year 2 months", '"1 year 2 months"'),
        (r"'\xFFa'::BLOB", r"\xFFa", r'"\\xFFa"'),
        ("'0101'::BIT", "0101", '"0101"'),
        ("""'{"a": 1}'::JSON""", '"{""a"": 1}"', '{"a": 1}'),
        (f"[{LONG}, NULL]", f'"[{LONG}, NULL]"', f"[{LONG},null]"),
        ("{'a b': [[]::DOUBLE[], ['inf'::DOUBLE]]}", "\"{'a b': [[], [inf]]}\"", '{"a b":[[],["inf"]]}'),
        ("MAP {1: 'x'}", "{1=x}", '{"1":"x"}'),
        ("(1, 'x')", '"(1, x)"', '[1,"x"]'),
    ],
)
def test_a_value_prints_exactly(run, expression, csv, json):
    assert run("query", "--format", "csv", f"SELECT {expression} AS v") == (0, f"v\n{csv}\n", "")
    assert run("query", "--format", "jsonl", f"SELECT {expression} AS v") == (0, f'{{"v":{json}}}\n', "")


def test_repeated_names_lose_no_value(run):
    query = 'SELECT 1 AS a, 2 AS a, 3 AS "b,c"'
    assert run("query", "--format", "csv", query)[1] == 'a,a,"b,c"\n1,2,3\n'
    assert run("query", "--format", "jsonl", query)[1] == '{"a":1,"a_1":2,"b,c":3}\n'


def test_no_rows_leave_the_header(run):
    outputs = [run("query", "--format", each, "SELECT 1 AS a LIMIT 0")[1] for each in ("table", "csv", "jsonl")]
    assert outputs == ["a\n-\n", "a\n", ""]


def test_a_table_is_aligned_unambiguous_and_free_of_controls(run):
    rows = "('東京', 1.5), (NULL, 10), ('NULL', NULL), ('', 0), (chr(27) || '[2J' || chr(10), 0)"
    assert run("query", f"FROM (VALUES {rows}) AS t(city, n)")[1].splitlines() == [
        "city          n",
        "---------  ----",
        "東京        1.5",
        "NULL       10.0",
        "'NULL'     NULL",
        "''          0.0",
        r"\x1b[2J\n   0.0",
    ]


def test_a_long_table_is_whole(run):
    assert run("query", "FROM range(5000)")[1].split()[2:] == list(map(str, range(5000)))


def test_a_column_widens_for_later_rows(run):
    lines = run("query", "SELECT repeat('x', 1 + range // 1500 * 5) AS a, 'y' AS b FROM range(2000)")[1].splitlines()
    assert (lines[2], lines[1002], lines[-1]) == ("x  y", "x       y", "xxxxxx  y")


def test_wide_and_hidden_characters_are_aligned_throughout_a_long_table(run):
    texts = "['a', '東京', 'e\u0301', chr(9), '😀 ', NULL]"
    lines = run("query", f"SELECT {texts}[range % 6 + 1] AS a, 'x' AS b FROM range(30000)")[1].splitlines()
    assert lines[2:] == ["a      x", "東京   x", "e\u0301      x", "\\t     x", "'😀 '  x", "NULL   x"] * 5000


def test_records_are_numbered_across_batches(run):
    lines = run("query", "--format", "records", "SELECT range AS n, '' AS 東 FROM range(300000)")[1].splitlines()
    assert lines[-3:] == ["-- 300000", "n   299999", "東  ''"]


def test_a_plan_is_not_squeezed_into_a_cell(run):
    assert run("query", "EXPLAIN SELECT 1") == run("explain", "SELECT 1")
