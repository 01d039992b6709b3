"""Gives a column of texts its type, and converts it. CSV fields, JSON strings and text cells all go through this."""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from plait.algebra import types
from plait.algebra.types import Family
from plait.sources.config import CsvOptions
from plait.sources.files import spellings
from plait.sources.files.format import Format
from plait.sources.files.spellings import COMMAS, CURRENCY, INTEGER, NUMBER, Spelling, are_like

_MOST_STRAYS = 3
_LONGEST = 400
"""A longer text is no number or date. A double that is written out has some 330 digits."""
_SHORT_YEARS = spellings.short_years("-./")
_SLASHED_SHORT_YEARS = spellings.short_years("/")


@dataclass(frozen=True)
class Form:
    """How a column is written. Without a spelling, it is text."""

    spelling: Spelling | None = None
    ambiguity: tuple[str, str] | None = None
    """Why the spelling would be a guess, and the option that settles it."""
    stray: str | None = None
    """One of the few values that make text of a column of numbers or dates."""
    is_empty: bool = False
    """Whether no value has been seen yet, other than missing ones."""
    rivals: tuple[Spelling, ...] = ()
    """The other spellings that fit the values of an ambiguous column."""
    late: tuple[str, ...] = field(default=(), repr=False)
    """The values beyond the sample that it was learned from."""

    @property
    def type(self) -> str:
        return self.spelling.type if self.spelling else types.VARCHAR

    def is_changed_by(self, raw: str) -> str | None:
        """The condition under which the text `raw` changes this form. None for text, which holds every value."""
        if self.spelling is None:
            return "true" if self.is_empty else None
        return " OR ".join(f"{each.value(raw)} IS NULL" for each in (self.spelling, *self.rivals))


def candidates(options: CsvOptions) -> list[Spelling]:
    """The spellings to try on a CSV column, in order of preference."""
    points = (NUMBER, spellings.ROUNDED, *spellings.UNMARKED, *spellings.POINTS)
    fractions = {None: (*points, *COMMAS), ".": points, ",": COMMAS}[options.decimal]
    numbers = (INTEGER, spellings.SIGNED, spellings.LONG, *fractions)
    return [*_given(options), spellings.BOOLEAN, *numbers, *spellings.DATES, *spellings.TIMES, *_SHORT_YEARS]


def date_candidates(options: CsvOptions) -> list[Spelling]:
    """The spellings to try on JSON strings. A two-digit year needs slashes, as "10.11.12" may well be a version."""
    return [*_given(options), *spellings.DATES, *spellings.TIMES, *_SLASHED_SHORT_YEARS]


def _given(options: CsvOptions) -> tuple[Spelling, ...]:
    return spellings.given(options.date_format) if options.date_format else ()


def learn(
    reader: Format,
    known: Sequence[object],
    sample: str | Sequence[pa.Array],
    later: Callable[[], str],
    delimiters: Collection[str] = (),
    *,
    is_thorough: bool,
) -> list[Form]:
    """The forms of the columns of `sample`: arrays, or a query of `f0`, `f1`, ... `known` has their earlier forms.

    The query that `later` gives is searched for values that change a form: any form if `is_thorough`, and else one that
    is in doubt. Those values join the sample, so a column gets the form that a sample with them would give.
    """
    late = {index: form.late if isinstance(form, Form) else () for index, form in enumerate(known)}
    if isinstance(sample, str):
        select = f"SELECT {', '.join(_shortened(f'f{at}') for at in late)} FROM ({sample})"
        columns = [each.combine_chunks() for each in reader.session.fetch_arrow(select).columns] if late else []
    else:
        columns = list(sample)
    forms: dict[int, Form] = {}
    tried, rows = reader.candidates, None

    def formed(at: int, texts: tuple[str, ...], marks: Collection[str]) -> Form:
        values = pa.concat_arrays([columns[at].cast(pa.string()), pa.array(texts, pa.string())])
        return replace(form_of(values, tried, marks), late=texts)

    # A pass rules out a spelling of each column that it changes. The next looks at only those columns.
    while late:
        forms |= {at: formed(at, texts, delimiters) for at, texts in late.items()}
        if any(each.spelling and each.spelling.convention == "," and not each.ambiguity for each in forms.values()):
            # Beside decimal commas, as between semicolons, the point of 1.500 may set the thousands apart.
            forms |= {at: formed(at, it.late, {*delimiters, ";"}) for at, it in forms.items() if it.spelling is NUMBER}
        forms = {at: _like_neighbours(form, forms.values(), delimiters) for at, form in forms.items()}
        unsettled = (at for at in late if is_thorough or late[at] or forms[at].ambiguity)
        conditions = {at: condition for at in unsettled if (condition := forms[at].is_changed_by(f"f{at}"))}
        if not conditions:
            break
        found = _examples(reader, rows := rows or later(), conditions)
        late = {at: (*late[at], *sorted(new)) for at, texts in found.items() if (new := texts - set(late[at]))}
    return list(forms.values())


