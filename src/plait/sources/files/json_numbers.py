"""Keeps the digits of JSON numbers that a double would round.

DuckDB's JSON functions parse a fraction as a double, and print it anew. They keep the text only of a number that is too
large for a double. So `marked` gives such fractions a huge exponent, and `unmarked` takes it off DuckDB's output.
"""

import secrets

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait.sources.files import json_records, quick_casts

_MARK = f"e+{10**15 + secrets.randbelow(10**15)}"
"""Random, so that no string in a file has it."""
_ALL_TRUE = 0x01010101


def unmarked(text: str) -> str:
    return f"replace({text}, '{_MARK}', '')"


def marked(records: pa.Array) -> pa.Array:
    data, offsets = json_records.joined(records)
    if not len(ends := long_fractions(data)):
        return records
    mark = np.frombuffer(_MARK.encode(), np.uint8)
    longer = np.insert(data, np.repeat(ends, len(mark)), np.tile(mark, len(ends)))
    return json_records.pieces(longer, offsets + len(mark) * ends.searchsorted(offsets, "right"))


def long_fractions(data: np.ndarray) -> np.ndarray:
    """Where each number ends that has a point, no exponent, and more digits than a double plainly holds."""
    is_part = data - np.uint8(ord(".")) <= ord("9") - ord(".")
    # So many digits in a row fill three words of four bytes. Most files have none, and are passed over quickly.
    words = is_part[: len(data) // 4 * 4].view(np.uint32) == _ALL_TRUE
    if not (words[:-2] & words[1:-1] & words[2:]).any():
        return np.zeros(0, int)
    starts, ends = np.flatnonzero(np.diff(is_part, prepend=False, append=False)).reshape(-1, 2).T
    is_long = (ends - starts > quick_casts.SURE_DIGITS + 1) & (data.take(ends, mode="clip") | 0x20 != ord("e"))
    starts, ends = starts[is_long], ends[is_long]
    quotes = np.flatnonzero(np.frombuffer(json_records.unescaped(data.tobytes()), np.uint8) == ord('"'))
    is_outside = quotes.searchsorted(starts) % 2 == 0
    starts, ends = starts[is_outside], ends[is_outside]
    bounds = np.append(0, np.stack([starts, ends], axis=1))
    numbers = json_records.pieces(data, bounds).take(np.arange(1, len(bounds) - 1, 2))
    is_fraction = pc.match_substring_regex(numbers, r"^\d+\.\d+$")
    numbers, ends = numbers.filter(is_fraction), ends[is_fraction.to_numpy(False)]
    found: np.ndarray = ends[~quick_casts.are_held(numbers, numbers.cast(pa.float64())).to_numpy(False)]
    return found
