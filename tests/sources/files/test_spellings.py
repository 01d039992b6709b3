"""The type and the values that a column of texts is given."""

import random
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

import plait
from plait import embedded
from plait.sources.files import spellings

MARCH = datetime(2024, 3, 5, 8, 15, tzinfo=UTC)
LATE = datetime(2024, 3, 25, 20, 15)
COLUMNS = {
    "9|NA|10|N/A|NULL|\\N|#DIV/0!| n/a |-": [9, None, 10, *[None] * 6],
    "1.5|NA": [1.5, None],
    "9|#NV|10|#WERT!|#N/D": [9, None, 10, None, None],
    "\u20135|10": [-5.0, 10.0],
    "true|NULL": [True, None],
    "2024-01-31|NaT": [date(2024, 1, 31), None],
    "9:30|N/A": [time(9, 30), None],
    "NO|NA|NULL": ["NO", "NA", "NULL"],
    "NA|NA": ["NA", "NA"],
    "+9|-3|0": [9, -3, 0],
    "+9|+10": [9, 10],
    "+9|-0.5|+1e3": [9.0, -0.5, 1000.0],
    "+1,234.5|\u22122": [1234.5, -2.0],
    "+4712345678|112": ["+4712345678", "112"],
    "+4712345678|-1": [4712345678, -1],
    "9%|10.1 %|-0.7%|0|(5%)": [0.09, 0.101, -0.007, 0.0, -0.05],
    "9,5%|10%": [0.095, 0.1],
    "9|(3)|4-": [9.0, -3.0, -4.0],
    "1,234,567|12,34,567": [1234567.0, 1234567.0],
    "200.000.000|1": [2e8, 1.0],
    "1 234|12": [1234.0, 12.0],
    "$.50|$2": [0.5, 2.0],
    "776|1,250": [776.0, 1250.0],
    "776|1.250": [776.0, 1250.0],
    "18446744073709551615|5": [2**64 - 1, 5],
    "12345678901234567.89|1": [Decimal("12345678901234567.89"), Decimal(1)],
    "99999999999999.99|1e-3": [Decimal("99999999999999.99"), Decimal("0.001")],
    "0.12345678901234567890123": [Decimal("0.12345678901234567890123")],
    "0.10000000000000001|1700000000.1234567|0.10000000000000000555": [0.1, 1700000000.1234567, 0.1],
    "0.33333333333333333333|1e-300": [1 / 3, 1e-300],
    "9:30|10:15:05.5": [time(9, 30), time(10, 15, 5, 500000)],
    "9:30 AM|12:05am|1:00:30 pm": [time(9, 30), time(0, 5), time(13, 0, 30)],
    "8:00:00|101:00:00|-1:30|37:30": [timedelta(hours=each) for each in (8, 101, -1.5, 37.5)],
    "1 day, 6:00:00|0 days 02:00:00|-1 days +23:00:00|3 days": [timedelta(hours=each) for each in (30, 2, -1, 72)],
    "PT1H30M|P1DT6H|PT90M|PT1.5S|P2D": [timedelta(seconds=each) for each in (5400, 108000, 5400, 1.5, 172800)],
    "2024-03-05 08:15:00 UTC|2024-03-05 09:15:00 +0100|2024-03-05T03:15 -05:00|2024-03-05 08:15Z": [MARCH] * 4,
    "2024-03-05 08:15:00 +0000 UTC|2024-03-05 10:15:00 GMT+02:00": [MARCH] * 2,
    "Tue, 05 Mar 2024 08:15:00 GMT|5 Mar 2024 9:15 +0100": [MARCH] * 2,
    "3/25/2024 8:15 PM|3/25/2024, 20:15:00": [LATE] * 2,
    "25.03.24 20:15|01.03.24 00:00": [LATE, datetime(2024, 3, 1)],
    "2024-03-25 8:15|2024/3/25": [datetime(2024, 3, 25, 8, 15), datetime(2024, 3, 25)],
    "1/15/21|12/31/99": [date(2021, 1, 15), date(1999, 12, 31)],
    "15/1/21|2/3/22": [date(2021, 1, 15), date(2022, 3, 2)],
    "15/01/21|31/12/21|28/03/22": [date(2021, 1, 15), date(2021, 12, 31), date(2022, 3, 28)],
    "99-12-31|01-02-03": [date(1999, 12, 31), date(2001, 2, 3)],
    "31-Jan-24|5-FEB-98": [date(2024, 1, 31), date(1998, 2, 5)],
    "1/1/2020|01/01/2021": [date(2020, 1, 1), date(2021, 1, 1)],
    "March 5, 2024|Mar 6 2024": [date(2024, 3, 5), date(2024, 3, 6)],
    "2:1|3:0": ["2:1", "3:0"],
}


