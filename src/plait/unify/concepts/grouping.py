"""Groups a conceptual query by what it selects, and lets each aggregate see each object once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from plait import errors
from plait.languages import functions, syntax
from plait.languages.syntax import Node
from plait.unify.concepts.join_tree import Role
from plait.unify.concepts.mentions import minds_repeats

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

    def roles(self) -> list[Role]:
        return list(dict.fromkeys(role for roles, _ in self.partitions for role in roles))


def group(select: Node, roles_in: Callable[[Any], list[Role]], roots: Sequence[Role]) -> Repeats:
    """Changes the query in place. `roles_in` gives the roles whose attributes an expression reads."""
    items, repeats = select["select_list"], Repeats()
    has_aggregates = any(map(functions.is_aggregate, syntax.walk([select[clause] for clause in RESULTS])))
    is_grouped = select["group_sets"] or select["aggregate_handling"] == "FORCE_AGGREGATES"
    if not (has_aggregates or is_grouped or select["having"]):
        return repeats
    keys = [_ordinal(key, items) for key in select["group_expressions"]]
    has_sets = len(select["group_sets"]) > 1
    if not has_sets:
        for key in _ungrouped(items, list(keys), roles_in):
            keys += [key] * (key not in keys)
        select.update(group_sets=[list(range(len(keys)))] if keys else [], aggregate_handling="STANDARD_HANDLING")
    select["group_expressions"] = keys

    def once(node: Any) -> Node | None:
        if not minds_repeats(node):
            return None
        roles = tuple(dict.fromkeys(roles_in([node["arguments"], node["order_bys"]])))
        # A row is one object of each root, so an aggregate that reads them all meets no repeats.
        if not roles or set(roots) <= set(roles):
            return None
        if has_sets and not set(roles_in(keys)) <= set(roles):
            raise errors.NotSupportedError(
                f"ROLLUP, CUBE and GROUPING SETS cannot count each {roles[0].name} once here. "
                "Ask for each grouping by itself."
            )
        conditions = syntax.conjuncts(node["filter"])
        partition = (roles, [*(() if has_sets else keys), *filter(None, [node["filter"]])])
        if partition not in repeats.partitions:
            repeats.partitions.append(partition)
        return {**node, "filter": syntax.conjunction([*conditions, First(repeats.partitions.index(partition))])}

    select.update({clause: syntax.rebuild(select[clause], once) for clause in RESULTS})
    return repeats


def _ordinal(key: Any, items: list[Any]) -> Any:
    if syntax.kind(key) != "CONSTANT" or key["literal"]["kind"] != "INTEGER":
        return key
    if not 1 <= (place := int(key["literal"]["text"])) <= len(items):
        raise errors.ProgrammingError(f"GROUP BY {place} names no item: the query selects {len(items)}.")
    return items[place - 1]


def _ungrouped(tree: Any, keys: list[Any], roles_in: Callable[[Any], list[Role]]) -> Iterator[Any]:
    """The largest expressions over attributes that are neither aggregated nor made of the given keys."""
    if functions.is_aggregate(tree) or not roles_in(syntax.rebuild(tree, lambda node: {} if node in keys else None)):
        return
    is_value = type(tree) is not list and (type(tree) is not dict or "class" in tree)
    if is_value and not any(functions.is_aggregate(it) or syntax.kind(it) == "WINDOW" for it in syntax.walk(tree)):
        yield tree
        return
    for child in syntax.children(tree):
        yield from _ungrouped(child, keys, roles_in)
