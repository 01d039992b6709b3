"""Gives a column of cells its type. Cells keep their own: a text becomes a number or a date only among such."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait.algebra import types
from plait.sources.config import CsvOptions
from plait.sources.decoding import EXACT_IN_DOUBLE
from plait.sources.files import csv_types, spellings
from plait.sources.files.csv_types import Form
from plait.sources.files.workbooks.cells import DAY_MICROSECONDS, UNIX_EPOCH, Array, Cells, Kind

_WIDER = {types.BIGINT: types.DOUBLE, types.DATE: types.TIMESTAMP, types.TIME: types.INTERVAL}
_TYPES = {
    Kind.NUMBER: types.BIGINT,
    Kind.BOOLEAN: types.BOOLEAN,
    Kind.DATE: types.DATE,
    Kind.TIME: types.TIME,
    Kind.DURATION: types.INTERVAL,
}


@dataclass(frozen=True)
class CellForm:
    type: str
    own: str | None
    """The type in which the cells other than texts are read. None if there are none."""
    texts: Form
    stray: str | None = None
    """A value that makes text of a column of numbers or dates."""
    timezone: str | None = None
    """The zone of the dates, if Plait exported the column. Then `type` is the one that it had."""


def form_of(cells: Cells, options: CsvOptions) -> CellForm:
    own, texts = _own_type(cells), _texts(cells)
    written = csv_types.form_of(texts, csv_types.candidates(options))
    if own is None:
        # An option says how texts spell numbers or dates, so it asks for them to be converted.
        is_number = options.decimal is not None and written.type == types.DOUBLE
        is_date = options.date_format is not None and written.spelling in spellings.given(options.date_format)
        if is_number or is_date:
            return CellForm(written.type, None, written)
        return CellForm(types.VARCHAR, None, written, _typed_as_text(texts, written, options))
    if written.is_empty:
        type_ = own
    elif written.type == types.BIGINT and own == types.DOUBLE and _are_whole(cells, 2**63 - 1024):
        type_ = own = types.BIGINT
    else:
        type_ = _common(own, written.type)
    changed = _changed_as_double(texts, options) if type_ == types.DOUBLE else None
    if type_ != types.VARCHAR and changed is None:
        return CellForm(type_, type_, written)
    return CellForm(types.VARCHAR, types.VARCHAR, written, changed or _stray(cells, texts))


def exported_form(cells: Cells, type_: str, timezone: str) -> CellForm:
    own = _own_type(cells)
    return CellForm(type_, _WIDER[own] if own in (types.DATE, types.BIGINT) else own, Form(), timezone=timezone)


def misfit(cells: Cells, form: CellForm, options: CsvOptions) -> str | None:
    """A value that the form cannot hold. Only a workbook that is new, or has changed, has one."""
    own, texts = _own_type(cells), spellings.present(_texts(cells))
    if own is not None and form.own != types.VARCHAR:
        is_long = form.own == types.BIGINT and own == types.DOUBLE and _are_whole(cells, 2**63 - 1024)
        if form.own is None or (_common(own, form.own) != form.own and not is_long):
            return cells[cells.kind > Kind.ERROR][-1:].shown()[0]
    if form.type == types.VARCHAR or form.timezone or not len(texts):
        return None
    if form.texts.spelling is None:
        return str(texts[0])
    return _changed_as_double(texts, options) if form.own == types.DOUBLE else None


def arrays(cells: Cells, rows: int, form: CellForm) -> pa.Array:
    """A struct for each row, of which at most one member is set: `own`, `text`, or `missing` for an error or spaces."""

    def member(is_chosen: Array, values: pa.Array) -> pa.Array:
        if len(values) in (0, rows):
            return values if len(values) else pa.nulls(rows, values.type)
        places = np.full(rows, -1)
        places[cells.row[is_chosen]] = np.arange(len(values))
        return values.take(pa.array(places, mask=places < 0))

    is_own, is_text, is_missing = cells.kind > Kind.ERROR, cells.kind == Kind.TEXT, cells.kind == Kind.ERROR
    members = {
        "own": member(is_own, _own_values(cells[is_own], form)),
        "text": member(is_text, cells.text.filter(is_text)),
        "missing": member(is_missing, cells.text.filter(is_missing)),
    }
    return pa.StructArray.from_arrays(list(members.values()), list(members))


def _own_values(cells: Cells, form: CellForm) -> pa.Array:
    if form.own in (None, types.VARCHAR):
        return pa.array(cells.shown(), pa.large_string())
    if form.own in (types.DOUBLE, types.BIGINT, types.BOOLEAN):
        return pa.array(cells.number.astype({types.BIGINT: np.int64, types.BOOLEAN: bool}.get(form.own, float)))
    microseconds = cells.microseconds(is_exact=form.timezone is not None)
    if form.own == types.DATE:
        return pa.array(((microseconds - UNIX_EPOCH) // DAY_MICROSECONDS).astype(np.int32), pa.date32())
    if form.own == types.TIMESTAMP:
        return pa.array(microseconds - UNIX_EPOCH, pa.timestamp("us"))
    if form.own == types.TIME:
        return pa.array(np.minimum(microseconds, DAY_MICROSECONDS - 1), pa.time64("us"))
    return pa.array(microseconds, pa.duration("us"))


def _texts(cells: Cells) -> pa.Array:
    return cells.text.filter(cells.kind == Kind.TEXT).cast(pa.string())


def _own_type(cells: Cells) -> str | None:
    found = None
    for kind in (kind for kind, count in enumerate(np.bincount(cells.kind)) if count and kind > Kind.ERROR):
        type_ = _TYPES[Kind(kind)]
        if (kind == Kind.NUMBER and not _are_whole(cells, EXACT_IN_DOUBLE)) or (
            kind == Kind.DATE and (cells[cells.kind == kind].microseconds() % DAY_MICROSECONDS).any()
        ):
            type_ = _WIDER[type_]
        found = _common(found or type_, type_)
    return found


def _are_whole(cells: Cells, most: int) -> bool:
    numbers = cells.number[cells.kind == Kind.NUMBER]
    return bool((numbers == np.floor(numbers)).all() and (np.abs(numbers) <= most).all())


def _common(one: str, other: str) -> str:
    return one if other == one or _WIDER.get(other) == one else other if _WIDER.get(one) == other else types.VARCHAR


def _changed_as_double(texts: pa.Array, options: CsvOptions) -> str | None:
    """A text that a double would not give back. People store `1.10` as text to tell it from `1.1`."""
    pattern = r" *-?\d{16,} *" if options.decimal else r" *(?:-?\d{16,}|\d+\.\d+0) *"
    return next(iter(texts.filter(spellings.are_like(texts, pattern))[:1].to_pylist()), None)


def _typed_as_text(texts: pa.Array, written: Form, options: CsvOptions) -> str | None:
    """One of the texts, if all spell numbers or dates. Codes and ISO dates sort rightly as they are."""
    values = spellings.present(texts)
    if written.type in (types.VARCHAR, types.BOOLEAN) or _changed_as_double(values, options):
        return None
    is_even = len(pc.binary_length(values).unique()) == 1
    return None if is_even and not spellings.are_like(values, r"\d+|\d{4}-.*").false_count else str(values[0])


def _stray(cells: Cells, texts: pa.Array) -> str | None:
    """A cell of another kind than most, unless it is a code such as `007`."""
    counts = np.bincount(cells.kind, minlength=len(Kind))
    counts[Kind.TEXT], counts[Kind.ERROR] = len(present := spellings.present(texts)), 0
    if counts[Kind.TEXT] > counts[Kind.NUMBER :].sum():
        return None
    words = present.filter(pc.invert(spellings.are_like(present, r"[-+]?[\d.]+")))
    others = cells[(cells.kind > Kind.ERROR) & (cells.kind != Kind.NUMBER + counts[Kind.NUMBER :].argmax())]
    return next(iter(words[:1].to_pylist() + others[:1].shown()), None)
