"""Computes the answer to a conceptual query as docs/asking.md defines it."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from hunt.concepts.joins import Joins, Row
from hunt.concepts.objects import Objects
from hunt.concepts.queries import Aggregate, Among, Computed, Name, Query

_FUNCTIONS = {"sum": sum, "avg": statistics.mean, "min": min, "max": max}


class Meaning:
    """The answer to one query. Making it raises `Refused` if the query has no single meaning."""

    def __init__(self, query: Query, objects: Objects) -> None:
        self._query, self._objects = query, objects
        self._joins = Joins(objects.federation.references, query.paths)
        self._subqueries = {str(it): Meaning(it.query, objects) for it in query.conditions if isinstance(it, Among)}
        self.features = self._joins.features
        """The features of the language that the answer depends on."""
        compared = [[name.path for name in each.names] for each in query.conditions]
        self.is_cross_product = not self._joins.are_connected_by(compared) or any(
            each.is_cross_product for each in self._subqueries.values()
        )
        joined = self._joins.rows(objects)
        kept = [row for row in joined if all(self._value(each, row) for each in query.conditions)]
        found = list(self._groups(kept)) if query.aggregates else [self._shown(query.shown, row) for row in kept]
        self.rows = [*{comparable(row): row for row in found}.values()] if query.is_distinct else found
        for place, descends in reversed(query.order):
            present = [row for row in self.rows if row[place] is not None]
            present.sort(key=lambda row: row[place], reverse=descends)
            self.rows = [*present, *(row for row in self.rows if row[place] is None)]
        if query.limit:
            self.rows = self.rows[query.limit[1] :][: query.limit[0]]
        self.objects = {row[role] for row in kept for role in self._joins.ends.values()}
        """The objects that the query names, in the rows that meet its conditions. None stands for a missing object."""

    def _shown(self, items: Sequence[Name | Computed], row: Row) -> tuple[Any, ...]:
        return tuple(self._value(each, row) for each in items)

    def _value(self, item: Name | Computed | Among, row: Row) -> Any:
        match item:
            case Computed(form, names):
                return form.compute(*self._shown(names, row))
            case Among(name):
                return (value := self._value(name, row)) is not None and (value,) in self._subqueries[str(item)].rows
        it = row[self._joins.ends[item.path]]
        return it and getattr(self._objects, item.aspect)(it, item.attribute)

    def _groups(self, rows: Sequence[Row]) -> Iterator[tuple[Any, ...]]:
        """An aggregate groups by the other selected items, and by those of GROUP BY."""
        query, stated = self._query, {*map(self._sense, self._query.grouped)}
        implied = [each for each in query.shown if not self._follows_from(each, stated)]
        for keys in ([*each, *implied] for each in query.grouping_sets):
            groups: dict[Hashable, list[Row]] = defaultdict(list, {} if keys else {(): []})
            for row in rows:
                groups[self._shown(keys, row)].append(row)
            for key, members in groups.items():
                if query.having is None or self._aggregated(query.having, members) > 1:
                    values = dict.fromkeys(stated) | dict(zip(map(self._sense, keys), key, strict=True))
                    shown = (self._from_keys(each, values) for each in query.shown)
                    yield *shown, *(self._aggregated(each, members) for each in query.aggregates)

    def _sense(self, item: Name | Computed) -> Hashable:
        """A value that is equal for two spellings of one item, such as `Order.Client.Size` and `Client.Size`."""
        if isinstance(item, Computed):
            return item.form, *map(self._sense, item.names)
        return self._joins.ends[item.path], item.attribute

    def _follows_from(self, item: Name | Computed, keys: set[Hashable]) -> bool:
        return self._sense(item) in keys or keys.issuperset(map(self._sense, item.names))

    def _from_keys(self, item: Name | Computed, values: dict[Hashable, Any]) -> Any:
        if self._sense(item) in values:
            return values[self._sense(item)]
        return item.form.compute(*(values[self._sense(each)] for each in item.names))

    def _aggregated(self, aggregate: Aggregate, rows: Sequence[Row]) -> Any:
        rows = [row for row in rows if aggregate.filter is None or self._value(aggregate.filter, row)]
        if aggregate.argument is None:
            return len(rows)
        # The aggregate sees each object once, or each combination of objects if it reads several.
        roles = [self._joins.ends[each.path] for each in aggregate.argument.names]
        once = {tuple(row[role] for role in roles): row for row in rows}.values()
        values = [value for row in once if (value := self._value(aggregate.argument, row)) is not None]
        if len(values) < sum(self._value(aggregate.argument, row) is not None for row in rows):
            self.features.add("an aggregate over repeated objects")
        if aggregate.function == "count":
            return len(values)
        return _FUNCTIONS[aggregate.function](set(values) if aggregate.is_distinct else values) if values else None


def comparable(value: Any) -> Hashable:
    """Rounds a value for comparison, since an average may differ in its last digit."""
    if isinstance(value, dict):
        return frozenset(map(comparable, value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(comparable, value))
    return round(value, 9) if isinstance(value, float) else value
