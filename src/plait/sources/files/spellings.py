"""The ways in which a file writes numbers, dates, times and missing values as text.

One expression both detects a spelling in the sample and converts the column, so a later value that detection would
have turned down is noticed. DuckDB's cast alone would round 1.5 to an integer and drop the zeros of 007.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from plait import embedded
from plait.algebra import types
from plait.embedded import quote_text
from plait.sources import decoding
from plait.sources.duckdb.session import text_list
from plait.sources.files import quick_casts

MISSING = (
    *("", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaT", "NULL", "null", "Null", "(null)", r"\N"),
    *("None", "none", "NONE", "nil", "-", "--", "\u2013", "\u2014", ".", "..", "..."),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#NA", "#NV", "#N/D", "#N/B", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#VALOR!", "#\u00a1DIV/0!"),
)
"""The texts that are NULL in a column of numbers, dates, times or booleans."""
ANY = r"(?i)true|false|[-+]?(?:nan|inf|infinity)|(?:[^a-z]*|(?:[a-z]+,? ){1,2}\d\d?,? |[a-z]+, |pt?)\d.*"
"""Matches every text that has a spelling, and few others."""


@dataclass(frozen=True)
class Spelling:
    type: str
    pattern: str
    """Both Python and RE2 must be able to read it."""
    convention: str | None = None
    """The decimal mark, or the order of a date's parts, such as "dmy", where other spellings have another."""
    rewrite: str = field(default="{}", repr=False)
    """A SQL template that turns a text of this pattern into what DuckDB's cast reads, or into NULL."""
    formats: tuple[str, ...] = ()
    """For `strptime`, which then reads the rewritten text."""
    quick: Callable[[pa.Array], pa.Array | None] | None = field(default=None, repr=False)
    """Arrow's faster conversion. It gives the same values as `value`, or None if any text is unusual."""

    def text(self, raw: str) -> str:
        """The text `raw` as DuckDB's cast reads it, or NULL if it is spelled otherwise."""
        plain = self.rewrite.replace("{}", raw)
        plain = f"try_strptime(trim({plain}), {text_list(self.formats)})" if self.formats else plain
        return f"CASE WHEN {matches(raw, self.pattern)} THEN {plain} END"

    def value(self, raw: str) -> str:
        return f"TRY_CAST({self.text(raw)} AS {self.type})"

    def quickly(self, texts: pa.Array) -> pa.Array:
        """What `quick` makes of the texts, with NULL wherever `value` has to decide."""
        assert self.quick is not None
        if (values := self.quick(texts)) is None:
            values = self.quick(pc.if_else(pc.is_in(texts, pa.array(MISSING)), None, texts))
        return pa.nulls(len(texts), decoding.arrow_type(self.type)) if values is None else values

    def may_read(self, text: str) -> bool:
        """Whether the text has this pattern. It may still be no value, as 2024-02-30 is not."""
        return re.fullmatch(self.pattern, text, re.ASCII) is not None

    def misfits(self, texts: pa.Array, most: int = 0) -> list[str]:
        """The distinct texts that it cannot read. If there are more than `most`, it may give only one more."""
        if self.quick and self.quick(texts) is not None:
            return []
        distinct = texts.unique()
        found: list[str] = distinct.filter(pc.invert(are_like(distinct, self.pattern)))[: most + 1].to_pylist()
        if len(found) > most:
            return found
        with embedded.scratch() as cursor:
            cursor.register("texts", pa.table({"v": distinct}))
            rows = cursor.execute(f"FROM texts WHERE {self.value('v')} IS NULL LIMIT {most + 1}").fetchall()
        return [text for (text,) in rows]

    def in_currency(self, sign: str) -> "Spelling":
        """This spelling, restricted to one currency sign, or to none if `sign` is empty."""
        return replace(self, pattern=self.pattern.replace(CURRENCY, re.escape(sign)))


def matches(raw: str, pattern: str) -> str:
    return f"regexp_full_match({raw}, {quote_text(f' *(?:{pattern}) *')})"