def form_of(texts: pa.Array, tried: Sequence[Spelling], delimiters: Collection[str] = ()) -> Form:
    """The form of a column with these texts: the first of the spellings `tried` that reads them all."""
    values = spellings.present(texts)
    if not len(values):
        return Form(is_empty=True)
    strays: list[str] = []

    def fits(spelling: Spelling) -> bool:
        misfits = spelling.misfits(values, _MOST_STRAYS)
        if 0 < len(misfits) <= _MOST_STRAYS and 2 * len(misfits) < len(values.unique()):
            strays.extend(misfits)
        return not misfits

    fitting = filter(fits, _likely(values, tried))
    if (best := next(fitting, None)) is None:
        return Form(stray=next((text for text in strays[-1:] if not re.fullmatch(r"\+?[0-9]+", text)), None))
    if best is not INTEGER and _kind(best.type) == "number":
        return _number_form(values, best, fitting, delimiters if NUMBER in tried else ())
    return _date_form(values, best, fitting) if best.convention else Form(best)


def _likely(values: pa.Array, tried: Sequence[Spelling]) -> Iterator[Spelling]:
    """The spellings whose pattern suits one of the first values. A column of words thus costs no conversion."""
    first = [text[:_LONGEST] for text in values[:100].unique()[: _MOST_STRAYS + 1].to_pylist()]
    for spelling in (each for each in tried if any(map(each.may_read, first))):
        yield spelling
        if spelling is NUMBER and not are_like(values, r"[-+.0-9eE]+").false_count:
            places = max(map(spellings.places, values.unique().to_pylist()))
            yield from [spellings.decimal(places)] if places < types.MAX_PRECISION else ()


def _number_form(values: pa.Array, best: Spelling, others: Iterator[Spelling], delimiters: Collection[str]) -> Form:
    @functools.cache
    def like(pattern: str) -> pa.Array:
        return values.filter(are_like(values, pattern))

    if best is NUMBER and ";" not in delimiters and not pc.starts_with(values, "+").true_count:
        return Form(best)
    signs = pc.extract_regex(like(f".*{CURRENCY}.*"), f"(?P<sign>{CURRENCY})").field(0).unique().to_pylist()
    if len(signs) > 1 or _are_codes(values):
        return Form()
    chosen, marked = best.in_currency("".join(signs)), like(".*[.,].*")
    if not len(marked):
        return Form(chosen)
    example = marked[0].as_py()
    if best is COMMAS[0] and "," in delimiters and len(like("[1-9][0-9]*(,[1-9]([0-9]*[1-9])?)?")) == len(values):
        return Form(chosen, (f"{example!r}, which may be a number with a decimal comma or a list", 'decimal = ","'))
    is_usual = best.convention == "," or ("," not in example and ";" not in delimiters)
    is_usual = is_usual or are_like(marked, r".*[.,]\d{3}\D*").false_count
    if is_usual or (rival := next((each for each in others if each.convention == ","), None)) is None:
        return Form(chosen)
    # Every mark has three digits after it. A writer that keeps the zero of 1,250 would not write 776 for 776,000.
    rival = rival.in_currency("".join(signs))
    if len(like(r"\D*[1-9]\d*\D*")) and ("," in delimiters or len(like(r".*[.,]\d\d0\D*"))):
        return Form(chosen if "," in example else rival)
    mark, other = ",." if "," in example else ".,"
    reason = f'{example!r}, whose mark may be decimal (decimal = "{mark}") or set the thousands apart'
    return Form(chosen, (reason, f'decimal = "{other}"'), rivals=(rival,))


def _are_codes(numbers: pa.Array) -> bool:
    """Whether these are telephone numbers, network addresses, or identifiers that all have the same length."""
    if are_like(numbers, r"\+(\d ?){9,}").true_count and not pc.starts_with(numbers, "-").true_count:
        return True
    is_even = len(pc.binary_length(numbers).unique()) == 1
    codes = r"\d{1,3}(\.\d{3}){3}" + (r"|\d{16,}|\d+( \d+)+|\(\d+\)|\d+-" if is_even else "")
    return not are_like(numbers, codes).false_count


def _date_form(values: pa.Array, best: Spelling, others: Iterator[Spelling]) -> Form:
    rivals = [each for each in others if each.type == best.type and each.convention not in (None, best.convention)]
    if rivals and rivals[-1].convention == "ymd" and _ends_in_years(values):
        rivals.pop()
    example = values[0].as_py()
    mark = re.sub(r"\d", "", example)[0]
    # Other columns follow this one's order only if they have the same mark.
    best, *rivals = (replace(each, convention=f"%{f'{mark}%'.join(each.convention or '')}") for each in (best, *rivals))
    if not rivals:
        return Form(best)
    year = "%Y" if "%Y" in best.formats[0] else "%y"
    first, *rest = (f'date_format = "{each.convention}"'.replace("%y", year) for each in (best, *rivals))
    reason = f"{example!r}, a date whose parts may stand in several orders (also {' or '.join(rest)})"
    return Form(best, (reason, first), rivals=tuple(rivals))


