"""Joins the written values of each row into a message."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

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
    """A message for each row, with the count of its values, and each value after its length."""
    return framed(kind, [piece for values in columns for piece in arrays.sized(values)], INT16.pack(len(columns)))


def framed(kind: bytes, pieces: Sequence[pa.Array], prefix: bytes = b"") -> memoryview:
    """A message for each row, whose body is the prefix and that row of each piece."""
    sizes = np.diff(sum(arrays.offsets(piece).astype(np.int64) for piece in pieces)) + 4 + len(prefix)
    heads = np.tile(np.frombuffer(kind + bytes(4) + prefix, np.uint8), (len(sizes), 1))
    heads[:, 1:5] = sizes.astype(">i4")[:, None].view(np.uint8)
    rows = arrays.joined(arrays.from_rows(heads), *pieces)
    return memoryview(rows.buffers()[2])[: arrays.offsets(rows)[-1]].cast("B")
