"""Joins the written values of each row into a message."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait.server.messages import INT16, message
from plait.server.values import arrays, scalars
from plait.server.values.codecs import Codec

_FEW_ROWS = 24


def data_rows(batch: pa.RecordBatch, codecs: Sequence[Codec]) -> bytes | memoryview:
    if batch.num_rows > _FEW_ROWS:
        return tuples(b"D", encoded(batch, codecs))
    count, columns = INT16.pack(len(codecs)), map(Codec.each, codecs, batch.columns)
    return b"".join([message(b"D", count + scalars.sized(row)) for row in zip(*columns, strict=True)])


def encoded(batch: pa.RecordBatch, codecs: Sequence[Codec]) -> list[pa.Array]:
    return list(map(Codec.column, codecs, batch.columns))


def tuples(kind: bytes, columns: Sequence[pa.Array]) -> memoryview:
    """A message for each row, with the count of its values, and each value after its length.

    The values are joined with gaps for the lengths, which takes half as long as joining the lengths too.
    """
    head = kind + bytes(4) + INT16.pack(len(columns))
    filled = [values.fill_null(b"") if values.null_count else values for values in columns]
    data, integers, places = _messages(pc.binary_join_element_wise(head, *filled, bytes(4)))
    places += len(head)
    for values, written in zip(columns, filled, strict=True):
        sizes = np.diff(arrays.offsets(written))
        integers[places] = np.where(arrays.flags(values.is_null()), -1, sizes) if values.null_count else sizes
        places += sizes + 4
    return data


def framed(kind: bytes, *pieces: pa.Array | bytes) -> memoryview:
    """A message for each row, whose body is that row of each piece."""
    return _messages(arrays.joined(kind + bytes(4), *pieces))[0]


def _messages(rows: pa.Array) -> tuple[memoryview, arrays.Numbers, arrays.Numbers]:
    """Fills in the messages' lengths. Gives their bytes, the integer that begins at each byte, and their starts."""
    ends = arrays.offsets(rows).astype(np.intp)
    data = memoryview(rows.buffers()[2])[: ends[-1]].cast("B")
    integers = np.ndarray(len(data) - 3, ">i4", data, strides=(1,))
    integers[ends[:-1] + 1] = np.diff(ends) - 1
    return data, integers, ends[:-1]
