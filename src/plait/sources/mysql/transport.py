"""Turns the rows of MySQL's text protocol into Arrow batches."""

import pyarrow as pa
import pyarrow.compute as pc

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Expr, Ref, Select
from plait.sources import decoding
from plait.sources.mysql.link import Rows
from plait.sources.mysql.types import CALENDAR_KINDS


def batch_of(query: Select, rows: Rows, source: str) -> pa.RecordBatch:
    if not query.outputs:
        return decoding.batch_of(query, [], len(rows))
    texts = pa.array(rows, pa.struct([(str(place), pa.binary()) for place in range(len(query.outputs))])).flatten()
    columns = [_decoded(values, output.value, source) for values, output in zip(texts, query.outputs, strict=True)]
    return decoding.batch_of(query, columns, len(rows))


def _decoded(values: pa.Array, of: Expr, source: str) -> pa.Array:
    kind = of.column.storage.type if isinstance(of, Ref) and of.column.storage else None
    if kind in CALENDAR_KINDS and of.type != types.VARCHAR:
        values = _without_zero_dates(values)
    if kind == "timestamp" or (kind is None and of.type == types.TIMESTAMPTZ):
        values = pc.binary_join_element_wise(values, b"+00", b"")
    if kind == "float":
        # It was sent as a double, whose digits are not the shortest that name it.
        values = values.cast(pa.string()).cast(pa.float64()).cast(pa.float32()).cast(pa.string())
    if kind == "time" and of.type == "TIME":
        return _times_of_day(values, of, source)
    return decoding.decode(values, of, source)


def _without_zero_dates(values: pa.Array) -> pa.Array:
    is_zero = pc.or_(pc.match_substring(values, "-00"), pc.starts_with(values, "0000"))
    return pc.if_else(is_zero, None, values) if is_zero.true_count else values


def _times_of_day(values: pa.Array, of: Expr, source: str) -> pa.Array:
    try:
        return decoding.decode(values, of, source)
    except errors.DataError:
        is_duration = pc.invert(pc.match_substring_regex(values, r"^(([01]\d|2[0-3]):|24:00:00\.?0*$)"))
        raise decoding.unfit(of, values.filter(is_duration)[0].as_py().decode(), source, instead="INTERVAL") from None