def are_like(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def is_present(raw: str) -> str:
    """The condition that the text `raw` is neither blank nor one of the spellings of a missing value."""
    return f"NOT list_contains({text_list(MISSING)}, trim({raw}))"


def present(texts: pa.Array) -> pa.Array:
    """The texts that meet `is_present`, without spaces around them."""
    trimmed = pc.ascii_trim(texts.drop_null(), " ")
    return trimmed.filter(pc.invert(pc.is_in(trimmed, pa.array(MISSING))))


def strictly(raw: str, converted: str, refusal: str) -> str:
    """The expression `converted`. Where that is NULL although `raw` holds a value, `refusal` raises an error."""
    return f"coalesce({converted}, CASE WHEN {is_present(raw)} THEN {refusal} END)"


def first_fitting(texts: Sequence[str | None], spellings: Sequence[Spelling]) -> Spelling | None:
    """The first of the spellings that reads all the texts, if there is any text."""
    values = present(pa.array(texts, pa.string()))
    return next((each for each in spellings if len(values) and not each.misfits(values)), None)


# Numbers. Leading zeros make a text a code.

CURRENCY = "[$\u00a2-\u00a5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c0\ufdfc\uff04\uffe0\uffe1\uffe5\uffe6]"
NARROW = "\u00a0\u202f"
_MINUS = "-\u2212\u2013"
_DIGITS = "(?:0|[1-9][0-9]*)"
_WHOLE = "(?:0|[1-9][0-9]{0,14})"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_ENDLESS_NUMBER = "[-+]?(?i:nan|inf|infinity)"


def _held_by_double() -> str:
    """The template that keeps a number if a double has all its digits, or if it looks like a printed double."""

    def significant(text: str) -> str:
        return f"trim(regexp_replace({text}, '[eE].*|[^0-9]', '', 'g'), '0')"

    digits, double = significant("{}"), "TRY_CAST({} AS DOUBLE)"
    printed = f"printf('%.' || (strlen({digits}) - 1) || 'e', {double})"
    return (
        f"CASE WHEN strlen({{}}) <= {quick_casts.SURE_DIGITS} OR contains(lower({{}}), 'e') "
        f"OR strlen({digits}) <= if(abs({double}) < {quick_casts.PRINTED_BELOW}, 17, {quick_casts.SURE_DIGITS}) "
        f"OR {digits} IN ({significant(f'{double}::VARCHAR')}, {significant(printed)}) THEN {{}} END"
    )


def places(number: str) -> int:
    """How many places after the point a decimal needs for this number."""
    parts = re.fullmatch(r"[^.eE]*\.?(\d*?)0*(?:[eE]([-+]?\d{1,3}))?", number)
    return max(len(parts[1]) - int(parts[2] or 0), 0) if parts else 0


def decimal(scale: int) -> Spelling:
    """Numbers that a double would round."""
    type_ = types.decimal(types.MAX_PRECISION, scale)
    is_exact = f"TRY_CAST({{}} AS {type_})::VARCHAR::DOUBLE = {{}}::DOUBLE"
    return Spelling(
        type_,
        rf"[-+]?{_DIGITS}(?:\.[0-9]{{0,{scale}}}0*|(?:\.[0-9]{{1,16}})?[eE][-+]?[0-9][0-9]?)?",
        ".",
        f"CASE WHEN NOT contains(lower({{}}), 'e') THEN {{}} WHEN TRY({is_exact}) THEN {{}} END",
    )


def _typeset(mark: str, separator: str) -> tuple[Spelling, Spelling]:
    """Amounts as accountants write them, with groups of digits, a currency sign or brackets, and percentages."""
    gap, between = f"[ {NARROW}]*", f"[{separator} '\u2019{NARROW}]"
    thousands, lakhs = rf"[1-9]\d?\d?(?:{between}\d{{3}}){{1,4}}", r"[1-9]\d?(?:,\d\d){1,5},\d{3}"
    number = f"(?:{_WHOLE}|{thousands}|{lakhs})" if separator == "," else f"(?:{_WHOLE}|{thousands})"
    number = rf"(?:{number}(?:[{mark}]\d+)?|[{mark}]\d+)" if mark else number
    before, after = f"(?:{CURRENCY}{gap})?", f"(?:{gap}{CURRENCY})?"
    amount, share = f"{before}{number}{_EXPONENT}{after}", f"{number}{gap}%"
    sign = f"CASE WHEN regexp_matches({{}}, '^[^0-9]*[{_MINUS}(]|- *$') THEN '-' ELSE '' END"
    digits = f"replace(regexp_replace({{}}, '^[^0-9{mark}]+|[^0-9]+$|[^-0-9eE{mark}]', '', 'g'), ',', '.')"
    amounts = rf"{before}(?:[{_MINUS}+]?{amount}|\({amount}\)|{amount}-)"
    return (
        Spelling(types.DOUBLE, amounts, mark or None, f"{sign} || {digits}"),
        Spelling(types.DOUBLE, rf"[{_MINUS}+]?{share}|\({share}\)|0", mark or None, f"{sign} || {digits} || 'e-2'"),
    )


BOOLEAN = Spelling(types.BOOLEAN, "(?i:true|false)", rewrite="trim({})", quick=quick_casts.booleans)
INTEGER = Spelling(types.BIGINT, f"-?{_DIGITS}", quick=quick_casts.integers)
SIGNED = Spelling(types.BIGINT, f"[-+]?{_DIGITS}")
LONG = Spelling(types.HUGEINT, f"[-+]?{_DIGITS}")
NUMBER = Spelling(
    types.DOUBLE,
    rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}|{_ENDLESS_NUMBER}",
    ".",
    _held_by_double(),
    quick=quick_casts.doubles,
)
ROUNDED = Spelling(types.DOUBLE, rf"[-+]?(?:{_WHOLE}(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}|{_ENDLESS_NUMBER}", ".")
"""For fractions that neither a double nor a decimal holds in full."""
UNMARKED, POINTS, COMMAS = _typeset("", ""), _typeset(".", ","), _typeset(",", ".")
"""Without a decimal mark, with a point, and with a comma."""


