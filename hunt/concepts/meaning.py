"""Computes the answer to a conceptual query as docs/asking.md defines it."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from hunt.concepts.joins import Joins, Path, Rivals, Row, kept_routes, ways_between
from hunt.concepts.objects import Object, Objects
from hunt.concepts.routes import Refused, Routes
from hunt.concepts.syntax import Aggregate, Among, Computed, Item, Metric, Nested, Query, paths_of

_FUNCTIONS = {"sum": sum, "avg": statistics.mean, "min": min, "max": max}


class Meaning:
    """The answer to one query. Making it raises `Refused` if the query has no single meaning."""

    def __init__(self, query: Query | Nested, objects: Objects, routes: Routes) -> None:
        self._objects, self._routes = objects, routes
        self.features: set[str] = set()
        """The features of the language that the answer depends on."""
        self.objects: set[Object | None] = set()
        """The objects that the query names, in the rows that meet its conditions. None stands for a missing object."""
        self.rows = query.answer(self._inner) if isinstance(query, Nested) else self._answer(query)

    def _inner(self, query: Query) -> list[tuple[Any, ...]]:
        inner = Meaning(query, self._objects, self._routes)
        self.features |= inner.features
        self.objects |= inner.objects
        return inner.rows

    def _answer(self, query: Query) -> list[tuple[Any, ...]]:
        self._query = query
        self._subqueries = {str(it): self._inner(it.query) for it in query.conditions if isinstance(it, Among)}
        if query.aggregates:
            rows = list(self._grouped())
        else:
            joins = Joins(self._routes, query.outer_paths)
            rows = [self._values(query.shown, joins, row) for row in self._rows(joins)]
        rows = [*{comparable(row): row for row in rows}.values()] if query.is_distinct else rows
        for place, descends in reversed(query.order):
            present = sorted(
                (row for row in rows if row[place] is not None), key=lambda it: it[place], reverse=descends
            )
            rows = [*present, *(row for row in rows if row[place] is None)]
        return rows[query.limit[1] :][: query.limit[0]] if query.limit else rows

    def _rows(self, joins: Joins, argument: Sequence[Path] = ()) -> list[Row]:
        conditions = self._query.conditions
        joins.require_connected([paths_of([each]) for each in conditions])
        kept = [row for row in joins.rows(self._objects, argument) if all(self._values(conditions, joins, row))]
        self.features |= joins.features
        self.objects |= {row[role] for row in kept for role in joins.ends.values()}
        return kept

    def _values(self, items: Sequence[Item | Among], joins: Joins, row: Row) -> tuple[Any, ...]:
        return tuple(self._value(each, joins, row) for each in items)

    def _value(self, item: Item | Among, joins: Joins, row: Row) -> Any:
        match item:
            case Computed(form, names):
                return form.compute(*self._values(names, joins, row))
            case Among(name):
                return (value := self._value(name, joins, row)) is not None and (value,) in self._subqueries[str(item)]
        it = row[joins.ends[item.path]]
        return it and getattr(self._objects, item.aspect)(it, item.attribute)

    def _parts(self) -> dict[Aggregate | None, tuple[Joins, list[Row]]]:
        """The joins and rows of each aggregate. Under None are those of the query without aggregates, if it has any."""
        query, parts = self._query, {}
        aggregates = [each for measure in query.measures for each in measure.aggregates]
        try:
            joins = Joins(self._routes, query.outer_paths or paths_of(aggregates) * query.counts_rows)
            parts[None] = joins, self._rows(joins)
        except Rivals:
            if query.counts_rows:
                raise
            self.features.add("groups that only the aggregates find")
        return parts | {each: self._part(each) if each.argument else parts[None] for each in aggregates}

    def _part(self, aggregate: Aggregate) -> tuple[Joins, list[Row]]:
        query, routes, own = self._query, self._routes, paths_of([aggregate.argument])
        outer, grouped, measured = (
            {path[0] for path in each} for each in (query.outer_paths, paths_of([*query.shown, *query.grouped]), own)
        )
        direct = {end for start, end in routes.forward if start in measured} - grouped
        kept = {end: route for end, route in kept_routes(routes, outer, grouped).items() if end not in direct}
        for end, (start, steps) in kept.items():
            self.features.add("a route that stays")
            if end not in grouped and ways_between(routes, outer | measured, start, end) != {steps}:
                raise Refused("a condition could mean a group or what is counted")
        joins = Joins(routes, [*query.outer_paths, *paths_of([aggregate])], kept)
        return joins, self._rows(joins, own)

    def _grouped(self) -> Iterator[tuple[Any, ...]]:
        """An aggregate groups by the other selected items, and by those of GROUP BY."""
        query, parts = self._query, self._parts()
        self._ends = next(iter(parts.values()))[0].ends
        stated = {*map(self._sense, query.grouped)}
        implied = [each for each in query.shown if not self._follows_from(each, stated)]
        sets = ([*each, *implied] for each in query.grouping_sets)
        for keys in {frozenset(map(self._sense, each)): each for each in sets}.values():
            groups: dict[Hashable, dict[Aggregate | None, list[Row]]] = {} if keys else {(): defaultdict(list)}
            for part, (joins, rows) in parts.items():
                for row in rows:
                    groups.setdefault(self._values(keys, joins, row), defaultdict(list))[part].append(row)
            for key, members in groups.items():
                self.features |= {"a group that only an aggregate finds"} if keys and not members[None] else set()
                found = {each: self._aggregated(each, parts[each][0], members[each]) for each in parts if each}
                if query.having is None or query.having[0].compute(_measured(query.having[1], found)):
                    values = dict.fromkeys(stated) | dict(zip(map(self._sense, keys), key, strict=True))
                    shown = (self._from_keys(each, values) for each in query.shown)
                    yield *shown, *(_measured(each, found) for each in query.aggregates)

    def _sense(self, item: Item) -> Hashable:
        """A value that is equal for two spellings of one item, such as `Order.Client.Size` and `Client.Size`."""
        if isinstance(item, Computed):
            return item.form, *map(self._sense, item.names)
        return self._ends[item.path], item.attribute

    def _follows_from(self, item: Item, keys: set[Hashable]) -> bool:
        return self._sense(item) in keys or keys.issuperset(map(self._sense, item.names))

    def _from_keys(self, item: Item, values: dict[Hashable, Any]) -> Any:
        if self._sense(item) in values:
            return values[self._sense(item)]
        return item.form.compute(*(values[self._sense(each)] for each in item.names))

    def _aggregated(self, aggregate: Aggregate, joins: Joins, rows: Sequence[Row]) -> Any:
        self.features |= set() if rows else {"a group with no objects"}
        rows = [row for row in rows if all(self._values(aggregate.filters, joins, row))]
        if (argument := aggregate.argument) is None:
            return len(rows)
        # The aggregate sees each object once, or each combination of objects if it reads several.
        roles = [joins.ends[each.path] for each in argument.names]
        once = {tuple(row[role] for role in roles): row for row in rows}.values()
        values = [value for row in once if (value := self._value(argument, joins, row)) is not None]
        if len(values) < sum(self._value(argument, joins, row) is not None for row in rows):
            self.features.add("an aggregate over repeated objects")
        if aggregate.function == "count":
            return len(values)
        return _FUNCTIONS[aggregate.function](set(values) if aggregate.is_distinct else values) if values else None


def _measured(measure: Aggregate | Metric, found: dict[Aggregate, Any]) -> Any:
    if isinstance(measure, Aggregate):
        return found[measure]
    return measure.form.compute(*(_measured(each, found) for each in measure.filtered_terms))


def comparable(value: Any) -> Hashable:
    """Rounds a value for comparison, since an average may differ in its last digit."""
    if isinstance(value, dict):
        return frozenset(map(comparable, value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(comparable, value))
    return round(value, 9) if isinstance(value, float) else value
