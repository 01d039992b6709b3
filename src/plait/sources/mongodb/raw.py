"""Finds the values in BSON without decoding it: NumPy steps through all the documents of a batch side by side."""

from __future__ import annotations

import enum
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import bson
import numpy as np
import numpy.typing as npt
import pyarrow as pa

Places = npt.NDArray[np.int64]
Tags = npt.NDArray[np.uint8]


class Tag(enum.IntEnum):
    """The BSON types that Plait knows, under the server's names for them."""

    double = 1
    string = 2
    object = 3
    array = 4
    binData = 5
    undefined = 6
    objectId = 7
    bool = 8
    date = 9
    null = 10
    regex = 11
    int = 16
    long = 18
    decimal = 19


# A value's size is a fixed part, and for some types the 32-bit number that it begins with.
_FIXED = {1: 8, 2: 4, 5: 5, 7: 12, 8: 1, 9: 8, 12: 16, 13: 4, 14: 4, 16: 4, 17: 8, 18: 8, 19: 16}
_COUNTED = frozenset({2, 3, 4, 5, 12, 13, 14, 15})
_FIXED_SIZES = np.array([_FIXED.get(tag, 0) for tag in range(256)])
_IS_COUNTED = np.array([tag in _COUNTED for tag in range(256)])
_LENGTH = struct.Struct("<i")
_PADDING = bytes(32)
"""Lets a number of any width be read at any value, to be ignored if the value is of another type."""
_FEW = 24
"""So few documents are quicker to step through one by one."""
_OPTIONS: Any = bson.CodecOptions(
    datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO, unicode_decode_error_handler="strict"
)


class _Step(NamedTuple):
    """Elements of documents, as parallel arrays: the document, the type, and where the name and the value begin."""

    owners: Places
    tags: Tags
    names: Places
    starts: Places
    name: bytes | None = None
    """Set if each document has one element here, and all have this name."""


@dataclass(frozen=True)
class Values:
    """Values in the order in which they stand in `data`. One that is absent has the tag of null."""

    data: bytes
    tags: Tags
    starts: Places

    def __len__(self) -> int:
        return len(self.tags)

    def present(self) -> set[int]:
        """The tags that occur, apart from null."""
        is_uniform = len(self) and self.tags.min() == self.tags.max()
        return set((self.tags[:1] if is_uniform else np.unique(self.tags)).tolist()) - {Tag.null}

    def are_absent(self) -> npt.NDArray[np.bool_]:
        return np.isin(self.tags, [Tag.null, Tag.undefined])

    def numbers(self, type_: str, offset: int = 0) -> npt.NDArray[Any]:
        """What stands at each value, read as a NumPy type."""
        return _read(self.data, type_, self.starts + offset if offset else self.starts)

    def slices(self, offset: int, lengths: npt.NDArray[np.integer]) -> pa.Array:
        """So many bytes of each value, from an offset into it."""
        is_null = self.tags == Tag.null
        if not is_null.any():
            return _slices(self.data, self.starts + offset, lengths)
        found = _slices(self.data, self.starts[~is_null] + offset, lengths[~is_null])
        return found.take(pa.array(np.cumsum(~is_null) - 1, mask=is_null))

    def decoded(self, row: int) -> Any:
        """One value as the driver gives it."""
        tag, start = int(self.tags[row]), int(self.starts[row])
        value = self.data[start : start + _size(self.data, tag, start)]
        return bson.decode(_LENGTH.pack(len(value) + 7) + bytes([tag, 0]) + value + b"\0", _OPTIONS)[""]

    def pieces(self, most: int, most_bytes: int) -> Iterator[Values]:
        """Cut consecutive documents into pieces of up to `most`, which all begin within `most_bytes` of the first."""
        first = 0
        while first < len(self):
            end = min(first + most, int(np.searchsorted(self.starts, self.starts[first] + most_bytes)))
            yield Values(self.data, self.tags[first:end], self.starts[first:end])
            first = end

    def documents(self) -> Values:
        """The items of the first value, which is a long array of documents."""
        data, starts, at, length = self.data, [], int(self.starts[0]) + 4, _LENGTH.unpack_from
        while data[at]:
            at = data.index(0, at) + 1
            starts.append(at)
            at += length(data, at)[0]
        return _documents_at(data, starts)

    def fields(self) -> Fields:
        return Fields(self, list(self._steps(Tag.object)))

    def items(self) -> tuple[Places, Values]:
        """The items of all the arrays, and where those of each begin. Any other value is an array of itself."""
        singles = np.flatnonzero((self.tags != Tag.array) & ~self.are_absent())
        starts = self.starts[singles]
        steps = _joined([*self._steps(Tag.array), _Step(singles, self.tags[singles], starts, starts)])
        order = np.argsort(steps.starts, kind="stable")
        offsets = np.append(0, np.cumsum(np.bincount(steps.owners, minlength=len(self))))
        return offsets, Values(self.data, steps.tags[order], steps.starts[order])

    def _steps(self, tag: Tag) -> Iterator[_Step]:
        data, octets = self.data, np.frombuffer(self.data, np.uint8)
        owners = np.flatnonzero(self.tags == tag)
        at = self.starts[owners] + 4
        while True:
            tags = octets[at]
            if not tags.all():
                owners, at, tags = owners[tags != 0], at[tags != 0], tags[tags != 0]
            if len(at) < _FEW:
                break
            names = at + 1
            name = data[names[0] : data.index(0, names[0]) + 1]
            if names[-1] + len(name) < len(data) and _read(data, f"V{len(name)}", names).tobytes() == name * len(at):
                starts = names + len(name)
                yield _Step(owners, tags, names, starts, name[:-1])
            else:
                starts = _after_texts(octets, names)
                yield _Step(owners, tags, names, starts)
            at = starts + _sizes(data, tags, starts)
        if rest := [each for pair in zip(owners.tolist(), at.tolist(), strict=True) for each in _walk(data, *pair)]:
            columns = np.array(rest).T
            yield _Step(columns[0], columns[1].astype(np.uint8), columns[2], columns[3])