def table(texts):
    return "v;other\n" + "".join(f"{text};x\n" for text in texts.split("|"))


def test_a_column_is_read_as_it_is_spelled(source):
    connection = source({f"t{at}.csv": table(texts) for at, texts in enumerate(COLUMNS)})
    for at, (texts, values) in enumerate(COLUMNS.items()):
        read = [value for (value,) in connection.execute(f"SELECT v FROM t{at}").fetchall()]
        assert (read, list(map(type, read))) == (values, list(map(type, values))), texts


def test_instants_keep_their_nanoseconds(source):
    connection = source({"t.csv": table("2024-03-05T09:15:00.1234567+01:00|2024-03-05 08:15:00.123456789 UTC")})
    start = int(MARCH.timestamp()) * 10**9
    assert connection.execute("SELECT epoch_ns(v) FROM t").fetchall() == [(start + 123456700,), (start + 123456789,)]


@pytest.mark.parametrize(
    ("texts", "readings"),
    [
        ("1/2/21", [date(2021, 2, 1), date(2021, 1, 2)]),
        ("01/02/2024 10:00", [datetime(2024, 2, 1, 10), datetime(2024, 1, 2, 10)]),
        ("21/01/15|22/03/28", [date(2015, 1, 21), date(2021, 1, 15)]),
        ("05/01/01|24/06/01", [date(2001, 1, 5), date(2005, 1, 1)]),
        ("1,234|2,500", [1.234, 1234]),
        ("1.234|2", [1.234, 1234]),
    ],
)
def test_an_error_names_the_option_for_each_reading(source, texts, readings):
    with pytest.raises(plait.DataError) as raised:
        source({"t.csv": table(texts)}).execute("FROM t").fetchall()
    options = re.findall(r'(date_format|decimal) = "(.*?)"', str(raised.value))
    found = [source({}, csv={key: value}).execute("SELECT v FROM t").fetchone()[0] for key, value in options]
    assert sorted(found) == sorted(readings)


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("a,b\n01/02/2024,01/31/2024\n", (date(2024, 1, 2), date(2024, 1, 31))),
        ("a;b\n1,234;2,5\n", (1.234, 2.5)),
        ("a\tb\n1.500\t2,5\n12\t3,5\n", (1500, 2.5)),
        ('a,b\n1.500,"1.234,5"\n12,3\n', (1500, 1234.5)),
        ("a\tb\n1.25\t2,5\n", (1.25, 2.5)),
        ('a,b\n"1,234",2.5\n', (1234, 2.5)),
        ('a,b\n"6,718",x\n776,y\n', (6718, "x")),
        ('a,b\n"1,50",x\n', (1.5, "x")),
    ],
)
def test_the_rest_of_the_table_may_settle_a_spelling(source, content, row):
    assert source({"t.csv": content}).execute("FROM t").fetchone() == row


@pytest.mark.parametrize(
    ("spelling", "texts"),
    [
        (spellings.BOOLEAN, ["true", "FALSE", "1"]),
        (spellings.INTEGER, ["0", "-10", "0x1F", "9223372036854775807"]),
        (spellings.NUMBER, ["0.5", "-1e3", "nan", "99999999999999.99", "9007199254740993", "0.1234567890123456789"]),
        (spellings.ISO[0], ["2024-02-29", "0001-01-01"]),
        (spellings.ISO[1], ["2024-02-29 10:00:00.5", "2024-02-29T10", "2024-02-29T23:59"]),
        (spellings.ISO[2], ["2024-02-29 10:00:00+01:00", "2024-02-29T10Z", "2024-02-29T10:00-0130"]),
    ],
    ids=lambda each: getattr(each, "type", ""),
)
def test_a_quick_cast_agrees_with_its_spelling(spelling, texts):
    chance, marks = random.Random(0), ["", "", *"0019.-+ eT:"]
    for _ in range(1500):
        text = chance.choice(texts[:20])
        at = chance.randint(0, len(text))
        texts = [*texts, text[:at] + chance.choice(marks) + text[at + chance.randint(0, 1) :]]
    quick = {text: cast for text in set(texts) - {""} if (cast := spelling.quick(pa.array([None, text]))) is not None}
    assert quick
    with embedded.scratch() as cursor:
        cursor.register(
            "cast", pa.table({"v": list(quick), "quick": pa.concat_arrays([it[1:] for it in quick.values()])})
        )
        assert (
            cursor.execute(f'SELECT v FROM "cast" WHERE quick IS DISTINCT FROM {spelling.value("v")}').fetchall() == []
        )
