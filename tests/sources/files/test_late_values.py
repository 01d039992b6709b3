"""A value or a key beyond the sample gives the table that a sample with it would have given."""

import contextlib
import datetime
import warnings

import pytest

import plait
from plait.sources import learning
from plait.sources.files import csv_files, json_files
from plait.sources.files.session import FileSession
from tests.sources.files.test_excel import workbook

ROWS = 300


@pytest.fixture(autouse=True)
def short_first_look(monkeypatch):
    """Plait looks at 100 rows at first, and at 200 for what those leave open."""
    for module in (csv_files, json_files):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 100)
        monkeypatch.setattr(module, "EARLY_ROWS", 200)


@pytest.fixture
def restarts(monkeypatch):
    made, widened = [], learning.widened
    monkeypatch.setattr(learning, "widened", lambda *arguments: made.append(arguments) or widened(*arguments))
    return made


def csv(values):
    return "id;v\n" + "".join(f"{number};{value}\n" for number, value in values)


def jsonl(values):
    return "".join(f'{{"id": {number}, "v": {value}}}\n' for number, value in values)


def answer(connection, query):
    """The types and the rows."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is read as text")
        cursor = connection.execute(query)
        rows = cursor.fetchall()
    return [str(column[1]) for column in cursor.description], rows


@pytest.mark.parametrize(
    ("write", "usual", "late", "type_"),
    [
        (csv, "1", ["1.5"], "DOUBLE"),
        (csv, "1", ["1,5", "1.234,5"], "DOUBLE"),
        (csv, "1", ["007"], "VARCHAR"),
        (csv, "1", ["9007199254740993", "1.5"], "DECIMAL(38,1)"),
        (csv, "1", ["1.5", "2.5.", "3.5"], "VARCHAR"),
        (csv, "1", ["x\0" * 1000], "VARCHAR"),
        (csv, "1.5", ["1,234.5"], "DOUBLE"),
        (csv, "1.5", ["new"], "VARCHAR"),
        (csv, "$1.5", ["€1.5"], "VARCHAR"),
        (csv, "true", ["1"], "VARCHAR"),
        (csv, "2024-01-31", ["2024-01-31 10:00:00"], "TIMESTAMP"),
        (csv, "2024-01-31", ["2024/2/1"], "DATE"),
        (csv, "2024-01-31 10:00:00", ["2024-01-31 10:00:00+01"], "VARCHAR"),
        (csv, "31/01/2024", ["01/31/2024"], "VARCHAR"),
        (csv, "", ["5"], "BIGINT"),
        (csv, "NA", ["5"], "BIGINT"),
        (csv, "1", ["NA", "+2"], "BIGINT"),
        (csv, "1", ["NA", "NO"], "VARCHAR"),
        (csv, "9:30", ["25:00"], "INTERVAL"),
        (csv, "$5", ["$5,50"], "DOUBLE"),
        (csv, "", ["5", "five"], "VARCHAR"),
        (csv, "", ["31 Jan 2024"], "DATE"),
        (jsonl, "1", ["1.5"], "DOUBLE"),
        (jsonl, "1", ['"007"'], "JSON"),
        (jsonl, "-1", [str(2**64 - 1)], "HUGEINT"),
        (jsonl, "0.5", ["9007199254740993"], "DECIMAL(38,1)"),
        (jsonl, "true", ["2"], "JSON"),
        (jsonl, '"a"', ["2"], "JSON"),
        (jsonl, '"2024-01-31"', ['"soon"'], "VARCHAR"),
        (jsonl, '"2024-01-31"', ['"2024-01-31T10:00:00"'], "TIMESTAMP"),
        (jsonl, "null", ["5"], "BIGINT"),
        (jsonl, "null", ['"2024-01-31"'], "DATE"),
        (jsonl, "null", ['{"a": [1]}'], "STRUCT(a BIGINT[])"),
        (jsonl, "[]", ["[1]"], "BIGINT[]"),
        (jsonl, "[1]", ["[1.5]"], "DOUBLE[]"),
        (jsonl, "[1]", ["1"], "JSON"),
        (jsonl, '{"a": 1}', ['{"b": 2}', "{}", '{"c": 3}'], "STRUCT(a BIGINT, b BIGINT, c BIGINT)"),
        (jsonl, '{"a": 1}', ["1", "{}"], "JSON"),
        (jsonl, '{"a": 1}', ['{"A": 1}'], "JSON"),
        (jsonl, '[{"a": {"b": 1}}]', ['[{"a": {"c": true}}]'], "STRUCT(a STRUCT(b BIGINT, c BOOLEAN))[]"),
        (jsonl, '{"a": 0.5, "b": 1}', ['{"a": 9007199254740993}'], "STRUCT(a DECIMAL(38,1), b BIGINT)"),
    ],
    ids=lambda each: getattr(each, "__name__", None) or ascii(each)[:30],
)
def test_a_late_value_widens_as_an_early_one_would(source, restarts, write, usual, late, type_):
    values = list(enumerate([usual] * ROWS + late))
    early = values[:1] + values[ROWS:] + values[1:ROWS]
    connection = source({f"late.{write.__name__}": write(values), f"early.{write.__name__}": write(early)})
    expected = answer(connection, "SELECT v FROM early ORDER BY id")
    assert (expected[0], restarts) == ([type_], [])
    assert answer(connection, "SELECT v FROM late ORDER BY id") == expected
    assert len(restarts) == 1


@pytest.mark.parametrize("pushdown", ["cost", "largest", "smallest", "copy"])
@pytest.mark.parametrize("write", [csv, jsonl])
def test_a_late_value_counts_also_in_a_row_that_is_filtered_out(put, tmp_path, write, pushdown):
    put({f"t.{write.__name__}": write(enumerate([1] * ROWS + [1.5]))})
    for query in ("SELECT v FROM t WHERE id = 7", "SELECT sum(v) FROM t WHERE id < 1", "SELECT min(v) FROM t"):
        with plait.connect(sources={"f": tmp_path}, pushdown=pushdown) as connection:
            assert answer(connection, query) == (["DOUBLE"], [(1.0,)])


def test_late_values_in_many_columns_and_files_cost_one_restart(source, restarts):
    def file(late):
        return "a,b,c\n" + "1,1,1\n" * ROWS + ",".join("0.5" if at == late else "0" for at in range(3))

    connection = source({f"t/{late}.csv": file(late) for late in range(3)})
    assert connection.execute("SELECT sum(a), sum(b), sum(c) FROM t").fetchall() == [(3 * ROWS + 0.5,) * 3]
    assert len(restarts) == 1


def test_late_keys_become_columns_with_one_restart(source, restarts):
    content = '{"a": 1}\n' * ROWS + '{"b": "2024-01-31"}\n' + '{"a": 1}\n' * ROWS + '{"c": 3, "a": 0.5}\n'
    rows = source({"t.jsonl": content}).execute("FROM t").fetchall()
    assert set(rows) == {(0.5, None, 3), (1.0, None, None), (None, datetime.date(2024, 1, 31), None)}
    assert len(restarts) == 1


def test_a_late_key_that_the_query_cannot_see_needs_no_restart(source, restarts):
    connection = source({"t.jsonl": '{"a": 1}\n' * ROWS + '{"b": 2}\n'})
    assert (connection.execute("SELECT sum(a) FROM t").fetchall(), restarts) == ([(ROWS,)], [])


@pytest.mark.parametrize(
    ("name", "content", "expression"),
    [
        ("t.jsonl", '{"a": 1}\n' * ROWS + '{"b": 5}', "sum(b)"),
        ("t.jsonl", '{"a": {"b": 1}}\n' * ROWS + '{"a": {"c": 5}}', "sum(a.c)"),
        ("t.jsonl", '{"a": null}\n' * ROWS + '{"a": 5}', "sum(a)"),
        ("t.csv", "id,a\n" + "1,\n" * ROWS + "1,5", "sum(a)"),
    ],
    ids=["key", "nested key", "null", "empty"],
)
def test_a_query_may_rely_on_what_only_late_rows_show(source, name, content, expression):
    connection = source({name: content})
    assert connection.execute(f"SELECT {expression} FROM t").fetchall() == [(5,)]
    with pytest.raises(plait.ProgrammingError, match='"typo"'):
        connection.execute("SELECT typo FROM t")


def test_an_override_may_name_a_late_key(source, restarts):
    connection = source({"t.jsonl": '{"a": 1}\n' * ROWS + '{"b": 2}\n'}, types={"t.b": "INTEGER"})
    assert (connection.execute("SELECT max(b) FROM t").fetchall(), restarts) == ([(2,)], [])


@pytest.mark.parametrize(
    ("write", "usual", "late", "expression", "value"),
    [
        (csv, "", "5", "sum(v)", 5),
        (csv, "01/02/2024", "01/13/2024", "min(v)", datetime.date(2024, 1, 2)),
        (csv, "1,234", "1,5", "max(v)", 1.5),
        (jsonl, "null", "5", "sum(v)", 5),
        (jsonl, '{"a": 1}', '{"b": 5}', "sum(v.b)", 5),
    ],
)
def test_later_rows_settle_what_the_sample_leaves_open(source, write, usual, late, expression, value):
    connection = source({f"t.{write.__name__}": write(enumerate([usual] * 150 + [late]))})
    assert connection.execute(f"SELECT {expression} FROM t").fetchall() == [(value,)]


@pytest.mark.parametrize(("write", "empty", "text"), [(csv, "", "call at 5"), (jsonl, "null", '"call at 5"')])
def test_late_text_in_an_empty_column_needs_no_restart(source, restarts, write, empty, text):
    connection = source({f"t.{write.__name__}": write(enumerate([empty] * ROWS + [text]))})
    assert (connection.execute("SELECT max(v) FROM t").fetchall(), restarts) == ([("call at 5",)], [])


def test_what_one_partition_taught_is_kept_when_another_widens(source):
    files = {f"t/p={p}/a.csv": csv(enumerate(["1"] * ROWS + [late])) for p, late in enumerate(["1.5", "x1", "2"])}
    connection = source(files)
    found = [answer(connection, f"SELECT max(v) FROM t WHERE p = {p}")[1] for p in (0, 1, 2, 0)]
    assert found == [[(1.5,)], [("x1",)], [("2",)], [("1.5",)]]


def test_a_file_that_comes_later_widens_too(anywhere, put):
    connection, folder = anywhere({"t/1.csv": csv([(1, 1)]), "u/1.json": jsonl([(1, 1)])})
    assert connection.execute("FROM t, u").fetchall() == [(1, 1, 1, 1)]
    put({folder / "t/2.csv": csv([(2, 2.5)]), folder / "u/2.json": '{"w": true}'})
    assert connection.execute("FROM t, u WHERE t.id = 2 AND u.id IS NULL").fetchall() == [(2, 2.5, None, None, True)]


@pytest.mark.parametrize("query", ["FROM t ORDER BY a", "SELECT a, b FROM t ORDER BY a"])
@pytest.mark.parametrize(
    ("extension", "first", "second"),
    [("csv", "a\nx\n", "b,a\n5,y\n"), ("parquet", {"a": ["x"]}, {"a": ["y"], "b": [5]})],
)
def test_a_column_that_a_new_file_adds_appears(source, put, query, extension, first, second):
    connection = source({f"t/1.{extension}": first})
    assert connection.execute("FROM t").fetchall() == [("x",)]
    put({f"t/2.{extension}": second})
    assert connection.execute(query).fetchall() == [("x", None), ("y", 5)]


def test_a_late_value_makes_a_column_of_one_without_a_name(source):
    connection = source({"t.csv": "a,b,\n" + "1,2,\n" * ROWS + "1,2,late\n"})
    assert connection.execute(f"FROM t OFFSET {ROWS}").fetchall() == [(1, 2, "late")]


def test_a_stream_waits_for_the_late_values_among_its_first_rows(source):
    connection = source({"t.csv": "v\n" + "1\n" * 500_000 + "1.5\n"})
    assert connection.execute("FROM t").fetch_record_batch().read_all()["v"][-1].as_py() == 1.5


@pytest.mark.parametrize("write", [csv, jsonl])
def test_an_override_stays_fixed(source, write):
    files = {f"t.{write.__name__}": write([(1, 1)] * ROWS + [(2.5, 1.5)])}
    connection = source(files, types={"t.v": "DECIMAL(4, 1)"})
    assert answer(connection, "SELECT max(id), max(v) FROM t") == (["DOUBLE", "DECIMAL(4,1)"], [(2.5, 1.5)])
    with pytest.raises(plait.DataError, match=r"t\.v is declared INTEGER but holds '1\.5'"):
        source(files, types={"t.v": "INTEGER"}).execute("FROM t").fetchall()


def test_a_late_stray_is_warned_of(source):
    connection = source({"t.csv": csv(enumerate([*range(ROWS), "new"]))})
    with pytest.warns(plait.Warning, match='null = "new"'):
        assert connection.execute("SELECT max(v) FROM t").fetchall() == [("new",)]


def test_a_sheet_is_typed_by_all_of_its_rows(source, put):
    connection = source({"t.xlsx": workbook(s=[["n"], *[[1]] * ROWS, [1.5]])})
    assert connection.execute("SELECT sum(n) FROM t").fetchall() == [(ROWS + 1.5,)]
    put({"t.xlsx": workbook(s=[["n"], *[[1]] * ROWS, [1.5], ["x"]])})
    assert answer(connection, "SELECT min(n), max(n) FROM t")[1] == [("1", "x")]


def test_a_late_value_fails_a_stream_that_has_begun_but_not_the_next(source):
    connection = source({"t.csv": "v\n" + "1\n" * 2_000_000 + "1.5\n"})
    with pytest.raises(plait.DataError, match=r"f\.t\.v holds '1\.5'.*Run the query again"):
        list(connection.execute("FROM t").fetch_record_batch())
    with contextlib.closing(connection.execute("FROM t").fetch_record_batch()) as reader:
        assert reader.read_all()["v"][-1].as_py() == 1.5


@pytest.mark.parametrize("usual", ["1", "1.5", "true", "2024-01-31", "2024-01-31 10:00:00"])
@pytest.mark.parametrize("condition", ["v LIKE 'n%'", "v = 'new'"])
def test_a_query_may_take_a_column_for_the_text_that_it_later_is(source, usual, condition):
    rows = csv((number, "new" if number == ROWS else usual) for number in range(2 * ROWS))
    assert answer(source({"t.csv": rows}), f"SELECT id FROM t WHERE {condition}")[1] == [(ROWS,)]


def test_a_mistake_that_is_not_about_types_reads_no_further(source, monkeypatch):
    connection = source({"t.csv": csv((number, 1) for number in range(ROWS))})
    monkeypatch.delattr(FileSession, "_widened")
    with pytest.raises(plait.ProgrammingError, match="lenght"):
        connection.execute("SELECT lenght(v) FROM t")