# Dates and times

_DAY = r"\d{4}-\d\d-\d\d"
_SECONDS = r"(?::[0-5]\d(?:\.\d{1,6}0*)?)?"
_ZONE = r" ?(?:Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)(?: UTC)?"
_WITH_OFFSET = (
    r"regexp_replace(regexp_replace(trim({}), ' ?(?:UTC|GMT)?([-+]\d\d(?::?\d\d)?)(?: UTC)?$', '\1'), "
    "' ?(?:Z|UTC|GMT)$', '+00')"
)
_ENDLESS = "-?infinity"
_CLOCKS = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p")
_SPAN = r"\d+:[0-5]\d" + _SECONDS


def _calendar(pattern: str, order: str | None, *days: str) -> tuple[Spelling, ...]:
    """A spelling of dates, the same with a time of day, and that with a zone."""
    timed = tuple(f"{day} {clock}" for day in days for clock in _CLOCKS)
    plain = r"regexp_replace({}, '(\d)(?:T|, | at )(\d\d?:)', '\1 \2')"
    clock = r"(?:[ T]|, | at )\d\d?:\d\d" + _SECONDS + "(?: ?[AaPp][Mm])?"
    zoned = tuple(f"{each}%z" for each in timed)
    return (
        Spelling(types.DATE, pattern, order, formats=days),
        Spelling(types.TIMESTAMP, f"(?:{pattern})(?:{clock})?", order, plain, (*timed, *days)),
        Spelling(types.TIMESTAMPTZ, f"(?:{pattern}){clock}{_ZONE}", order, _WITH_OFFSET.replace("{}", plain), zoned),
    )


def _numeric(pattern: str, order: str, year: str) -> tuple[Spelling, ...]:
    parts = [year if part == "y" else f"%{part}" for part in order]
    return _calendar(pattern, order, *(mark.join(parts) for mark in "/.-"))


