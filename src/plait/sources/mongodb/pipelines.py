"""A query on one collection as the stages of an aggregation pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.functions import AGGREGATES
from plait.algebra.queries import Call, Expr, Ranking, Ref, Scan, Select, SortKey, conjuncts, walk
from plait.algebra.tables import Table
from plait.sources.dialect import Inexact, may_be_null, require
from plait.sources.mongodb import filters, guards, shapes
from plait.sources.mongodb.expressions import Expressions, Json, choice, is_computable, is_given
from plait.sources.mongodb.schema import layout_of
from plait.sources.mongodb.shapes import Place, place_of

MOST_SORT_KEYS = 16
"""The server sorts by 32 fields at most, and a key may take two."""
_RANKS = {"row_number": "$documentNumber", "rank": "$rank", "dense_rank": "$denseRank"}


@dataclass(frozen=True)
class Pipeline:
    table: Table
    stages: list[Json]
    keys: list[str]
    """Where each output stands in the documents that come back."""
    guarded: list[Place]
    is_whole: bool
    """Whether those are the stored documents, with all their fields."""
    guards_keys: bool
    """Whether a guard refuses documents with unknown fields, because the query wants all and the reader sees some."""

    @property
    def misfits(self) -> Json:
        """The filter for the documents that the guards refuse."""
        checks = [check(place, None) for place in self.guarded for check in (guards.of_types, guards.of_values)]
        checks += [guards.of_keys(_keys(self.table), None)] if self.guards_keys else []
        return {"$nor": [{"$and": [each for each in checks if each is not None]}]}


def pipeline(query: Select, *, guarded: bool = True) -> Pipeline:
    if len(query.relations) != 1 or not isinstance(scan := query.relations[0], Scan):
        raise Inexact
    # Without input the server makes no group, so the reader makes up that row, to which nothing more may be done.
    are_bare = all(isinstance(each.value, Call) and each.value.op in AGGREGATES for each in query.outputs)
    require(query.group != () or (are_bare and not query.having))
    conditions = [filters.matching(part) for each in query.where for part in conjuncts(each)]
    places, conditions = _guarded(query, scan.table, conditions) if guarded else ([], conditions)
    table, values = scan.table, [output.value for output in query.outputs]
    tops = [place for each in values if isinstance(each, Ref) and (place := place_of(each))]
    keys = [place.keys[0] for place in tops]
    is_stored = query.group is None and len(tops) == len(values) > 0
    is_whole = is_stored and len(set(keys)) == len(table.columns) and not layout_of(table).is_partial
    guards_keys = guarded and bool(table.is_starred) and not is_whole and not layout_of(table).is_partial
    conditions += [guards.of_keys(_keys(table), len(places))] if guards_keys else []
    stages: list[Json] = [{"$match": {"$and": conditions}}] if conditions else []
    printer = Expressions()
    if query.group is not None:
        stage, printer = _grouping(query)
        is_plain = not query.group or (not conditions and _lists_index(stage, table))
        stages += [{"$group": stage}] if is_plain else _with_inputs_first(stage)
    if query.having:
        stages.append({"$match": {"$and": [{"$expr": printer.value(each)} for each in query.having]}})
    is_sorted = bool(query.order or query.ranking)
    if is_sorted:
        outputs = {"row": "$$ROOT"} if is_whole else {f"c{at}": printer.held(each) for at, each in enumerate(values)}
        stages += _ranking(query.ranking, outputs) if query.ranking else _sorting(query, printer, outputs)
    if query.limit is not None:
        stages.append({"$limit": query.limit} if query.limit else {"$match": {"$expr": False}})
    if is_whole:
        stages += [{"$replaceWith": "$row"}] if is_sorted else []
    elif is_stored and not is_sorted and all(place.path for place in tops):
        stages.append({"$project": {"_id": 0, **dict.fromkeys(keys, 1)}})
    else:
        keys = [f"c{at}" for at in range(len(values))]
        before = None if is_sorted else printer
        outputs = {key: before.held(each) if before else f"${key}" for key, each in zip(keys, values, strict=True)}
        stages.append({"$replaceWith": outputs or {"$literal": {}}})
    return Pipeline(table, stages, keys, places, is_whole, guards_keys)


def aggregates(exprs: Iterable[Expr]) -> tuple[dict[str, Json], dict[Expr, Json]]:
    """The accumulators of a `$group` stage, and the value of each aggregate after it."""
    accumulators: dict[str, Json] = {}

    def accumulated(op: str, value: Json) -> str:
        name = next((name for name, each in accumulators.items() if each == {op: value}), f"a{len(accumulators)}")
        accumulators[name] = {op: value}
        return f"${name}"

    def result(call: Call) -> Json:
        if not call.args:
            return accumulated("$sum", 1)
        argument = call.args[0]
        if call.op in ("min", "max"):
            found = accumulated(f"${call.op}", Expressions().ordered(argument))
            return {"$toDouble": found} if argument.type == types.DOUBLE else found
        value = Expressions().value(argument)
        require(call.op in ("count", "sum"))
        count = accumulated("$sum", choice(is_given(value), 1, 0))
        return count if call.op == "count" else choice(count, accumulated("$sum", _addend(value, argument.type)), None)

    calls = (node for each in exprs for node in walk(each) if isinstance(node, Call) and node.op in AGGREGATES)
    return accumulators, {call: result(call) for call in dict.fromkeys(calls)}


def _addend(value: Json, type_: str) -> Json:
    """A sum that outgrows 64 bits would become a double, and a double becomes a decimal of only 15 digits."""
    if type_ == types.DOUBLE:
        return {"$toDouble": value}
    require(types.digits(type_)[0] <= shapes.SUMMABLE_DIGITS)
    if types.is_decimal(type_):
        return {"$toDecimal": value}
    return {"$toLong": value} if types.limits(type_)[1] < 2**31 else {"$toDecimal": {"$toLong": value}}


def _keys(table: Table) -> list[str]:
    return [each.stored_name for each in table.columns]


def _grouping(query: Select) -> tuple[Json, Expressions]:
    accumulators, known = aggregates(query.expressions())
    printer, group = Expressions(), query.group or ()
    for key in group:
        printer.value(key)
    if len(group) == 1:
        return {"_id": printer.held(group[0]), **accumulators}, Expressions({**known, group[0]: "$_id"})
    # Within a document, an absent key is not the same as a null one.
    keys = {f"k{at}": {"$ifNull": [printer.held(key), None]} for at, key in enumerate(group)}
    known |= {key: f"$_id.{name}" for key, name in zip(group, keys, strict=True)}
    return {"_id": keys or None, **accumulators}, Expressions(known)


def _lists_index(group: Json, table: Table) -> bool:
    """Whether a `$group` stage only lists the values of an index, between which the server can skip."""
    return any(group == {"_id": f"${path}"} for path, *_ in layout_of(table).orders)


def _with_inputs_first(group: Json) -> list[Json]:
    """A `$group` stage, after a stage that computes its key and the values that it accumulates.

    That keeps it out of the server's slot-based engine, which in version 8.3 groups several times more slowly if it
    is allowed to spill.
    """
    accumulators = {name: next(iter(each.items())) for name, each in group.items() if name != "_id"}
    inputs = {"key": group["_id"], **{name: value for name, (_, value) in accumulators.items()}}
    grouping = {"_id": "$key", **{name: {op: f"${name}"} for name, (op, _) in accumulators.items()}}
    return [{"$replaceWith": inputs}, {"$group": grouping}]


def _sorting(query: Select, printer: Expressions, outputs: dict[str, Json]) -> list[Json]:
    """Leaves documents that hold the `outputs`. An index can serve only a sort by stored fields."""
    require(len(query.order) <= MOST_SORT_KEYS)
    values = [printer.ordered(key.value) for key in query.order]
    paths = [sortable_path(key, query) for key in query.order]
    directions = [-1 if key.descending else 1 for key in query.order]
    if query.group is None and None not in paths and len(set(paths)) == len(paths):
        return [{"$sort": dict(zip(paths, directions, strict=True))}, {"$replaceWith": outputs or {"$literal": {}}}]
    order: dict[str, int] = {}
    for at, (key, value, direction) in enumerate(zip(query.order, values, directions, strict=True)):
        outputs |= {f"n{at}": is_given(value), f"s{at}": value}
        order |= {f"n{at}": 1 if key.nulls_first else -1, f"s{at}": direction}
    return [{"$replaceWith": outputs}, {"$sort": order}]


def _ranking(ranking: Ranking, outputs: dict[str, Json]) -> list[Json]:
    """Leaves documents that hold the `outputs`. The server ranks by one field, so that field holds all the keys."""
    printer, directions = Expressions(), {key.descending for key in ranking.order}
    partition = {f"k{at}": {"$ifNull": [printer.value(key), None]} for at, key in enumerate(ranking.partition)}
    keys: dict[str, Json] = {}
    for at, key in enumerate(ranking.order):
        value = printer.ordered(key.value)
        given = is_given(value)
        keys[f"n{at}"] = given if key.nulls_first != key.descending else {"$not": [given]}
        keys[f"s{at}"] = {"$ifNull": [value, None]}
    require(len(directions) <= 1)
    window = {
        "partitionBy": "$partition",
        "sortBy": {"keys": -1 if True in directions else 1},
        "output": {"n": {_RANKS[ranking.function]: {}}},
    }
    return [
        {"$replaceWith": {**outputs, "partition": partition or {"$literal": 0}, "keys": keys or {"$literal": 0}}},
        {"$setWindowFields": window},
        {"$match": {"n": {"$lte": ranking.limit}}},
    ]


def sortable_path(key: SortKey, query: Select) -> str | None:
    """The field's path if the server's own order of it is the wanted one. That has null and NaN first."""
    place = place_of(key.value)
    if place is None or key.value.type == types.DOUBLE:
        return None
    has_no_null = place.shape.is_required or not may_be_null(key.value, query)
    return place.path if has_no_null or key.nulls_first != key.descending else None


def _guarded(query: Select, table: Table, conditions: list[Json]) -> tuple[list[Place], list[Json]]:
    """The fields that are guarded, and the conditions among their guards. Expressions are tested in this order."""
    outputs = [output.value for output in query.outputs]
    arrives = query.limit is None and not (query.having or query.ranking)
    seen = {place for each in outputs if arrives and (place := place_of(each)) and not place.parent}
    deciding = [*query.where, *query.having, *(key.value for key in query.order)]
    deciding += query.ranking.expressions() if query.ranking else ()
    derived = [each for each in (*outputs, *(query.group or ())) if place_of(each) not in seen]
    if query.group is None:
        derived = [each for each in derived if not isinstance(each, Ref)]
    places = list(dict.fromkeys(place for each in (*deciding, *derived) for place in _places_in(each)))
    checks = [guards.of_types(place, number) for number, place in enumerate(places)]
    indexed = layout_of(table).indexed
    checks += conditions if indexed is None else [guards.deferred(each, indexed) for each in conditions]
    checks += [guards.of_values(place, number) for number, place in enumerate(places) if place not in seen]
    return places, [each for each in checks if each is not None]


def _places_in(expr: Expr) -> Iterator[Place]:
    """The fields that it computes with, and the documents that hold them."""
    for node in walk(expr):
        place = place_of(node)
        if place and (place.shape.members or is_computable(place)):
            yield from place.lineage()
