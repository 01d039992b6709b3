"""Groups a conceptual query by what it selects, and lets each aggregate see each object once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from plait import errors
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.join_tree import Role
from plait.frontends.concepts.leaves import Use, roles_in, uses_in
from plait.frontends.concepts.mentions import minds_repeats
from plait.sql import functions, syntax
from plait.sql.macros import macro_definition
from plait.sql.syntax import Node

RESULTS = ("select_list", "having", "qualify", "modifiers")
"""The clauses that are computed after grouping."""


@dataclass(frozen=True)
class First:
    """A leaf that is true in one of the rows that repeat some objects within a group."""

    number: int


@dataclass
class Repeats:
    """For each `First`: the roles of its objects, and the other values that divide its rows."""

    partitions: list[tuple[tuple[Role, ...], list[Any]]] = field(default_factory=list)

    def first(self, roles: tuple[Role, ...], values: list[Any]) -> First:
        if (roles, values) not in self.partitions:
            self.partitions.append((roles, values))
        return First(self.partitions.index((roles, values)))

    def roles(self) -> list[Role]:
        return list(dict.fromkeys(role for roles, _ in self.partitions for role in roles))


def group(select: Node, roots: Sequence[Role], graph: Graph) -> Repeats:
    """Changes the query in place."""
    items, repeats = select["select_list"], Repeats()
    has_aggregates = any(map(functions.is_aggregate, syntax.walk([select[clause] for clause in RESULTS])))
    is_grouped = select["group_sets"] or select["aggregate_handling"] == "FORCE_AGGREGATES"
    if not (has_aggregates or is_grouped or select["having"]):
        return repeats
    keys = [_ordinal(key, items) for key in select["group_expressions"]]
    implied: list[int] = []
    for key in _ungrouped(items, list(keys)):
        if key not in keys:
            implied.append(len(keys))
            keys.append(key)
    for stray in _ungrouped([select[clause] for clause in RESULTS], keys, smallest=True):
        name = uses_in(stray)[0].attribute.name(graph)
        raise errors.ProgrammingError(
            f"{name} may have several values in a group. Select it, add GROUP BY {name}, or write min({name})."
        )
    sets = [[*each, *implied] for each in select["group_sets"] or [[]]]
    # A number would be taken for a position.
    written = [
        syntax.integer(items.index(key) + 1) if syntax.kind(key) == "CONSTANT" and key in items else key for key in keys
    ]
    select.update(group_expressions=written, group_sets=sets if keys or len(sets) > 1 else [])
    select["aggregate_handling"] = "STANDARD_HANDLING"

    def once(node: Any) -> Any:
        if not minds_repeats(node):
            return None
        roles = tuple(dict.fromkeys(roles_in([node["arguments"], node["order_bys"]])))
        # A row is one object of each root, so an aggregate that reads them all meets no repeats.
        if not roles or set(roots) <= set(roles):
            return None
        # An object's own attributes do not divide its rows.
        dividing = [place for place, key in enumerate(keys) if not set(roles_in(key)) <= set(roles)]
        varying = [place for place in dividing if not all(place in each for each in sets)]
        cases = {}
        for grouped in sets:
            values = [*(keys[place] for place in dividing if place in grouped), *filter(None, [node["filter"]])]
            mask = sum(2**bit for bit, place in enumerate(reversed(varying)) if place not in grouped)
            cases[mask] = _filtered(node, repeats.first(roles, values))
        return _by_grouping([keys[place] for place in varying], cases)

    select.update({clause: syntax.rebuild(select[clause], once) for clause in RESULTS})
    return repeats


def _filtered(aggregate: Node, first: First) -> Any:
    """A macro takes no FILTER, but the aggregates in its definition do."""
    if (definition := macro_definition(aggregate)) is None:
        return {**aggregate, "filter": syntax.conjunction([*syntax.conjuncts(aggregate["filter"]), first])}
    return syntax.rebuild(definition, lambda node: _filtered(node, first) if functions.is_aggregate(node) else None)


def _by_grouping(keys: Sequence[Any], cases: Mapping[int, Any]) -> Any:
    """The case for the grouping set of the current row, by the value of GROUPING over the keys."""
    if not keys:
        return cases[0]
    mask = {**syntax.expression("GROUPING(x)"), "children": list(keys)}
    whens = " ".join(f"WHEN mask = {each} THEN case_{each}" for each in cases)
    return syntax.expression(f"CASE {whens} END", mask=mask, **{f"case_{n}": each for n, each in cases.items()})


def _ordinal(key: Any, items: list[Any]) -> Any:
    if syntax.kind(key) != "CONSTANT" or key["literal"]["kind"] != "INTEGER":
        return key
    if not 1 <= (place := int(key["literal"]["text"])) <= len(items):
        raise errors.ProgrammingError(f"GROUP BY {place} names no item: the query selects {len(items)}.")
    return items[place - 1]


def _ungrouped(tree: Any, keys: list[Any], *, smallest: bool = False) -> Iterator[Any]:
    """The largest expressions over attributes that are neither aggregated nor made of the given keys."""
    if functions.is_aggregate(tree) or not uses_in(syntax.rebuild(tree, lambda node: {} if node in keys else None)):
        return
    # A part of a lambda may read its parameter.
    smallest = smallest or syntax.kind(tree) == "LAMBDA"
    if isinstance(tree, Use) or (
        syntax.kind(tree) and not smallest and not any(map(_follows_grouping, syntax.walk(tree)))
    ):
        yield tree
        return
    for child in syntax.children(tree):
        yield from _ungrouped(child, keys, smallest=smallest)


def _follows_grouping(node: Any) -> bool:
    is_set = syntax.function_name(node) in functions.SET_RETURNING
    return is_set or functions.is_aggregate(node) or syntax.kind(node) == "WINDOW"
