"""Finding the table on a sheet. `_` is an empty cell."""

import datetime
import re
import tomllib

import openpyxl
import pytest
from openpyxl.worksheet.table import Table

import plait
from tests.sources.files.test_excel import saved, workbook

_ = None
DAY, NEXT = datetime.date(2024, 1, 31), datetime.date(2024, 2, 29)
PEOPLE = [["id", "name", "age"], [1, "Åse", 30], [2, "Bo", 41], [3, "Cy", 52]]
TOWNS = [["town", "land"], ["Oslo", "Norway"], ["Lund", "Sweden"], ["Ribe", "Denmark"]]
ORDERS = [["no", "order"], [1, "A-1"], [2, "A-2"]]


@pytest.fixture
def read(source):
    """Gives the names and then the rows."""

    def read(rows, *merged, change=lambda sheet: None, **options):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for each in merged:
            book.active.merge_cells(each)
        change(book.active)
        cursor = source({"t.xlsx": saved(book)}, csv=options).execute("FROM t")
        return [[column[0] for column in cursor.description], *map(list, cursor.fetchall())]

    return read


@pytest.mark.parametrize("table", [PEOPLE, TOWNS, ORDERS[:2]])
@pytest.mark.parametrize(
    "above",
    [
        [["Report"]],
        [["Report\nof May"], []],
        [[], [_, "Report"], ["As of May"], [], []],
        [[2024], []],
        [["Report"], ["Printed:", DAY], ["By:", "Ana"], []],
        [["Printed", DAY], []],
        [["Report", _, _, _, "Page 1"], []],
    ],
)
def test_titles_are_skipped(read, table, above):
    assert read([*above, *table]) == table


@pytest.mark.parametrize("table", [PEOPLE, TOWNS])
@pytest.mark.parametrize(
    "below",
    [
        [[], ["Source: the registry"]],
        [["Source: the registry"]],
        [[], [], ["Notes"], ["1) Rounded"], [], ["* Not counted twice"]],
        [[], ["Source:", "the registry"]],
        [[], ["All of these were counted in the spring."]],
    ],
)
def test_notes_below_are_skipped(read, table, below):
    assert read([*table, *below]) == table


@pytest.mark.parametrize("table", [PEOPLE, TOWNS, [["n"], [1], [2], [3]], [["town"], ["Oslo"], ["Lund"], ["Ribe"]]])
@pytest.mark.parametrize("place", ["F1", "F2", "F3", "F9", "A1048576", "B1048576", "XFD1048576"])
@pytest.mark.parametrize("value", ["check this", 7])
def test_a_cell_apart_from_the_table_is_skipped(read, table, place, value):
    assert read(table, change=lambda sheet: sheet.__setitem__(place, value)) == table


@pytest.mark.parametrize(
    "table",
    [
        [["land", 2021, 2022], ["Norway", 5.4, 5.5], ["Chile", 19.5, 19.6]],
        [["land", "2022", "2021", "code"], ["Norway", 5, 6, "NO"]],
        [["land", 2021], ["Norway", 5]],
        [["land", DAY, NEXT], ["Norway", 5, 6]],
        [["land", 1, 2, 3], ["Norway", 50, 60, 70]],
        [["town", "note"], ["Oslo", _], ["Lund", "old"], ["Ribe", _], ["Bonn", _]],
        [["town", "land", "n"], ["Oslo", _, _], ["Lund", "Sweden", 2], ["Ribe", _, _]],
        [["Name:", "Age:"], ["Bo", 4], ["Cy", 5]],
        [["a", "b"]],
    ],
)
def test_a_header_is_found(read, table):
    expected = [list(map(str, table[0])), *table[1:]]
    assert read(table) == read([["Report"], [], *table]) == expected


@pytest.mark.parametrize("table", [PEOPLE, TOWNS])
@pytest.mark.parametrize("place", [1, 2, 3])
def test_empty_rows_and_repeated_headers_are_skipped(read, table, place):
    for between in ([[]], [[" ", " "], []], [table[0]], [[], table[0]]):
        assert read([*table[:place], *between, *table[place:]]) == table


