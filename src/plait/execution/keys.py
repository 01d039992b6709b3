"""Turns the keys of a finished step into a condition, in the form that suits their true number."""

import base64
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from plait.algebra import types
from plait.algebra.inversion import as_ranges
from plait.algebra.queries import Call, Expr, Literal, Ref, Scan, Select, combine, with_scan_filter
from plait.planner.steps import Fetch, KeyFilter
from plait.sources.dialect import Dialect, leads_index

Integers = npt.NDArray[np.int64]

_FEW_KEYS = 100
"""Up to this many keys are always sent, whatever the estimates say."""
_MOST_LITERALS = 200_000
_MOST_TUPLES = 20_000
_MOST_RANGES = 16
_UUID_BYTES = 33
_MOST_BRANCHES = 8
"""The most branches of an OR over composite keys, since a source may test every branch on every row."""
_USEFUL_SHARE = 0.8
_LIST_BYTE, _BITMAP_BYTE = 0.15e-6, 0.01e-6
"""The seconds to write one byte of a filter, and for a source to read it."""
_SPARE_BYTES = 4096
"""Room for the SQL that a session puts around a statement."""
_FALSE = Literal("false", types.BOOLEAN)


@dataclass(frozen=True)
class Keys:
    """Distinct rows without NULL. Integers are 64 bits wide, and every other value is its text."""

    table: pa.Table
    types: tuple[str, ...]


def integer_keys(values: pa.ChunkedArray) -> Keys:
    """Sorting finds the distinct values several times as fast as hashing does."""
    keys = np.sort(values.drop_null().to_numpy())
    is_new = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    return Keys(pa.table({"key": keys[is_new].astype(np.int64)}), (types.BIGINT,))


def with_keys(fetch: Fetch, keys: Sequence[Keys], dialect: Dialect) -> Select | None:
    """The fetch's query with its key filters; None if it is now known to give no rows."""
    query, room = fetch.query, dialect.max_statement_bytes - len(fetch.text.encode()) - _SPARE_BYTES
    expected = query.expected_rows
    for slot, given in zip(fetch.keys, keys, strict=True):
        pairs = zip(slot.targets, given.types, strict=True)
        is_comparable = all(types.are_comparable(target.type, type_) for target, type_ in pairs)
        conditions = _conditions(slot, given, dialect, room) if is_comparable else []
        alias = slot.alias
        if slot.keeps_null:
            nulls = [Call("is_null", (target,)) for target in slot.targets]
            conditions = [it for each in conditions if dialect.is_exact(it := combine("or", [each, *nulls]))]
        if (
            _FALSE in conditions
            and query.group != ()
            and any(type(each) is Scan and each.alias == alias for each in query.relations)
        ):
            return None
        for condition in conditions:
            # A dialect may write a condition twice: once to be exact, and once for an index.
            size = sum(len(text.encode()) for text in dialect.conditions([condition]))
            if size <= room:
                query, room = with_scan_filter(query, alias, condition), room - size
        selectivity = min(len(given.table) / slot.domain, 1) if conditions else 1
        expected = expected and expected * selectivity / slot.selectivity
    return replace(query, expected_rows=expected)


def _conditions(slot: KeyFilter, keys: Keys, dialect: Dialect, room: int) -> list[Expr]:
    count = len(keys.table)
    if count == 0:
        return [_FALSE] if dialect.is_exact(_FALSE) else []
    if count > max(_FEW_KEYS, slot.domain * _USEFUL_SHARE):
        return []
    seconds = math.inf if count <= max(_FEW_KEYS, slot.look_ups) else slot.saving * (1 - count / slot.domain)
    budget, bitmap_budget = (
        min(room, seconds / (slot.byte_seconds + reading)) / len(slot.targets) for reading in (_LIST_BYTE, _BITMAP_BYTE)
    )
    found: list[Expr | None] = []
    for target, values, type_ in zip(slot.targets, keys.table.columns, keys.types, strict=True):
        values = pc.unique(values) if len(slot.targets) > 1 else values.combine_chunks()
        if not isinstance(target, Ref):
            found.append(_among_literals(target, values.cast(pa.string()), type_, budget))
        elif pa.types.is_integer(values.type):
            most_bits = 4 * bitmap_budget if "in_bitmap" in dialect.templates else 0
            found.append(_among_integers(target, _integers(values), slot, budget, most_bits))
        elif type_ == types.UUID and len(values) > _FEW_KEYS and "in_uuids" in dialect.templates:
            found.append(_among_uuids(target, values, budget))
        else:
            found.append(_among_literals(target, values, type_, budget))
    if len(slot.targets) > 1 and None not in found and _FALSE not in found:
        tuples = _among_tuples(slot.targets, keys, dialect, budget)
        # An index finds whole keys. Given a list for its first column too, a source may read all the rows of those.
        is_found = count <= slot.look_ups and leads_index(slot.targets) and tuples and dialect.is_exact(tuples)
        found = [tuples] if is_found and count > _FEW_KEYS else [*found, tuples]
    pushed = (dialect.push(as_ranges(each).expr) for each in found if each is not None)
    return [each.sent for each in pushed if each.sent is not None]


def _integers(values: pa.Array) -> Integers:
    return np.frombuffer(values.buffers()[1], np.int64, len(values), values.offset * 8)


def _listed(keys: Integers) -> str:
    return ",".join(map(str, keys.tolist()))


