"""The ways in which a file writes numbers and dates as text.

One expression both detects a spelling in the sample and converts the column, so a later value that detection would
have turned down is noticed. DuckDB's cast alone would round 1.5 to an integer and drop the zeros of 007.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.embedded import quote_text
from plait.sources.duckdb.session import DuckDBSession, text_list


@dataclass(frozen=True)
class Spelling:
    type: str
    pattern: str
    mark: str | None = None
    """The decimal mark of a number as accountants write it: with groups of digits, a currency sign, or in brackets."""
    formats: tuple[str, ...] = ()
    """For `strptime`."""

    def text(self, raw: str) -> str:
        """The text `raw` as DuckDB's cast reads it, or NULL if it is spelled otherwise."""
        plain = raw
        if self.mark:
            sign = f"CASE WHEN regexp_matches({raw}, '^[^0-9]*[{_MINUS}(]|- *$') THEN '-' ELSE '' END"
            digits = f"regexp_replace({raw}, '^[^0-9]+|[^0-9]+$|[^-0-9eE{self.mark}]', '', 'g')"
            plain = f"{sign} || replace({digits}, ',', '.')"
        elif self.formats:
            plain = f"try_strptime(trim({raw}), {text_list(self.formats)})"
        return f"CASE WHEN {matches(raw, self.pattern)} THEN {plain} END"

    def value(self, raw: str) -> str:
        return f"TRY_CAST({f'trim({self.text(raw)})' if self is BOOLEAN else self.text(raw)} AS {self.type})"

    def in_currency(self, sign: str) -> "Spelling":
        """This spelling, restricted to one currency sign, or to none if `sign` is empty."""
        return replace(self, pattern=self.pattern.replace(_CURRENCY, re.escape(sign)))


def matches(raw: str, pattern: str) -> str:
    return f"regexp_full_match({raw}, {quote_text(f' *(?:{pattern}) *')})"


# A DOUBLE holds 15 digits. More before the decimal mark are taken for a code, as are leading zeros and "+47".
_WHOLE = "(?:0|[1-9][0-9]{0,14})"
_EXPONENT = "(?:[eE][-+]?[0-9]{1,3})?"
_MINUS, _CURRENCY, _NARROW = "-\u2212", r"\p{Sc}", "\u00a0\u202f"
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d{1,6}0*)?)?"
_ENDLESS = "-?infinity"
_MOST_STRAYS = 3
_LONGEST = 400
"""A longer text is no number or date. A double that is written out has some 330 digits."""
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def _grouped(mark: str, separator: str) -> Spelling:
    groups = f"[1-9][0-9]{{0,2}}(?:[{separator} '\u2019{_NARROW}][0-9]{{3}}){{1,4}}"
    before, after = f"(?:{_CURRENCY}[ {_NARROW}]*)?", f"(?:[ {_NARROW}]*{_CURRENCY})?"
    number = f"{before}(?:{_WHOLE}|{groups})(?:[{mark}][0-9]+)?{_EXPONENT}{after}"
    return Spelling(types.DOUBLE, rf"{before}(?:[{_MINUS}]?{number}|\({number}\)|{number}-)", mark)


def _calendar(pattern: str, *formats: str) -> tuple[Spelling, Spelling]:
    """A spelling of dates, and the same with a time of day."""
    timed = tuple(day + clock for day in formats for clock in _CLOCK_FORMATS)
    return (
        Spelling(types.DATE, pattern, formats=formats),
        Spelling(types.TIMESTAMP, f"(?:{pattern})(?: .*)?", formats=timed),
    )


