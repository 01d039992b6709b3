"""Turns SQLite's rows into Arrow batches.

Arrow infers each column's type from its values. If that shows them all to be of the usual kind they convert at once;
otherwise each goes through `values.normal`. Told a type instead, Arrow would truncate a double to fit it.
"""

import contextlib
import functools
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Expr, Ref, Select
from plait.algebra.tables import Column
from plait.sources import decoding, few_rows
from plait.sources.sqlite import moments, values
from plait.sources.sqlite.moments import CALENDAR_TYPES, NANOSECOND_TYPES
from plait.sources.sqlite.types import LEARNED, PRESUMED, TEXT, scale_of, stored_of
from plait.sources.sqlite.values import Value


class Misfit(Exception):
    """A stored value that the type of its column does not hold."""

    def __init__(self, column: Column, value: Value) -> None:
        self.column, self.value = column, value


def batch_of(query: Select, rows: Sequence[tuple[Value, ...]], source: str) -> pa.RecordBatch:
    if query.group is None and len(rows) * len(query.outputs) <= few_rows.MOST_VALUES:
        decoder = _row_decoder(query)
        if decoder and (batch := decoder.batch(rows, lambda _, parsed: parsed)) is not None:
            return batch
    columns = []
    for output, column in zip(query.outputs, zip(*rows, strict=True), strict=False):
        of = output.value
        if isinstance(of, Ref) and of.column.storage and of not in (query.group or ()):
            columns.append(_from_stored(column, of, source))
        else:
            columns.append(_from_normal(column, of, source))
    return decoding.batch_of(query, columns, len(rows))


@few_rows.once_for_outputs
def _row_decoder(query: Select) -> few_rows.RowDecoder | None:
    """None unless every output is a stored column whose type has a parser."""
    parsers: list[few_rows.Parser] = []
    for of in (output.value for output in query.outputs):
        if not isinstance(of, Ref) or of.column.storage is None or (parse := few_rows.parser_for(of)) is None:
            return None
        parsers.append(functools.partial(_parsed, of.column, parse))
    return few_rows.RowDecoder(query, parsers) if parsers else None


def _parsed(column: Column, parse: few_rows.Parser, value: Value) -> object:
    normal = values.normal(value, column)
    return parse(f"{normal!s}e-{scale_of(column.type)}" if types.is_decimal(column.type) else str(normal))


def _from_stored(column: Sequence[Value], of: Ref, source: str) -> pa.Array:
    storage = stored_of(of.column)
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        inferred = pa.array(column)
        if storage.overridden and inferred.type == pa.string() and of.type not in CALENDAR_TYPES:
            return decoding.decode(inferred, of, source)
        if (converted := _at_once(inferred, of.column)) is not None:
            return converted
    convert = _text_for if storage.overridden else values.normal
    read: list[Value] = []
    for value in column:
        try:
            read.append(convert(value, of.column))
        except ValueError:
            raise Misfit(of.column, value) from None
    if storage.overridden:
        return decoding.decode(pa.array(read, pa.string()), of, source)
    try:
        return _from_normal(read, of, source)
    except errors.DataError:
        if storage.type != PRESUMED:
            raise
        # Only DuckDB's cast tells that a text is no TIME.
        raise Misfit(of.column, next(each for each in column if each is not None)) from None