def _among_integers(target: Ref, keys: Integers, slot: KeyFilter, budget: float, most_bits: float) -> Expr | None:
    if not types.is_integer(target.type):
        return _among_literals(target, pa.array(keys).cast(pa.string()), types.BIGINT, budget)
    least, most = types.limits(target.type)
    keys = np.sort(keys[(keys >= max(least, -(2**63))) & (keys <= min(most, 2**63 - 1))])
    if not len(keys):
        return _FALSE
    low, high = int(keys[0]), int(keys[-1])
    gaps = np.diff(keys.astype(np.uint64))
    if (runs := int((gaps > 1).sum()) + 1) <= _MOST_RANGES and runs * 8 <= len(keys):
        return _within(target, keys, np.flatnonzero(gaps > 1))
    list_bytes, bitmap_bytes = len(keys) * (max(len(str(low)), len(str(high))) + 1), (high - low) / 4
    has_bitmap = high - low < min(most_bits, 2**31) and low > -(2**62)
    # A list can use an index, but takes far longer to read than a bitmap of its size.
    prefers_list = len(keys) <= max(slot.look_ups, _FEW_KEYS) or list_bytes * 5 < bitmap_bytes
    if list_bytes <= budget and (prefers_list or not has_bitmap):
        return Call("in_integers", (target, Literal(_listed(keys), types.VARCHAR)))
    if has_bitmap:
        bits = np.zeros(high - low + 1, np.bool_)
        bits[keys - low] = True
        packed = base64.b64encode(np.packbits(bits, bitorder="little").tobytes()).decode()
        bounds = (Literal(str(bound), target.type) for bound in (low, high))
        bitmap = Call("in_bitmap", (target, *bounds, Literal(packed, types.VARCHAR)))
        is_narrow = high - low < slot.domain / 4
        return Call("and", (_within(target, keys, keys[:0]), bitmap)) if is_narrow else bitmap
    widest = np.argsort(gaps)[-(_MOST_RANGES - 1) :]
    return _within(target, keys, np.sort(widest[gaps[widest] > (high - low) // 100]))


def _within(target: Ref, keys: Integers, breaks: npt.NDArray[np.integer]) -> Expr:
    """Ranges that cover sorted keys, with a break after each of the given places."""
    ranges = zip(keys[np.append(0, breaks + 1)].tolist(), keys[np.append(breaks, -1)].tolist(), strict=True)
    return combine("or", [_between(target, str(low), str(high), target.type) for low, high in ranges])


def _between(target: Expr, low: str, high: str, type_: str) -> Expr:
    return Call("and", (Call(">=", (target, Literal(low, type_))), Call("<=", (target, Literal(high, type_)))))


def _among_uuids(target: Ref, texts: pa.Array, budget: float) -> Expr | None:
    if len(texts) * _UUID_BYTES > budget:
        return None
    digits = pc.replace_substring(texts, "-", "").sort()
    listed = pc.binary_join(pa.ListArray.from_arrays([0, len(digits)], digits.cast(pa.string())), ",")[0].as_py()
    return Call("in_uuids", (target, Literal(listed, types.VARCHAR)))


def _among_literals(target: Expr, texts: pa.Array, type_: str, budget: float) -> Expr | None:
    fits = len(texts) <= _MOST_LITERALS and 2 * (texts.nbytes + 12 * len(texts)) <= budget
    if type_ == types.DATE and pc.all(pc.equal(pc.binary_length(texts), 10)).as_py():
        bounds = pc.min_max(texts.cast(pa.date32())).as_py()
        if not fits or (len(texts) > 3 and (bounds["max"] - bounds["min"]).days < len(texts) * 1.1):
            return _between(target, str(bounds["min"]), str(bounds["max"]), type_)
    return Call("in", (target, *(Literal(text, type_) for text in sorted(texts.to_pylist())))) if fits else None


def _among_tuples(targets: Sequence[Expr], keys: Keys, dialect: Dialect, budget: float) -> Expr | None:
    """A condition on whole composite keys, as the conditions on single columns also pass other combinations."""
    table = keys.table
    if len(table) == np.prod([float(len(pc.unique(values))) for values in table.columns]):
        return None
    rows = (
        sorted(zip(*(values.to_pylist() for values in table.columns), strict=True))
        if len(table) <= _MOST_TUPLES
        else []
    )
    are_integers = all(pa.types.is_integer(each.type) for each in table.columns) and all(
        types.is_integer(each.type) for each in targets
    )
    if are_integers and "in_tuples" in dialect.templates:
        limits = [types.limits(target.type) for target in targets]
        rows = [row for row in rows if all(low <= key <= high for key, (low, high) in zip(row, limits, strict=True))]
        text = ",".join(f"({','.join(map(str, row))})" for row in rows)
        return Call("in_tuples", (*targets, Literal(text, types.VARCHAR))) if 0 < len(text) <= budget else None
    return _by_coarsest_column(targets, rows, keys.types) if len(table) <= _FEW_KEYS else None


def _by_coarsest_column(
    targets: Sequence[Expr], rows: Sequence[tuple[object, ...]], kinds: Sequence[str]
) -> Expr | None:
    """An OR with one branch for each value of the column that has the fewest, which lists the other columns' values.

    With a branch for each key, a source would read the rows of a common value once for each key that has it.
    """

    def among(place: int, group: Sequence[tuple[object, ...]]) -> Expr:
        values = [Literal(text, kinds[place]) for text in dict.fromkeys(str(row[place]) for row in group)]
        return Call("=" if len(values) == 1 else "in", (targets[place], *values))

    coarsest = min(range(len(targets)), key=lambda place: len({row[place] for row in rows}))
    groups: dict[object, list[tuple[object, ...]]] = defaultdict(list)
    for row in rows:
        groups[row[coarsest]].append(row)
    if len(groups) > _MOST_BRANCHES:
        return None
    return combine("or", [combine("and", [among(at, each) for at in range(len(targets))]) for each in groups.values()])
