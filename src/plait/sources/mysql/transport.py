"""Turns the rows of MySQL's text protocol into Arrow batches."""

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Expr, Ref, Select
from plait.sources import decoding, few_rows, learning
from plait.sources.mysql.connection import Rows
from plait.sources.mysql.types import CALENDAR_KINDS


def batch_of(query: Select, rows: Rows, source: str, *, is_utc: bool) -> pa.RecordBatch:
    """`is_utc` tells of the time zone that the statement ran in."""
    if not query.outputs:
        return decoding.batch_of(query, [], len(rows))

    def decode(values: pa.Array, of: Expr) -> pa.Array:
        is_instant = not is_utc and _is_bare_timestamp(of, query)
        return _instants(values) if is_instant else _decoded(values, of, query, source)

    if is_utc and len(rows) * len(query.outputs) <= few_rows.MOST_VALUES:
        with contextlib.suppress(UnicodeDecodeError):
            few = [[None if value is None else value.decode() for value in row] for row in rows]
            batch = _row_decoder(query).batch(few, lambda place, values: decode(values, query.outputs[place].value))
            if batch is not None:
                return batch
    texts = pa.array(rows, pa.struct([(str(place), pa.binary()) for place in range(len(query.outputs))])).flatten()
    columns = learning.decode_columns(decode, texts, (output.value for output in query.outputs))
    return decoding.batch_of(query, columns, len(rows))


@few_rows.once_for_outputs
def _row_decoder(query: Select) -> few_rows.RowDecoder:
    return few_rows.RowDecoder(query, [few_rows.parser_for(output.value) for output in query.outputs])


def _is_bare_timestamp(of: Expr, query: Select) -> bool:
    stored = of.column.storage if isinstance(of, Ref) else None
    return stored is not None and stored.type == "timestamp" and not stored.overridden and of not in (query.group or ())


def _instants(seconds: pa.Array) -> pa.Array:
    """From UNIX_TIMESTAMP, which is 0 for a value that is all zeros."""
    micros = seconds.cast(pa.string()).cast(pa.decimal64(18, 6)).view(pa.int64())
    return pc.if_else(pc.equal(micros, 0), None, micros).view(decoding.arrow_type(types.TIMESTAMPTZ))


def _decoded(values: pa.Array, of: Expr, query: Select, source: str) -> pa.Array:
    kind = of.column.storage.type if isinstance(of, Ref) and of.column.storage else None
    if kind in CALENDAR_KINDS and of.type != types.VARCHAR:
        values = _without_zero_dates(values, of, source)
    if kind == "timestamp" or (kind is None and of.type == types.TIMESTAMPTZ):
        values = pc.binary_join_element_wise(values, b"+00", b"")
    if kind == "wide decimal":
        # ZEROFILL pads a number with zeros, which are not digits that it needs.
        learning.check_digits(pc.ascii_ltrim(values.cast(pa.string()), "0"), of, query)
    if kind == "float":
        # It was sent as a double, whose digits are not the shortest that name it.
        values = values.cast(pa.string()).cast(pa.float64()).cast(pa.float32()).cast(pa.string())
    if kind == "time" and of.type == "TIME":
        return _times_of_day(values, of, source)
    return decoding.decode(values, of, source)


def _without_zero_dates(values: pa.Array, of: Expr, source: str) -> pa.Array:
    """Only a value that is all zeros is NULL. A zero month or day fails in the cast, but the year 0 would not."""
    lacks_year = pc.starts_with(values, "0000")
    if not lacks_year.true_count:
        return values
    for text in pc.unique(values.filter(lacks_year)).to_pylist():
        if text.strip(b"0-: ."):
            raise decoding.unfit(of, text.decode(), source)
    return pc.if_else(lacks_year, None, values)


def _times_of_day(values: pa.Array, of: Expr, source: str) -> pa.Array:
    try:
        return decoding.decode(values, of, source)
    except errors.DataError:
        is_duration = pc.invert(pc.match_substring_regex(values, r"^(([01]\d|2[0-3]):|24:00:00\.?0*$)"))
        raise decoding.unfit(of, values.filter(is_duration)[0].as_py().decode(), source, instead="INTERVAL") from None
