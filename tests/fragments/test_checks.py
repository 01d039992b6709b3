"""Mistakes in `[tables]` and `each`, and what `plait check` finds."""

import pytest

import plait
from plait.cli import main
from tests.federations import fragment, write


@pytest.fixture
def declare(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/low.csv").write_text("id,name\n1,a\n12,b\n,c\n")
    (tmp_path / "data/high.csv").write_text("id\n10\n11\n")
    return lambda *fragments, **keys: write(tmp_path, {"s": "data"}, tables={"t": {"fragments": [*fragments], **keys}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"form": "s.low"}, 'Unknown key "form" in fragment 1 of table "t". Did you mean "from"'),
        ({"where": "id > 1"}, 'has no "from"'),
        ({"from": "low"}, "must be a table with its source"),
        ({"from": ["s.low", "S.high"]}, "names one source twice"),
        ({"from": "s{n}.low"}, 'no such source has "each"'),
        ({"from": "t.low"}, 'There is no source "t"'),
        ({"from": "s.lwo"}, 'There is no table "s.lwo". Did you mean "s.low"'),
        ({"from": "s.low", "where": "idd > 1"}, 'In "where" of s.low in table "t": There is no column "idd". Did'),
        ({"from": "s.low", "where": "id >"}, 'In "where" of s.low in table "t": Syntax error'),
        ({"from": "s.low", "where": "true), (false"}, "not one condition"),
        ({"from": "s.low", "where": "id IN (SELECT 1)"}, "may depend on the row alone"),
        ({"from": "s.low", "where": "random() < id"}, "may depend on the row alone"),
        ({"from": "s.low", "where": "current_date > '2020-01-01'"}, "current_date"),
        ({"from": "s.low", "where": "nosuch(id)"}, "nosuch"),
        ({"from": "s.low", "constants": {"id": "one"}}, 'A constant "id" of table "t" is no BIGINT'),
        ({"from": "s.low", "constants": {"id": [1]}}, "must be a text, a number"),
    ],
)
def test_a_mistake_in_a_fragment_is_named(declare, keys, message):
    with pytest.raises(plait.ProgrammingError, match=message), plait.connect(declare(keys)) as con:
        con.execute("FROM t")


@pytest.mark.parametrize(
    ("name", "each", "message"),
    [
        ("s", {"n": [1]}, "must hold {n}"),
        ("s{n}", {"n": "abc"}, "must be a list"),
        ("s{n}", {"n": [1.5]}, "must be a text or a whole number"),
        ("s{n}", {"n": ["a", "A"]}, 'already a source "sa"'),
        ("s{n}{m}", {"n": [0] * 200, "m": [0] * 200}, "more than 10,000 sources"),
    ],
)
def test_a_mistake_in_a_pattern_is_named(name, each, message):
    with pytest.raises(plait.ProgrammingError, match=message):
        plait.connect(sources={name: {"url": "x.csv", "each": each}})


def test_a_patterns_value_stays_text(tmp_path):
    (tmp_path / "o'b c.csv").write_text("owner\no'b c\nother\n")
    sources = {"s_{who}": {"url": "{who}.csv", "each": {"who": ["o'b c"]}}}
    file = write(tmp_path, sources, tables={"t": {"fragments": [fragment("s_{who}.{who}", "owner = '{who}'")]}})
    with plait.connect(file) as con:
        assert con.execute("FROM t").fetchall() == [("o'b c", "o'b c")]
        assert con.execute("SHOW TABLES").fetchall()[-1] == ("t",)


@pytest.mark.parametrize(
    ("low", "high", "status", "told"),
    [
        ("id < 10", "id > 9", 0, ""),
        ("id < 10 AND name = 'a'", "id >= 10 OR name <> 'a'", 0, ""),
        ("id % 2 = 0", "id % 2 = 1", 0, ""),
        ("id <= 10", "id >= 10", 1, "Error: The conditions of s.low (id <= 10) and s.high (id >= 10) overlap"),
        ("id < 0 OR id IS NULL", "id > 0 OR id IS NULL", 1, "overlap"),
        ("id < 10", "name IN ('a', 'b')", 1, "overlap"),
        ("xor(id, 1) < 10", "xor(id, 1) >= 10", 0, "are not known to exclude each other"),
    ],
)
def test_check_finds_overlapping_conditions(declare, capsys, low, high, status, told):
    file = declare(fragment("s.low", low), fragment("s.high", high))
    assert main(["check", "-f", str(file)]) == status
    err = capsys.readouterr().err
    assert told in err and ("conditions" in err) == bool(told)
    assert 's.high has no column name, so "t" has NULL there' in err


def test_check_with_data_counts_the_rows_in_the_wrong_fragment(declare, capsys):
    file = declare(fragment("s.low", "id < 10"), fragment("s.high", "id = 10"), fragment("s.high", "id = 11"))
    assert (main(["check", "-f", str(file)]), main(["check", "--data", "-f", str(file)])) == (0, 1)
    errors = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Error")]
    assert errors == ["Error: s.low holds 2 rows outside its condition, id < 10. Queries leave them out."]


@pytest.mark.parametrize("where", ["day >= '2025-13-01'", "day IN ('2025-13-01')", "'2025-13-01' < day OR day IS NULL"])
def test_a_bound_that_is_no_value_of_its_column_is_named(tmp_path, where):
    tables = {"t": {"columns": {"day": "DATE"}, "fragments": [fragment("s.t", where)]}}
    with (
        plait.connect(write(tmp_path, {"s": "t.csv"}, tables=tables)) as con,
        pytest.raises(plait.ProgrammingError, match=r"""of s\.t in table "t": '2025-13-01' is no DATE"""),
    ):
        con.execute("FROM t")
