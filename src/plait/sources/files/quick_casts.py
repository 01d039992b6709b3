"""Arrow's casts for the plainest spellings. They take a tenth of the time of a pattern and DuckDB's cast.

Each function gives None unless it can vouch for every text, and the spelling's own expression then decides.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SURE_DIGITS = 15
"""A double holds every number of this many digits."""
PRINTED_BELOW = 1_000_000
"""A smaller number of up to 17 digits is taken for a printed double, whose last digit depends on the printer."""


def booleans(texts: pa.Array) -> pa.Array | None:
    return None if _has_length(texts, 1) else cast(texts, pa.bool_())


def integers(texts: pa.Array) -> pa.Array | None:
    values = cast(texts, pa.int64())
    return None if values is None or _has_leading_zero(texts) else values


def doubles(texts: pa.Array) -> pa.Array | None:
    values = cast(texts, pa.float64())
    if values is None or not pc.all(pc.is_finite(values), min_count=0).as_py() or _has_leading_zero(texts):
        return None
    is_long = pc.greater(pc.binary_length(texts), SURE_DIGITS)
    if is_long.true_count and are_held(texts.filter(is_long), values.filter(is_long)).false_count:
        return None
    return values


def are_held(texts: pa.Array, values: pa.Array, printed_below: float = PRINTED_BELOW) -> pa.Array:
    """For each number, true if its text is plainly that of the double in `values`."""
    digits = pc.ascii_trim(texts, "-0.")
    count = pc.subtract(pc.binary_length(digits), pc.count_substring(digits, "."))
    is_held = pc.less_equal(count, pc.if_else(pc.less(pc.abs(values), printed_below), 17, SURE_DIGITS))
    if not (is_open := pc.invert(is_held)).true_count:
        return is_held
    printed = pc.equal(values.filter(is_open).cast(pa.string()), texts.filter(is_open))
    return pc.replace_with_mask(is_held, is_open, pc.or_(printed, pc.match_substring(texts.filter(is_open), "e")))


def dates(texts: pa.Array) -> pa.Array | None:
    return cast(texts, pa.date32())


def timestamps(texts: pa.Array) -> pa.Array | None:
    # Arrow also reads an hour without minutes.
    return None if _has_length(texts, len("2024-01-31T10")) else cast(texts, pa.timestamp("us"))


def instants(texts: pa.Array) -> pa.Array | None:
    values = cast(texts, pa.timestamp("us", "UTC"))
    if values is None:
        return None
    data, starts, _ = _bytes(texts)
    return values if (data[starts + len("2024-01-31T10")] == ord(":")).all() else None


def cast(values: pa.Array, type_: pa.DataType) -> pa.Array | None:
    try:
        return values.cast(type_)
    except pa.ArrowInvalid:
        return None


def _has_length(texts: pa.Array, length: int) -> bool:
    return bool(pc.equal(pc.binary_length(texts), length).true_count)


def _has_leading_zero(numbers: pa.Array) -> bool:
    """Whether a number begins like 007 or 0x1F."""
    data, starts, ends = _bytes(numbers)
    starts = starts + (data[starts] < ord("."))  # A sign is passed over.
    seconds = starts[(data[starts] == ord("0")) & (starts + 1 < ends)] + 1
    return bool((data[seconds] != ord(".")).any())


def _bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bytes of the texts that are not NULL, and where each starts and ends."""
    texts = texts.drop_null()
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset) if len(texts) else np.zeros(1, int)
    return np.frombuffer(data or b"", np.uint8), bounds[:-1], bounds[1:]