ISO = (
    Spelling(types.DATE, f"{_DAY}|{_ENDLESS}", quick=quick_casts.dates),
    Spelling(types.TIMESTAMP, rf"{_DAY}(?:[T ]\d\d:\d\d{_SECONDS})?|{_ENDLESS}", quick=quick_casts.timestamps),
    Spelling(
        types.TIMESTAMPTZ,
        rf"{_DAY}[T ]\d\d:\d\d{_SECONDS}{_ZONE}|{_ENDLESS}",
        rewrite=rf"regexp_replace({_WITH_OFFSET}, '([T ]\d\d:\d\d)([-+])', '\1:00\2')",
        quick=quick_casts.instants,
    ),
    Spelling("TIMESTAMP_NS", rf"{_DAY}[T ]\d\d:\d\d:\d\d(?:\.\d{{1,9}})?"),
    Spelling("TIMESTAMPTZ_NS", rf"{_DAY}[T ]\d\d:\d\d:\d\d(?:\.\d{{1,9}})?{_ZONE}", rewrite=_WITH_OFFSET),
)
TIMES = (
    Spelling("TIME", r"(?:[01]?\d|2[0-3]):[0-5]\d" + _SECONDS),
    Spelling("TIME", r"\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?", formats=_CLOCKS),
    # As spreadsheets, Python, pandas and databases print a duration.
    Spelling(
        "INTERVAL",
        rf"[-+]?{_SPAN}|(?:-?\d+ (?:year|month|mon)s? )*(?:-?\d+ days?(?:,? [-+]?{_SPAN})?|-?{_SPAN})",
        rewrite=r"regexp_replace(regexp_replace(trim({}), '[,+]', '', 'g'), '(^|[ -])(\d+:\d\d)$', '\1\2:00')",
    ),
    Spelling(
        "INTERVAL",
        r"P(?:\d+D|(?:\d+D)?T(?:\d+H(?:\d+M)?|\d+M|(?:\d+H)?(?:\d+M)?\d+(?:\.\d{1,6})?S))",
        rewrite="regexp_replace(replace(replace(trim({}), 'P', ''), 'T', ''), '([DHMS])', '\\1 ', 'g')",
    ),
)
_PLAIN_ORDER = _calendar(
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d{4}\.\d\d\.\d\d|(?:[A-Za-z]+, )?(?:\d\d?[- /][A-Za-z]+[- /]|[A-Za-z]+ \d\d?,? )\d{4}"
    r"|\d\d?[- ][A-Za-z]{3}[- ]\d\d",
    None,
    *("%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%d-%b-%y", "%d %b %y", "%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%a, %d %b %Y", "%A, %B %d, %Y"),
)
_NEW_YEARS = _calendar(r"0?1[-./]0?1[-./]\d{4}", None, "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y")
DATES = (
    *ISO,
    *_PLAIN_ORDER,
    *_NEW_YEARS,
    *(each for order in ("dmy", "mdy") for each in _numeric(r"\d\d?[-./]\d\d?[-./]\d{4}", order, "%Y")),
)
"""The spellings of dates and timestamps whose year cannot be taken for another part."""


def short_years(marks: str) -> tuple[Spelling, ...]:
    """The spellings of dates whose three parts, between these marks, have at most two digits each."""
    padded = rf"\d\d[{marks}]\d\d[{marks}]\d\d"
    loose = r"\d\d?[{0}]\d\d?[{0}]\d\d|{1}".format(marks.replace(".", ""), padded)
    return (*_numeric(loose, "dmy", "%y"), *_numeric(loose, "mdy", "%y"), *_numeric(padded, "ymd", "%y"))


def given(date_format: str) -> tuple[Spelling, ...]:
    """The spellings that the option `date_format` stands for."""
    # strptime takes "24" for the year 24, and 2024115 for a date.
    digits = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d", "%d": r"\d\d"}
    if re.fullmatch("(%[Yymd])+", date_format):
        pattern = re.sub("%.", lambda part: digits[part[0]], date_format)
    else:
        pattern = r".*\d{4}.*" if "%Y" in date_format else ".*"
    if re.search("%-?[HIMScXTz]", date_format):
        type_ = types.TIMESTAMPTZ if "%z" in date_format else types.TIMESTAMP
        return (Spelling(type_, pattern, formats=(date_format,)),)
    return _calendar(pattern, None, date_format)
