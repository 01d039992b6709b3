"""Finds where in a query rows may be missing without making other rows false, and drops the branches that cannot run.

The tree has been through `find_names`, so each of its CTEs has a name of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plait.embedded import quote_name
from plait.sql import functions, syntax
from plait.sql.syntax import Node

_BOTH = ("left", "right")
_KEPT_SIDES = {"INNER": _BOTH, "SEMI": _BOTH, "LEFT": ("left",), "ANTI": ("left",), "RIGHT": ("right",)}


@dataclass(frozen=True, eq=False)
class Place:
    is_safe: bool = True
    """Fewer rows here give fewer rows in the result, and no others, aggregates aside."""
    is_aggregated: bool = False
    is_condition: bool = False
    """An aggregate here would decide which other rows there are."""
    union: Node | None = None
    branch: Node | None = None
    """The nearest branch of a union around it."""
    outer: "Place | None" = None
    """The place of that union."""

    def identity(self) -> object:
        return self.is_safe, self.is_aggregated, self.is_condition, id(self.branch)


_UNSAFE = Place(is_safe=False)


def places(tree: Node) -> dict[int, list[Place]]:
    """By the identity of each table's node. In a CTE it has a place for each reader."""
    ctes = {it["key"]: it["value"]["query_node"] for node in syntax.walk(tree) for it in _ctes(node)}
    found: dict[int, list[Place]] = {}
    seen: set[tuple[object, ...]] = set()
    pending = [(tree, Place())]
    while pending:
        node, place = pending.pop()
        if node.get("type") != "BASE_TABLE":
            pending += _below(node, place)
        elif len(syntax.path(node)) > 1 + (node.get("schema_name") == "recurring") or node["table_name"] not in ctes:
            found.setdefault(id(node), []).append(place)
        elif (key := (node["table_name"], place.identity())) not in seen:
            seen.add(key)
            pending.append((ctes[node["table_name"]], place))
    return found


def drop_branches(lost: Sequence[Place]) -> bool:
    """Changes their unions in place. One without a branch is lost in turn. False if no union is around a loss."""
    gone: set[int] = set()
    unions: dict[int, Node] = {}
    pending, settled = list(lost), []
    while pending:
        for place in pending:
            if place.union is None:
                return False
            gone.add(id(place.branch))
            unions[id(place.union)] = place.union
        settled += pending
        emptied = {key for key, union in unions.items() if gone.issuperset(map(id, union["children"]))}
        pending = [place.outer for place in settled if place.outer and id(place.union) in emptied]
        settled = [place for place in settled if id(place.union) not in emptied]
    for union in {id(place.union): unions[id(place.union)] for place in settled}.values():
        first, kept = union["children"][0], [branch for branch in union["children"] if id(branch) not in gone]
        if kept[0] is not first and union["setop_type"] == "UNION" and (names := _names(first)):
            kept[0] = _select_all(kept[0], f"AS branch({', '.join(map(quote_name, names))})")
        union["children"] = kept
        if len(kept) == 1:
            distinct = [] if union["setop_all"] else [{"type": "DISTINCT_MODIFIER", "distinct_on_targets": []}]
            alone = {**_select_all(kept[0]), "modifiers": distinct + union["modifiers"], "cte_map": union["cte_map"]}
            union.clear()
            union.update(alone)
    return True


def _ctes(node: Node) -> list[Node]:
    return list(node["cte_map"]["map"]) if syntax.is_query(node) else []


def _below(node: Node, place: Place) -> Iterator[tuple[Node, Place]]:
    """The nodes below one, each with its place. Whatever is not known to be safe is not."""
    kept: list[tuple[Node, Place]] = []
    if syntax.is_query(node) and syntax.modifier(node, "LIMIT"):
        if place.is_condition:
            place = _UNSAFE
        elif syntax.modifier(node, "ORDER"):
            place = replace(place, is_aggregated=True)
    match node.get("type") if place.is_safe else None:
        case "SELECT_NODE":
            if _aggregates(node):
                place = _UNSAFE if place.is_condition else replace(place, is_aggregated=True)
            kept = [(node["from_table"], place), *_conditions(node["where_clause"], place)]
        case "SET_OPERATION_NODE" if node["setop_type"].startswith("UNION"):
            kept = [(each, replace(place, union=node, branch=each, outer=place)) for each in node["children"]]
        case "SET_OPERATION_NODE":
            kept = [(each, place) for each in node["children"][: 1 if node["setop_type"] == "EXCEPT" else None]]
        case "RECURSIVE_CTE_NODE" if not node.get("key_targets"):
            kept = [(node["left"], place), (node["right"], place)]
        case "JOIN" if node["ref_type"] != "POSITIONAL":
            sides = [it for it in _KEPT_SIDES.get(node["join_type"], ()) if node["ref_type"] != "ASOF" or it == "left"]
            kept = [(node[side], place) for side in sides]
            kept += _conditions(node["condition"], place) if len(sides) == 2 else []
        case "SUBQUERY" if not syntax.kind(node):
            kept = [(node["subquery"]["node"], place)]
        case "PIVOT" if not place.is_condition:
            kept = [(node["source"], replace(place, is_aggregated=True))]
        case "SHOW_REF" if node["query"] and not place.is_condition:  # SUMMARIZE
            kept = [(node["query"], replace(place, is_aggregated=True))]
    safe = {id(each) for each, _ in kept}
    rest = [value for key, value in node.items() if key != "cte_map"]
    inner = syntax.walk(rest, lambda each: id(each) not in safe and not _is_relation(each))
    yield from kept
    yield from ((each, _UNSAFE) for each in inner if id(each) not in safe and _is_relation(each))


def _is_relation(node: Node) -> bool:
    return syntax.is_query(node) or node.get("type") == "BASE_TABLE"


def _conditions(condition: Any, place: Place) -> list[tuple[Node, Place]]:
    """The subqueries of which more rows can only make a condition true more often."""
    if syntax.kind(condition) == "CONJUNCTION":
        return [found for child in condition["children"] for found in _conditions(child, place)]
    if syntax.kind(condition) == "SUBQUERY" and condition["subquery_type"] in ("EXISTS", "ANY"):
        return [(condition["subquery"]["node"], replace(place, is_condition=True))]
    return []


def _aggregates(select: Node) -> bool:
    results = syntax.walk([select["select_list"], select["modifiers"]], lambda each: not syntax.is_query(each))
    return bool(
        select["having"]
        or select["qualify"]
        or any(each.get("distinct_on_targets") for each in select["modifiers"])
        or any(functions.is_aggregate(each) or syntax.kind(each) == "WINDOW" for each in results)
    )


def _names(query: Node) -> list[str] | None:
    if query["type"] != "SELECT_NODE":
        return _names(query["children"][0]) if "children" in query else None
    names = [item["alias"] or item.get("column_names", [""])[-1] for item in query["select_list"]]
    return names if all(names) else None


def _select_all(query: Node, alias: str = "") -> Node:
    select = syntax.parse(f"SELECT * FROM (SELECT 1) {alias}")
    select["from_table"]["subquery"]["node"] = query
    return select