def test_a_sparse_row_after_an_empty_one_is_data(read):
    assert read([*TOWNS, [], ["Bonn"]]) == [*TOWNS, ["Bonn", _]]
    assert read([*PEOPLE, [], [4]]) == [*PEOPLE, [4, _, _]]
    with pytest.warns(plait.Warning, match="not yet"):
        assert read([["n"], [1], [], ["not yet"], [2]]) == [["n"], ["1"], ["not yet"], ["2"]]


def test_a_first_row_that_begins_with_a_number_is_data(read):
    assert read(PEOPLE[1:]) == NUMBERED


def test_missing_values_are_not_taken_for_units(read):
    assert read([["x", "y"], ["NA", "NA"], [1, 1], [2, 2]])[1] == [_, _]


def test_remarks_scattered_above_the_header_are_skipped(read):
    assert read([["some", _, "remarks"], [_, "and", "more"], *PEOPLE]) == PEOPLE


def test_a_column_without_a_name_is_kept_if_it_is_part_of_the_table(read):
    assert read([[_, "n"], ["a", 1], ["b", 2]]) == [["column0", "n"], ["a", 1], ["b", 2]]
    assert read([[_, "x", "y"], ["a", "b", "c"]]) == [["column0", "x", "y"], ["a", "b", "c"]]
    assert read([["id", _, "n"], [1, "a", 5]]) == [["id", "column1", "n"], [1, "a", 5]]
    assert read([["n"], [1, "late"], [2]]) == [["n", "column1"], [1, "late"], [2, _]]
    assert read([["town"], ["Oslo"], ["Lund", "old"], ["Ribe"]])[1:] == [["Oslo", _], ["Lund", "old"], ["Ribe", _]]


def test_a_header_of_two_rows_names_the_groups(read):
    rows = [["land", 2023, _, 2024, _, "all"], [_, "H1", "H2", "H1", "H2"], ["Norway", 1, 2, 3, 4, 10]]
    expected = [["land", "2023 H1", "2023 H2", "2024 H1", "2024 H2", "all"], rows[2]]
    assert read(rows, "A1:A2", "B1:C1", "D1:E1", "F1:F2") == expected
    assert read([[_, 2023, _, 2024], ["land", *rows[1][1:], "all"], rows[2]]) == [
        [*expected[0][:-1], "2024 all"],
        rows[2],
    ]


def test_a_merged_label_fills_its_rows_and_a_merged_number_counts_once(read):
    rows = [["Freight"], ["area", "day", "item", "fee"], ["North", DAY, "a", 100], [_, _, "b"], [], [_, _, "c", "7"]]
    assert read([*rows, [_, _, "d"]], "A1:D1", "A3:A6", "B3:B4", "D3:D5", "D6:D7")[1:] == [
        ["North", DAY, "a", 100],
        ["North", DAY, "b", _],
        ["North", _, "c", 7],
        [_, _, "d", _],
    ]


def test_a_merged_amount_counts_once_however_it_is_stored(read):
    rows = [["k", "fee", "hours"], ["a", "$100", datetime.time(2)], ["b"], ["c", "$5", datetime.timedelta(hours=30)]]
    assert read(rows, "B2:B3", "C2:C3", decimal=".")[1:3] == [["a", 100, datetime.timedelta(hours=2)], ["b", _, _]]


def test_a_value_that_a_merged_cell_hides_is_not_read(read):
    def merge(sheet):
        sheet.merged_cells.add("B2:C3")

    assert read([["k", "a", "b"], ["x", 1, 2], ["y", 3, 4]], change=merge)[1:] == [["x", 1, _], ["y", _, _]]


def test_a_range_that_is_formatted_as_a_table_is_the_table(read):
    def formatted(ref, totals=None):
        return lambda sheet: sheet.add_table(Table(displayName="people", ref=ref, totalsRowCount=totals))

    rows = [["Made by", "Ana"], ["Checked", "never"], *PEOPLE, ["Total", _, 123], ["see", _, _]]
    assert read(rows, change=formatted("A3:C7", 1)) == PEOPLE
    # A program may add rows without widening the range.
    assert read(PEOPLE, change=formatted("A1:C2")) == PEOPLE


