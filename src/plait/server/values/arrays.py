"""Moves between NumPy's arrays and Arrow's arrays of bytes."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Numbers: TypeAlias = npt.NDArray[Any]


def numbers(values: pa.Array, kind: npt.DTypeLike) -> Numbers:
    """The memory of an array of a fixed width, with a row for each value. That of a NULL holds anything."""
    each = values.type.byte_width // np.dtype(kind).itemsize
    found = np.frombuffer(values.buffers()[1], kind, len(values) * each, values.offset * values.type.byte_width)
    return found if each == 1 else found.reshape(-1, each)


def from_rows(rows: Numbers, sizes: Numbers | None = None) -> pa.Array:
    """The bytes of each row. With `sizes`, `rows` is flat and is cut into pieces of so many bytes."""
    if sizes is None:
        sizes = np.full(len(rows), rows.nbytes // max(len(rows), 1))
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    data = pa.py_buffer(np.ascontiguousarray(rows).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(), len(sizes), [None, pa.py_buffer(offsets), data])


def offsets(values: pa.Array) -> Numbers:
    return np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, values.offset * 4)


def flags(values: pa.Array) -> Numbers:
    found: Numbers = values.fill_null(False).to_numpy(zero_copy_only=False)
    return found


def joined(*pieces: pa.Array | bytes) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, b"")


def sized(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The length of each value as four bytes, with -1 for NULL, and the values without NULL."""
    sizes = np.diff(offsets(values)).astype(">i4")
    if values.null_count:
        sizes[flags(values.is_null())] = -1
        values = values.fill_null(b"")
    return from_rows(sizes), values
