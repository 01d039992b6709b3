"""Cuts the bytes of a JSON file into records, a chunk at a time. Each record is parsed and validated later.

DuckDB's own reader takes 32 MB or more for each thread, and passes on as much at once, whatever the memory limit.
"""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_LONGEST_RECORD = 32 << 20
_QUOTE = 2
_MARKS = bytes({'"': _QUOTE, "{": 1, "[": 1, "}": 255, "]": 255}.get(chr(byte), 0) for byte in range(256))
"""Translates a byte to the step in depth that it makes, as a signed byte."""


class BadJson(Exception):
    """Says what is wrong with a file."""


def records(chunks: Iterator[bytes], *, is_lines: bool) -> Iterator[pa.Array]:
    """The texts of the records. An array's elements are its records; a line of JSON Lines may be an empty text."""
    first = next(chunks, b"")
    if b"\0" in first[:4]:
        raise BadJson("it is not UTF-8 text. Save it as UTF-8.")
    while first.isspace() and (more := next(chunks, None)):
        first = more
    if first.lstrip().startswith(b"["):
        # With a comma for the bracket, one stands before every element.
        return _values(itertools.chain([first.replace(b"[", b",", 1)], chunks), is_array=True)
    chunks = itertools.chain([first], chunks)
    return _lines(chunks) if is_lines else _values(chunks, is_array=False)


def _lines(chunks: Iterator[bytes]) -> Iterator[pa.Array]:
    rest = b""
    for chunk in itertools.chain(chunks, [b"\n"]):
        data = rest + chunk
        offsets = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1)
        rest = _unfinished(data, offsets)
        yield pc.ascii_trim_whitespace(pieces(data, offsets))


def _values(chunks: Iterator[bytes], *, is_array: bool) -> Iterator[pa.Array]:
    rest, count = b"", 0
    for chunk in chunks:
        data = rest + chunk
        offsets = np.append(0, _bounds(data))
        rest, parts = _unfinished(data, offsets), pieces(data, offsets)
        gaps, values = (parts.take(np.arange(start, len(parts), 2)) for start in (0, 1))
        is_plain = pc.match_substring_regex(gaps, r"^\s*,\s*$" if is_array else r"^\s*$")
        if (odd := is_plain.index(False).as_py()) >= 0:
            yield values[:odd]
            raise _no_record(count + odd, gaps[odd].as_py())
        count += len(values)
        yield values
    if is_array and not rest.rstrip().endswith(b"]"):
        raise BadJson("its array is not closed at the end of the file.")
    if not re.fullmatch(rb"\s*(?:,\s*)?\]\s*" if is_array else rb"\s*", rest):
        raise _no_record(count, rest.decode(errors="replace"))


def _bounds(data: bytes) -> np.ndarray:
    """The start and the end, in turn, of each whole object or array that lies within no other."""
    marks = np.frombuffer(unescaped(data).translate(_MARKS), np.int8)
    places = np.flatnonzero(marks != 0)
    steps = marks[places]
    is_quote = steps == _QUOTE
    is_bracket = ~(is_quote | np.logical_xor.accumulate(is_quote))
    places, steps = places[is_bracket], steps[is_bracket]
    is_end = steps < 0
    bounds: np.ndarray = (places + is_end)[np.cumsum(steps) + is_end == 1]
    return bounds[: len(bounds) // 2 * 2]


def unescaped(data: bytes) -> bytes:
    """As many bytes, in which each quote opens or closes a string."""
    return data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data


def joined(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `pieces`: the bytes of the texts, and the offsets that part them."""
    _, bounds, data = texts.buffers()
    offsets = np.frombuffer(bounds, np.int32, len(texts) + 1, 4 * texts.offset)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def pieces(data: bytes | np.ndarray, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    try:
        return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers).cast(pa.string())
    except pa.ArrowInvalid:
        raise BadJson("it is not UTF-8 text. Save it as UTF-8.") from None


def _unfinished(data: bytes, offsets: np.ndarray) -> bytes:
    if len(data) - offsets[-1] > _LONGEST_RECORD:
        raise BadJson("a record is longer than 32 MB, or has a bracket or a quote that is not closed.")
    return data[offsets[-1] :]


def _no_record(count: int, text: str) -> BadJson:
    return BadJson(f"record {count + 1} is not an object, or not valid JSON, at {text.strip()[:40]!r}.")
