"""Gives each fragment only those transferred keys that it may hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from plait.algebra import types
from plait.algebra.queries import Expr, Ref, free_refs, substitute, value_key
from plait.algebra.ranges import Unordered, ordered
from plait.algebra.regions import Axis, among, extent
from plait.algebra.tables import Table
from plait.execution.keys import Keys
from plait.fragments.tables import Fragment, fragmentation
from plait.planner.steps import KeyFilter

_INDEXED_SHARE = 0.03
"""Up to so many keys per row of a table, an index is quicker than a scan."""


@dataclass(frozen=True)
class Narrowed:
    slot: KeyFilter
    keys: Keys
    rules_out: bool
    """No row of the fragment can match."""

    def at(self, table: Table, meaning: Callable[[Ref], Expr]) -> tuple[KeyFilter, Keys] | None:
        """The filter and keys for the table that stores the fragment. None if that table lacks needed key columns."""
        stored = {
            place: substitute(target, lambda node: meaning(node) if isinstance(node, Ref) else None)
            for place, target in enumerate(self.slot.targets)
            if all(isinstance(meaning(ref), Ref) for ref in free_refs(target))
        }
        if not stored or (self.slot.keeps_null and len(stored) < len(self.slot.targets)):
            return None
        keys, rows = self.keys, table.rows or 0
        if len(stored) < len(self.slot.targets):
            columns = keys.table.select(list(stored)).rename_columns([f"k{place}" for place in stored])
            keys = Keys(columns.group_by(columns.column_names).aggregate([]), tuple(keys.types[it] for it in stored))
        names = {value_key(target)[1] for target in stored.values()}
        look_ups = rows * _INDEXED_SHARE if any(index[0] in names for index in table.indexes) else 0
        domain = rows if rows and names == set(table.primary_key) else self.slot.domain
        return replace(self.slot, targets=tuple(stored.values()), look_ups=look_ups, domain=domain), keys


class KeySorter:
    """Divides the keys of one key filter among the fragments of a table."""

    def __init__(self, slot: KeyFilter, keys: Keys, table: Table, pieces: int) -> None:
        self.alias, self._keys = slot.alias, keys
        self._sorted: dict[str, tuple[npt.NDArray[Any], npt.NDArray[np.intp]]] = {}
        columns = {axis.column for axis in fragmentation(table).axes}
        for target, values, type_ in zip(slot.targets, keys.table.columns, keys.types, strict=True):
            name = value_key(target)[1]
            is_axis = name in columns and types.are_comparable(target.type, type_)
            if is_axis and (comparable := _comparable(values, type_, target.type)) is not None:
                order = np.argsort(comparable, kind="stable")
                self._sorted[name] = comparable[order], order
        domain = max(slot.domain / pieces, 1) if self._sorted else slot.domain
        self._slot = replace(slot, domain=domain, saving=slot.saving / pieces)

    def for_fragments(self, fragments: Mapping[str, Fragment]) -> Narrowed:
        region, keys = fragments[self.alias].region, self._keys
        if self._sorted:
            kept = np.ones(len(keys.table), np.bool_)
            for column, (values, order) in self._sorted.items():
                kept[order[~among(region, column, values)]] = False
            keys = replace(keys, table=keys.table.filter(pa.array(kept)))
        nulls = (extent(region, Axis(value_key(target)[1])).has_null for target in self._slot.targets)
        return Narrowed(self._slot, keys, not len(keys.table) and not (self._slot.keeps_null and any(nulls)))


def _comparable(values: pa.ChunkedArray, type_: str, target: str) -> npt.NDArray[Any] | None:
    if pa.types.is_integer(values.type):
        return np.asarray(values.to_numpy(), np.int64 if types.is_integer(target) else object)
    try:
        return np.array([ordered(text, type_) for text in values.to_pylist()], object)
    except Unordered:
        return None