class Fields:
    """The fields of documents by name, in the order in which they are met."""

    def __init__(self, documents: Values, steps: list[_Step]) -> None:
        self._documents = documents
        self._steps: dict[bytes, list[_Step]] = {}
        for step in steps:
            for name, part in [(step.name, step)] if step.name is not None else _by_name(documents.data, step):
                # A name that is not UTF-8 must be found again under the text that it is shown as.
                self._steps.setdefault(name.decode(errors="replace").encode(), []).append(part)

    def names(self) -> list[bytes]:
        return list(self._steps)

    def __getitem__(self, name: bytes) -> Values:
        steps, count = self._steps.get(name, []), len(self._documents)
        if steps and steps[0].name is not None and len(steps[0].owners) == count:
            return Values(self._documents.data, steps[0].tags, steps[0].starts)
        tags, starts = np.full(count, Tag.null, np.uint8), np.zeros(count, np.int64)
        # Of a name that a document repeats, the server reads the first.
        for step in reversed(steps):
            tags[step.owners[::-1]], starts[step.owners[::-1]] = step.tags[::-1], step.starts[::-1]
        return Values(self._documents.data, tags, starts)


def documents(batch: bytes) -> Values:
    """The documents that stand one after the other in `batch`."""
    starts, at, end, length = [], 0, len(batch), _LENGTH.unpack_from
    while at < end:
        starts.append(at)
        at += length(batch, at)[0]
    return _documents_at(b"".join((batch, _PADDING)), starts)


def _documents_at(data: bytes, starts: list[int]) -> Values:
    return Values(data, np.full(len(starts), Tag.object, np.uint8), np.array(starts, np.int64))


def _read(data: bytes, type_: str, places: Places) -> npt.NDArray[Any]:
    dtype = np.dtype(type_)
    found: npt.NDArray[Any] = np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, strides=1)[places]
    return found


def _slices(data: bytes, starts: Places, lengths: npt.NDArray[np.integer]) -> pa.Array:
    """Every second value of an array that also holds the gaps between the slices."""
    offsets = np.zeros(2 * len(starts) + 1, np.int32)
    offsets[1::2], offsets[2::2] = starts, starts + lengths
    with_gaps = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    return with_gaps.take(np.arange(1, len(offsets), 2))


def _after_texts(octets: Tags, starts: Places) -> Places:
    """The places after the zero bytes that end the texts."""
    ends, open_ = starts.copy(), np.arange(len(starts))
    while len(open_):
        is_open = octets[ends[open_]] != 0
        ends[open_] += 1
        open_ = open_[is_open]
    return ends


def _sizes(data: bytes, tags: Tags, starts: Places) -> Any:
    if (tag := int(tags[0])) != Tag.regex and (tags == tag).all():
        return _FIXED.get(tag, 0) + (_read(data, "<i4", starts) if tag in _COUNTED else 0)
    sizes = _FIXED_SIZES[tags] + _IS_COUNTED[tags] * _read(data, "<i4", starts)
    for row in np.flatnonzero(tags == Tag.regex):
        sizes[row] = _size(data, Tag.regex, int(starts[row]))
    return sizes


def _size(data: bytes, tag: int, start: int) -> int:
    if tag == Tag.regex:
        return data.index(0, data.index(0, start) + 1) + 1 - start
    return _FIXED.get(tag, 0) + (int(_LENGTH.unpack_from(data, start)[0]) if tag in _COUNTED else 0)


def _walk(data: bytes, owner: int, at: int) -> Iterator[tuple[int, int, int, int]]:
    while tag := data[at]:
        start = data.index(0, at + 1) + 1
        yield owner, tag, at + 1, start
        at = start + _size(data, tag, start)


def _joined(steps: list[_Step]) -> _Step:
    return _Step(*(np.concatenate(each) for each in list(zip(*steps, strict=True))[:4]))  # type: ignore[arg-type]


def _by_name(data: bytes, step: _Step) -> Iterator[tuple[bytes, _Step]]:
    names = _slices(data, step.names, step.starts - step.names - 1).dictionary_encode()
    codes = names.indices.to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for name, rows in zip(names.dictionary.to_pylist(), groups, strict=True):
        yield name, _Step(step.owners[rows], step.tags[rows], step.names[rows], step.starts[rows])