def _at_once(column: pa.Array, of: Column) -> pa.Array | None:
    """The column in the type of `of`, if every value has the usual form. Arrow's casts never change a value."""
    type_, storage = of.type, stored_of(of)
    target = decoding.arrow_type(type_)
    is_integer, is_text = column.type == pa.int64(), column.type == pa.string()
    takes_numbers_as_text = type_ == types.VARCHAR and (storage.type != LEARNED or TEXT in storage.seen)
    if column.type == target or (is_integer and (type_ == types.DOUBLE or takes_numbers_as_text)):
        return column.cast(target)
    if column.null_count == len(column):
        return pa.nulls(len(column), target)
    if is_integer and type_ == types.BOOLEAN and pc.min(column).as_py() >= 0 and pc.max(column).as_py() <= 1:
        return column.cast(target)
    if is_integer and type_ in NANOSECOND_TYPES:
        unit = moments.shared_unit(pc.min(column).as_py(), pc.max(column).as_py(), storage.spelling.unit)
        return column.cast(pa.timestamp(unit)).cast(target) if unit else None
    if (
        is_text
        and type_ in (types.DATE, *NANOSECOND_TYPES)
        and pc.min(column).as_py() > "0001-01-02"
        and pc.max(column).as_py() < "9999"
    ):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(target if type_ == types.DATE else pa.timestamp("us")).cast(target)
        return None if type_ == types.DATE else column.cast(pa.timestamp("us", "UTC")).cast(target)
    if types.is_decimal(type_) and (is_integer or column.type == pa.float64()):
        precision, scale = types.digits(type_)
        numbers = column.cast(pa.float64()).fill_null(0).to_numpy()
        if scale <= values.DIGITS_IN_DOUBLE and abs(numbers).max() < 10.0 ** (
            min(precision, values.DIGITS_IN_DOUBLE) - scale
        ):
            places = np.rint(numbers * 10**scale)
            if (places / 10**scale == numbers).all():
                missing = column.is_null().to_numpy(zero_copy_only=False)
                return _decimals(pa.array(places.astype(np.int64), mask=missing), type_)
    return None


def _text_for(value: Value, column: Column) -> str | None:
    """The text from which DuckDB's cast makes a value of the column's type."""
    type_ = column.type
    if isinstance(value, int | float) and (type_ in CALENDAR_TYPES or types.is_decimal(type_)):
        normal = values.normal(value, column)
        return _decimal_text(normal, type_) if isinstance(normal, int) else values.as_text(normal)
    if isinstance(value, str) and type_ in CALENDAR_TYPES:
        # DuckDB's cast would drop an offset from UTC.
        with contextlib.suppress(ValueError):
            value = values.normal(value, column)
    return values.as_text(value)


def _from_normal(column: Sequence[Value], of: Expr, source: str) -> pa.Array:
    target = decoding.arrow_type(of.type)
    if of.type == types.TIMESTAMPTZ:
        return pa.array(column, pa.string()).cast(pa.timestamp("us")).cast(target)
    if of.type == NANOSECOND_TYPES[types.TIMESTAMPTZ]:
        column = [each and f"{each!s}+00" for each in column]
    if of.type in (*CALENDAR_TYPES, "TIME", types.UUID):
        return decoding.decode(pa.array(column, pa.string()), of, source)
    if of.type in (types.VARCHAR, "BLOB"):
        return pa.array(column, target)
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        numbers = pa.array(column, pa.float64() if of.type == types.DOUBLE else pa.int64())
        if types.is_decimal(of.type):
            return _decimals(numbers, of.type)
        return (
            decoding.decode(numbers.cast(pa.string()), of, source) if of.type == types.HUGEINT else numbers.cast(target)
        )
    # What is left does not fit SQLite's numbers: a NaN, a long sum, or a wide decimal.
    if types.is_decimal(of.type):
        texts = [None if places is None else _decimal_text(int(places), of.type) for places in column]
    else:
        texts = list(map(values.as_text, column))
    return decoding.decode(pa.array(texts, pa.string()), of, source)


def _decimals(places: pa.Array, type_: str) -> pa.Array:
    precision, scale = types.digits(type_)
    if precision <= 18:
        return places.view(pa.decimal64(precision, scale))
    return places.cast(pa.decimal128(types.MAX_PRECISION, 0)).view(pa.decimal128(precision, scale))


def _decimal_text(places: int, type_: str) -> str:
    return f"{Decimal(f'{places}e-{types.digits(type_)[1]}'):f}"
