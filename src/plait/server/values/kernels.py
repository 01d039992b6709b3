"""Writes whole columns as `scalars` writes single values.

Each function gives the bytes of the values, and marks the *odd* ones, whose bytes are wrong and which are left to
`scalars`. What it gives for a NULL does not matter.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait.server.values import scalars
from plait.server.values.arrays import Numbers, flags, from_rows, joined, numbers, offsets, sized
from plait.server.values.scalars import DAY, EPOCH_DAYS, SECOND, YEAR_1, YEAR_10000

Written: TypeAlias = tuple[pa.Array, Numbers | None]
_HEX = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)
_UUID_DIGITS = [place for place in range(36) if place not in (8, 13, 18, 23)]
_PAIRS = np.frombuffer("".join(f"{number:02}" for number in range(100)).encode(), np.uint16)


def as_is(values: pa.Array) -> Written:
    return values.cast(pa.binary()), None


def printed(values: pa.Array) -> Written:
    return values.cast(pa.string()).view(pa.binary()), None


def big_endian(values: pa.Array) -> Written:
    return from_rows(numbers(values, f"u{values.type.byte_width}").byteswap()), None


def boolean(values: pa.Array, false: bytes, true: bytes) -> Written:
    return from_rows(np.where(numbers(values, np.uint8), np.uint8(true[0]), np.uint8(false[0]))), None


def float_text(values: pa.Array) -> Written:
    """Arrow and PostgreSQL switch to an exponent at different sizes."""
    size = np.abs(numbers(values, f"f{values.type.byte_width}"))
    return printed(values)[0], ~((size == 0) | ((size >= 1e-4) & (size < (1e6 if size.itemsize == 4 else 1e10))))


def numeric_text(values: pa.Array) -> Written:
    texts = printed(values)[0]
    return texts, flags(pc.match_substring(texts, "E")) if values.type.scale > 6 else None


def numeric_binary(values: pa.Array) -> Written:
    (low, high), scale = numbers(values, np.int64).T, values.type.scale
    factor = 10 ** (-scale % 4)
    odd = (high != low >> 63) | (low > 2**62 // factor) | (low < -(2**62) // factor)
    rest, digits = np.where(odd, 0, np.abs(low) * factor), list[Numbers]()
    while rest.any():
        higher = rest // 10_000
        digits.insert(0, (rest - higher * 10_000).astype(np.int16))
        rest = higher
    # Zeros at either end are left out.
    is_set = np.array(digits, bool).reshape(-1, len(values))
    has_begun = np.logical_or.accumulate(is_set)
    kept = has_begun & np.logical_or.accumulate(is_set[::-1])[::-1]
    count = kept.sum(axis=0, dtype=np.int16)
    weight = np.where(count, has_begun.sum(axis=0, dtype=np.int16) - 1 - (scale + 3) // 4, 0)
    words = np.array([count, weight, (low < 0) * 0x4000, np.full_like(count, scale), *digits], ">i2")
    return from_rows(words.T[np.vstack([np.ones((4, len(values)), bool), kept]).T], 8 + 2 * count), odd


def blob_text(values: pa.Array) -> Written:
    ends = offsets(values)
    data = np.frombuffer(values.buffers()[2] or b"", np.uint8)[ends[0] : ends[-1]]
    return joined(b"\\x", from_rows(_HEX[data], 2 * np.diff(ends))), None


def uuid_text(values: pa.Array) -> Written:
    texts = np.full((len(values), 36), ord("-"), np.uint8)
    texts[:, _UUID_DIGITS] = _HEX[numbers(values, np.uint8)].view(np.uint8)
    return from_rows(texts), None


def date_text(values: pa.Array) -> Written:
    return _dates(numbers(values, np.int32))


def _dates(days: Numbers) -> tuple[pa.Array, Numbers]:
    odd = (days < YEAR_1) | (days >= YEAR_10000)
    return printed(pa.array(np.where(odd, 0, days).astype(np.int32)).view(pa.date32()))[0], odd


def time_text(values: pa.Array) -> Written:
    return _times(numbers(values, np.int64) % (2 * DAY)), None


def _times(micros: Numbers) -> pa.Array:
    seconds, fraction = (each.astype(np.int32) for each in np.divmod(micros, SECOND))
    texts = np.tile(np.frombuffer(b"00:00:00.000000", np.uint8), (len(micros), 1))
    pairs = {0: seconds // 3600, 3: seconds // 60 % 60, 6: seconds % 60}
    pairs |= {9: fraction // 10_000, 11: fraction // 100 % 100, 13: fraction % 100} if fraction.any() else {}
    for place, pair in pairs.items():
        texts[:, place : place + 2] = _PAIRS[pair][:, None].view(np.uint8)
    if len(pairs) == 3:
        return from_rows(texts[:, :8])
    return pc.ascii_rtrim(pc.ascii_rtrim(from_rows(texts).view(pa.string()), "0"), ".").view(pa.binary())


def timestamp_text(values: pa.Array, zone: str | None = None) -> Written:
    micros = numbers(values, np.int64)
    odd = (micros < (YEAR_1 + 1) * DAY) | (micros >= (YEAR_10000 - 1) * DAY)
    micros, suffix = np.where(odd, 0, micros), b"+00" if zone else b""
    if zone not in (None, "UTC", "Etc/UTC"):
        days, places = np.unique(micros // DAY, return_inverse=True)
        early, late = ([scalars.offset_at(zone, day * 86_400) for day in each.tolist()] for each in (days, days + 1))
        odd |= np.not_equal(early, late)[places]
        micros += np.array(early)[places] * SECOND
        texts = {offset: scalars.offset_text(offset) for offset in set(early)}
        suffix = pa.array([texts[offset] for offset in early], pa.binary()).take(places)
    days, times = np.divmod(micros, DAY)
    return joined(_dates(days)[0], b" ", _times(times), suffix), odd


def moment_binary(values: pa.Array) -> Written:
    size = values.type.byte_width
    found, epoch = numbers(values, f"i{size}"), EPOCH_DAYS * (1 if size == 4 else DAY)
    endless = np.iinfo(found.dtype).max
    return from_rows((found - epoch).byteswap()), (found == endless) | (found < epoch - endless)


def interval_binary(values: pa.Array) -> Written:
    words, written = numbers(values, np.int32), np.empty(len(values), ">i8, >i4, >i4")
    written["f0"], written["f1"], written["f2"] = numbers(values, np.int64)[:, 1] // 1000, words[:, 1], words[:, 0]
    return from_rows(written), None


def array_text(lists: pa.Array, items: pa.Array) -> Written:
    """`items` are the written values of all the lists."""
    needs_quotes = pc.match_substring_regex(items, scalars.NEEDS_QUOTES)
    if needs_quotes.true_count:
        escaped = pc.replace_substring(pc.replace_substring(items, "\\", "\\\\"), '"', '\\"')
        items = pc.if_else(needs_quotes, joined(b'"', escaped, b'"'), items)
    return joined(b"{", pc.binary_join(_regrouped(lists, items.fill_null(b"NULL")), b","), b"}"), None


def array_binary(lists: pa.Array, items: pa.Array, oid: int) -> Written:
    grouped = _regrouped(lists, joined(*sized(items)))
    ends, heads = offsets(grouped), np.tile(np.array([1, 0, oid, 0, 1], ">i4"), (len(lists), 1))
    heads[:, 1], heads[:, 3] = np.diff(np.append(0, flags(items.is_null()).cumsum())[ends]) > 0, np.diff(ends)
    written = joined(from_rows(heads), pc.binary_join(grouped, b""))
    return pc.if_else(heads[:, 3] == 0, scalars.array_binary([], oid), written), None


def _regrouped(lists: pa.Array, items: pa.Array) -> pa.Array:
    ends = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    return pa.ListArray.from_arrays(ends.astype(np.int32), items)