BOOLEAN = Spelling(types.BOOLEAN, "(?i:true|false)")
INTEGER = Spelling(types.BIGINT, "-?(?:0|[1-9][0-9]*)")
NUMBER = Spelling(
    types.DOUBLE, rf"(?:-?{_WHOLE}|[-+]?(?:{_WHOLE}\.[0-9]*|\.[0-9]+)){_EXPONENT}|[-+]?(?i:nan|inf|infinity)"
)
POINT = _grouped(".", ",")
COMMA = _grouped(",", ".")
ISO = (
    Spelling(types.DATE, f"{_DAY}|{_ENDLESS}"),
    Spelling(types.TIMESTAMP, f"{_DAY}(?:[T ]{_CLOCK})?|{_ENDLESS}"),
    Spelling(types.TIMESTAMPTZ, rf"{_DAY}[T ]{_CLOCK}(?:Z|[-+]\d\d(?::?\d\d)?)|{_ENDLESS}"),
    Spelling("TIMESTAMP_NS", rf"{_DAY}[T ]\d\d:\d\d:\d\d(?:\.\d{{1,9}})?"),
    Spelling("TIME", r"\d\d:\d\d:\d\d(?:\.\d{1,6})?"),
)
DAY_FIRST = _calendar(r"\d\d?[-./]\d\d?[-./]\d{4}", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y")
MONTH_FIRST = _calendar(r"\d\d?[-./]\d\d?[-./]\d{4}", "%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y")
PLAIN_ORDER = _calendar(
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[- ]\pL+[- ]\d{4}|\pL+ \d\d?, \d{4}",
    *("%Y/%m/%d", "%Y-%m-%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
SHORT_YEAR = _calendar(
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d|\d\d?-\pL{3}-\d\d",
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%y"),
)


def given(date_format: str) -> tuple[Spelling, ...]:
    """The spellings that the option `date_format` stands for."""
    # strptime takes "24" for the year 24, and 2024115 for a date.
    digits = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d", "%d": r"\d\d"}
    if re.fullmatch("(%[Yymd])+", date_format):
        pattern = re.sub("%.", lambda part: digits[part[0]], date_format)
    else:
        pattern = r".*\d{4}.*" if "%Y" in date_format else ".*"
    if re.search("%-?[HIMScXTz]", date_format):
        return (
            Spelling(types.TIMESTAMPTZ if "%z" in date_format else types.TIMESTAMP, pattern, formats=(date_format,)),
        )
    return _calendar(pattern, date_format)


@dataclass(frozen=True)
class Survey:
    """What the sample of one column shows."""

    fitting: tuple[Spelling, ...] = ()
    """The spellings that read every value."""
    stray: str | None = None
    """One of the few values that keep a spelling from reading them all."""
    example: str = ""
    has_one_mark: bool = False
    """Whether a value has just one point or just one comma, as an address or a telephone number has not."""
    is_typeset: bool = False
    """Whether a value has a character that only numbers are written with."""
    currencies: tuple[str, ...] = ()


def survey(
    session: DuckDBSession, sample: str, columns: Mapping[int, Sequence[str]], spellings: Sequence[Spelling]
) -> dict[int, Survey]:
    """Surveys columns of the query `sample`, which are named `f0`, `f1`, ... Those without a value are left out.

    `columns` gives the number of each, and texts that count as further values of it.
    """
    texts = ", ".join(_shortened(f"f{at}") for at in columns)
    cells = f"SELECT unnest({list(columns)}) AS i, unnest([{texts}]) AS v FROM ({sample})"
    # A text may hold a NUL character, which no literal can.
    if more := [f"({at}, decode(unhex('{text.encode().hex()}')))" for at, texts in columns.items() for text in texts]:
        cells += f" UNION ALL FROM (VALUES {', '.join(more)})"
    misfits = ", ".join(f"{spelling.value('v')} IS NULL AS m{index}" for index, spelling in enumerate(spellings))
    counts = ", ".join(f"count_if(m{index})" for index in range(len(spellings)))
    strays = ", ".join(f"min(CASE WHEN m{index} THEN v END)" for index in range(len(spellings)))
    rows = session.fetch(f"""
        WITH cells AS ({cells}),
        tried AS (
            SELECT i, v, regexp_full_match(v, '[^.]*[.][^.]*|[^,]*,[^,]*') AS marked, {misfits}
            FROM (SELECT DISTINCT i, v FROM cells WHERE trim(v) <> '')
        )
        SELECT i, count(*), [{counts}], [{strays}], coalesce(min(v) FILTER (marked), min(v)), bool_or(marked),
            bool_or(regexp_matches(v, '[\u2212\u2019{_NARROW}{_CURRENCY}]')),
            list(DISTINCT regexp_extract(v, '{_CURRENCY}'))
        FROM tried GROUP BY i""")
    return {
        position: Survey(
            fitting=tuple(spelling for spelling, count in zip(spellings, misfit, strict=True) if not count),
            stray=texts[misfit.index(min(misfit))] if min(misfit) <= _MOST_STRAYS and 2 * min(misfit) < total else None,
            example=example,
            has_one_mark=marked,
            is_typeset=is_typeset,
            currencies=tuple(filter(None, signs)),
        )
        for position, total, misfit, texts, example, marked, is_typeset, signs in rows
    }


def examples(session: DuckDBSession, rows: str, conditions: Mapping[int, str]) -> dict[int, set[str]]:
    """For each numbered column of the query `rows`, the least and the greatest of its values that meet a condition."""
    values = (
        f"CASE WHEN ({condition}) AND trim(f{at}) <> '' THEN {_shortened(f'f{at}')} END AS f{at}"
        for at, condition in conditions.items()
    )
    ends = ", ".join(f"[min(f{at}), max(f{at})]" for at in conditions)
    [found] = session.fetch(f"SELECT {ends} FROM (SELECT {', '.join(values)} FROM ({rows}))")
    return {at: set(texts) - {None} for at, texts in zip(conditions, found, strict=True)}


def _shortened(raw: str) -> str:
    """A long text is cut, so that it takes little memory. It then ends in a mark that no spelling has."""
    cut = f"regexp_replace(left(trim({raw}), {_LONGEST // 4}), '(?s).$', '\\0\u2026')"
    return f"CASE WHEN strlen({raw}) > {_LONGEST} THEN {cut} ELSE {raw} END"


def strictly(raw: str, converted: str, refusal: str) -> str:
    """The expression `converted`. Where that is NULL although `raw` is not blank, `refusal` raises an error."""
    return f"coalesce({converted}, CASE WHEN trim({raw}) <> '' THEN {refusal} END)"