SIDE_BY_SIDE = [[*left, _, *right] for left, right in zip(PEOPLE, [*ORDERS, []], strict=True)]
NUMBERED = [["column0", "column1", "column2"], *PEOPLE[1:]]


@pytest.mark.parametrize(
    ("rows", "meanings"),
    [
        ([*PEOPLE, [], *ORDERS], [PEOPLE, ORDERS]),
        ([*ORDERS, [], [], *PEOPLE], [ORDERS, PEOPLE]),
        ([*TOWNS, [], *PEOPLE], [TOWNS, PEOPLE]),
        ([*PEOPLE, [], *TOWNS], [PEOPLE, TOWNS]),
        ([["Old"], *PEOPLE, [], ["New"], *ORDERS], [PEOPLE, ORDERS]),
        ([*PEOPLE, [], *ORDERS, [], *TOWNS], [PEOPLE, TOWNS]),
        (SIDE_BY_SIDE, [ORDERS, None, PEOPLE]),
        ([["Report"], [], *PEOPLE[1:]], [None, NUMBERED]),
        ([["Ann", 1990], ["Bo", 1985]], [None, [["column0", "column1"], ["Ann", 1990], ["Bo", 1985]]]),
        ([*PEOPLE, ["Total", _, 123]], [None, PEOPLE]),
        ([*PEOPLE, ["Total", _, 123], ["Average", _, 41]], [None, PEOPLE]),
        ([*PEOPLE[:2], ["North total", _, 30], *PEOPLE[2:], [], ["Grand total", _, 123]], [None, PEOPLE]),
        ([*PEOPLE, [_, _, 123]], [[*PEOPLE, [_, _, 123]], PEOPLE]),
        ([*PEOPLE, ["some"], [_, _, "remarks"]], [None, PEOPLE]),
        ([PEOPLE[0], ["no.", "text", "years"], *PEOPLE[1:]], [PEOPLE, None, [["no.", "text", "years"], *PEOPLE[1:]]]),
        ([["towns"], [], ["town"], ["Oslo"]], [[["towns"], ["town"], ["Oslo"]], [["town"], ["Oslo"]]]),
        (
            [["a", "b"], ["c", "d", "e"], ["f", "g", "h"]],
            [[["a", "b", "column2"], ["c", "d", "e"], ["f", "g", "h"]], [["c", "d", "e"], ["f", "g", "h"]]],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is read as text")
def test_each_option_that_a_refusal_names_gives_its_table(read, rows, meanings):
    with pytest.raises(plait.DataError, match=r"t\.xlsx: .* under \[sources\.f\]") as refusal:
        read(rows)
    option = r'\w+ = (?:"[^"]*"|\[.*?\]|\w+)'
    offered = re.findall(rf"{option}(?:, {option})?(?= [}}radt])", str(refusal.value))
    assert len(offered) == len(meanings)
    for options, meaning in zip(offered, meanings, strict=True):
        found = read(rows, **tomllib.loads(f"csv = {{ {options} }}")["csv"])
        assert found == meaning or meaning is None


def test_the_refusal_of_facts_above_the_table_says_to_skip_them(read):
    rows = [["Account", 12], ["Period", "May"], [], *PEOPLE]
    with pytest.raises(plait.DataError, match=r"\{ skip_rows = 3 \}"):
        read(rows)
    assert read(rows, skip_rows=3) == PEOPLE


def test_a_range_may_be_open_at_the_bottom_and_must_be_well_formed(read, source):
    assert read([["x", "y"], *[["z", *row] for row in PEOPLE]], range="b2:c") == [row[:2] for row in PEOPLE]
    with pytest.raises(plait.ProgrammingError, match='such as "B4:F20"'):
        source({"t.xlsx": workbook(t=PEOPLE)}, csv={"range": "2-4"})
