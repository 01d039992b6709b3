"""Gives a CSV column its type, and converts its text."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from plait.algebra import types
from plait.algebra.types import Family
from plait.sources.config import CsvOptions
from plait.sources.files import spellings
from plait.sources.files.format import Format
from plait.sources.files.spellings import COMMA, INTEGER, NUMBER, POINT, Spelling, Survey

_DATES = (*spellings.ISO, *spellings.PLAIN_ORDER, *spellings.DAY_FIRST, *spellings.MONTH_FIRST)


@dataclass(frozen=True)
class Form:
    """How a column is written. Without a spelling, it is text."""

    spelling: Spelling | None = None
    ambiguity: tuple[str, str] | None = None
    """Why the spelling would be a guess, and the option that settles it."""
    stray: str | None = None
    """One of the few values that make text of a column of numbers or dates."""
    is_empty: bool = False
    """Whether no value has been seen yet."""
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


def learn(
    reader: Format,
    known: Sequence[object],
    sample: str,
    later: Callable[[], str],
    delimiters: Collection[str] = (),
    *,
    is_thorough: bool,
) -> list[Form]:
    """The forms of the columns `f0`, `f1`, ... of the query `sample`. `known` has each one's earlier form, if any.

    The query that `later` gives is searched for values that change a form: any form if `is_thorough`, and else one that
    is empty or in doubt. Those values join the sample, so a column gets the form that a sample with them would give.
    """
    late = {index: form.late if isinstance(form, Form) else () for index, form in enumerate(known)}
    forms: dict[int, Form] = {}
    rows = None
    # A pass rules out a spelling of each column that it changes. The next looks at only those columns.
    while late:
        surveys = spellings.survey(reader.session, sample, late, reader.candidates)
        forms |= {at: replace(_form_of(surveys.get(at), reader.options, delimiters), late=late[at]) for at in late}
        unsettled = (at for at in late if is_thorough or late[at] or forms[at].is_empty or forms[at].ambiguity)
        conditions = {at: condition for at in unsettled if (condition := forms[at].is_changed_by(f"f{at}"))}
        if not conditions:
            break
        found = spellings.examples(reader.session, rows := rows or later(), conditions)
        late = {at: (*late[at], *sorted(new)) for at, texts in found.items() if (new := texts - set(late[at]))}
    return list(forms.values())


def candidates(options: CsvOptions) -> list[Spelling]:
    """The spellings to try on a CSV column, in order of preference."""
    numbers = {None: [NUMBER, POINT, COMMA], ".": [NUMBER, POINT], ",": [COMMA]}[options.decimal]
    return [*_given(options), spellings.BOOLEAN, INTEGER, *numbers, *_DATES, *spellings.SHORT_YEAR]


def date_candidates(options: CsvOptions) -> list[Spelling]:
    """The spellings to try on JSON strings. Two-digit years are left out, as "10.11.12" may well be a version."""
    return [*_given(options), *_DATES]


def _given(options: CsvOptions) -> tuple[Spelling, ...]:
    return spellings.given(options.date_format) if options.date_format else ()


def _form_of(survey: Survey | None, options: CsvOptions, delimiters: Collection[str]) -> Form:
    if survey is None:
        return Form(is_empty=True)
    may_be_amounts = (survey.has_one_mark or survey.is_typeset) and len(survey.currencies) <= 1
    fitting = [each for each in survey.fitting if may_be_amounts or not each.mark]
    if not fitting:
        is_code = survey.stray is None or re.fullmatch(r"\+?[0-9]+", survey.stray)
        return Form(stray=None if is_code else survey.stray)
    best, example = fitting[0], survey.example.strip()
    chosen = best.in_currency("".join(survey.currencies)) if best.mark else best
    rivals = tuple(each for each in fitting[1:] if each.type == best.type)
    if best.type == types.DOUBLE and options.decimal is None and COMMA in fitting and survey.has_one_mark:
        if best == POINT or (best == NUMBER and ";" in delimiters):
            mark, other = ",." if "," in example else ".,"
            reason = f'{example!r}, whose mark may be decimal (decimal = "{mark}") or set the thousands apart'
            return Form(chosen, (reason, f'decimal = "{other}"'), rivals=rivals)
        if best == COMMA and "," in delimiters and not survey.is_typeset:
            return Form(chosen, (f"{example!r}, which may be a number with a decimal comma or a list", 'decimal = ","'))
    is_either = best in spellings.DAY_FIRST and any(each in spellings.MONTH_FIRST for each in fitting)
    if is_either or best in spellings.SHORT_YEAR:
        mark = re.sub(r"\d", "", example)[0]
        parts = ("%d", "%b" if example.split(mark)[1].isalpha() else "%m", "%Y" if is_either else "%y")
        reason = f"{example!r}, a date whose parts may stand in several orders"
        return Form(best, (reason, f'date_format = "{mark.join(parts)}"'), rivals=rivals)
    return Form(chosen)


def depends_on_spelling(form: Form, type_: str) -> bool:
    """Whether reading the column as `type_` takes its spelling into account."""
    return form.spelling is not None and _kind(form.spelling.type) == _kind(type_) is not None


def overriding(raw: str, form: Form, type_: str, options: CsvOptions, refusal: str) -> str:
    """The text from which the column is converted to the type that the federation gives it."""
    spelling = form.spelling if depends_on_spelling(form, type_) else None
    if _kind(type_) == "number":
        if options.decimal == "," or (spelling and spelling.mark):
            digits = (
                f"CASE WHEN regexp_full_match({raw}, ' *[-+]?[0-9]+(,[0-9]+)? *') THEN replace({raw}, ',', '.') END"
            )
            written = spelling if spelling and spelling.mark else COMMA.in_currency("")
            grouped = written.text(raw) if written.mark == "." else f"coalesce({digits}, {written.text(raw)})"
            return spellings.strictly(raw, grouped, refusal)
        return f"nullif(trim({raw}), '')"
    if _kind(type_) == "date":
        spelled = [spelling] if spelling else _given(options)[-1:]
        # DuckDB's cast would read 01/02/03 as a day in the year 1.
        iso = f"CASE WHEN regexp_matches({raw}, '^ *(-?infinity|[0-9]{{4}})') THEN {raw} END"
        texts = [*(f"CAST({each.text(raw)} AS VARCHAR)" for each in spelled), iso]
        return spellings.strictly(raw, f"coalesce({', '.join(texts)})", refusal)
    return raw


def _kind(type_: str) -> str | None:
    if type_ == "FLOAT" or types.family(type_) in (Family.EXACT, Family.DOUBLE):
        return "number"
    return "date" if type_ == types.DATE or re.fullmatch(r"TIMESTAMP[A-Z_ ]*", type_) else None