def _ends_in_years(dates: pa.Array) -> bool:
    """Whether the last of three two-digit parts is the year: it varies less than the first, and is no month's end."""
    first, last = (pc.utf8_slice_codeunits(dates, at, at + 2).cast(pa.int8()).unique().to_pylist() for at in (0, 6))
    return bool(max(last) - min(last) < max(first) - min(first) and max(last) > 1 and min(last) < 28)


def _like_neighbours(form: Form, forms: Collection[Form], delimiters: Collection[str]) -> Form:
    """An ambiguous column follows the table's other columns, if those agree on one of its readings."""
    if not form.ambiguity or form.spelling in (None, NUMBER):
        return form
    settled = {each.spelling.convention for each in forms if each.spelling and not each.ambiguity}
    # Between semicolons, a column of versions or coordinates says little about the others.
    settled -= {"."} if ";" in delimiters else set()
    shared = [each for each in (form.spelling, *form.rivals) if each and each.convention in settled]
    return Form(shared[0], late=form.late) if len(shared) == 1 else form


def _examples(reader: Format, rows: str, conditions: Mapping[int, str]) -> dict[int, set[str]]:
    """For each numbered column of the query `rows`, the least and the greatest of its values that meet a condition."""
    values = (
        f"CASE WHEN ({condition}) AND {spellings.is_present(f'f{at}')} THEN {_shortened(f'f{at}')} END AS f{at}"
        for at, condition in conditions.items()
    )
    ends = ", ".join(f"[min(f{at}), max(f{at})]" for at in conditions)
    [found] = reader.session.fetch(f"SELECT {ends} FROM (SELECT {', '.join(values)} FROM ({rows}))")
    return {at: set(texts) - {None} for at, texts in zip(conditions, found, strict=True)}


def _shortened(raw: str) -> str:
    """A long text is cut, so that it takes little memory. It then ends in a mark that no spelling has."""
    cut = f"regexp_replace(left(trim({raw}), {_LONGEST // 4}), '(?s).$', '\\0\u2026')"
    return f"CASE WHEN strlen({raw}) > {_LONGEST} THEN {cut} ELSE {raw} END"


def depends_on_spelling(form: Form, type_: str) -> bool:
    """Whether reading the column as `type_` takes its spelling into account."""
    return form.spelling is not None and _kind(form.spelling.type) == _kind(type_) is not None


def overriding(raw: str, form: Form, type_: str, options: CsvOptions, refusal: str) -> str:
    """The text from which the column is converted to the type that the federation gives it."""
    spelling, kind = form.spelling if depends_on_spelling(form, type_) else None, _kind(type_)
    if kind == "number":
        written = spelling or (COMMAS[0].in_currency("") if options.decimal == "," else None)
        # The cast reads more than a spelling does, such as leading zeros and long fractions.
        is_comma = options.decimal == "," or (written is not None and written.convention == ",")
        plain = spellings.matches(raw, "[-+]?[0-9]+(,[0-9]+)?") if is_comma else f"NOT contains({raw}, ',')"
        cast = f"replace({raw}, ',', '.')" if is_comma else raw
        is_plain = f"{plain} AND {spellings.is_present(raw)}"
        texts = [*([written.text(raw)] if written else []), f"CASE WHEN {is_plain} THEN trim({cast}) END"]
    elif kind == "date":
        spelled = [spelling] if spelling else _given(options)[:2]
        # DuckDB's cast would read 01/02/03 as a day in the year 1.
        iso = f"CASE WHEN regexp_matches({raw}, '^ *(-?infinity|[0-9]{{4}})') THEN {raw} END"
        texts = [*(f"CAST({each.text(raw)} AS VARCHAR)" for each in spelled), iso]
    elif kind is not None:
        texts = [*([f"CAST({spelling.value(raw)} AS VARCHAR)"] if spelling else [])]
        texts.append(f"CASE WHEN {spellings.is_present(raw)} THEN {raw} END")
    else:
        return raw
    return spellings.strictly(raw, f"coalesce({', '.join(texts)})", refusal)


def _kind(type_: str) -> str | None:
    if type_ == types.FLOAT or types.family(type_) in (Family.EXACT, Family.DOUBLE):
        return "number"
    if type_ == types.DATE or re.fullmatch(r"TIMESTAMP[A-Z_ ]*", type_):
        return "date"
    return type_ if type_ in (types.TIME, types.INTERVAL, types.BOOLEAN) else None
