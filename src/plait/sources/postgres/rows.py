"""Cuts the rows of PostgreSQL's binary COPY into fields.

A row is a count of two bytes and then its fields. A field is a length of four bytes, or -1 for NULL, and so many bytes.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

HEADER_BYTES = 19
TRAILER = b"\xff\xff"
_length_at = struct.Struct(">i").unpack_from


@dataclass(frozen=True)
class Rows:
    data: bytearray | memoryview
    starts: list[int]
    """Where each row begins."""

    def __len__(self) -> int:
        return len(self.starts)

    def fields(self, row: int, count: int) -> list[memoryview | None]:
        data, position = memoryview(self.data), self.starts[row] + 2
        fields: list[memoryview | None] = []
        for _ in range(count):
            length, start = _length_at(data, position)[0], position + 4
            position = start + max(length, 0)
            fields.append(None if length < 0 else data[start:position])
        return fields

    def columns(self, count: int) -> Iterator["Fields"]:
        """It steps through all the rows at once."""
        lengths_at, positions = _at_each_byte(self.data, ">i4"), np.array(self.starts, np.intp) + 2
        for _ in range(count):
            lengths, starts = lengths_at[positions], positions + 4
            positions, missing = starts + np.maximum(lengths, 0), lengths < 0
            yield Fields(self.data, starts, positions, missing if missing.any() else None)


@dataclass(frozen=True)
class Fields:
    """One column of some rows."""

    data: bytearray | memoryview
    starts: np.ndarray
    ends: np.ndarray
    missing: np.ndarray | None

    def words(self, word: np.dtype) -> np.ndarray:
        """Values of one size, with zeros for NULL."""
        if self.missing is None:
            words: np.ndarray = _at_each_byte(self.data, word)[self.starts]
            return words
        words, present = np.zeros(len(self.starts), word), ~self.missing
        words[present] = _at_each_byte(self.data, word)[self.starts[present]]
        return words

    def strings(self) -> pa.Array:
        """The data is read as an array in which the fields alternate with the bytes between them."""
        offsets = np.empty(2 * len(self.starts), np.int32)
        offsets[0::2], offsets[1::2] = self.starts, self.ends
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        alternating = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
        return alternating.take(pa.array(np.arange(0, len(offsets), 2), mask=self.missing))


def _at_each_byte(data: bytearray | memoryview, word: np.dtype | str) -> np.ndarray:
    """A view with the word that begins at each position."""
    return np.ndarray(max(len(data) - np.dtype(word).itemsize + 1, 0), word, data, strides=(1,))
