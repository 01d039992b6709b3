"""For partial results: finds where missing rows cannot cause wrong ones, and drops the branches that cannot run.

The tree has been through `find_names`, so each of its CTEs has a name of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from plait.sql import functions, nodes, syntax
from plait.sql.nodes import BaseTable, Join, Node, QueryNode, SelectNode, Star


@dataclass(frozen=True, eq=False)
class Place:
    is_safe: bool = True
    """Missing rows at this place can only remove rows from the result, or change its aggregates."""
    is_aggregated: bool = False
    is_condition: bool = False
    """The place is inside a condition, where a changed aggregate would let other rows through."""
    union: nodes.SetOperationNode | None = None
    branch: Node | None = None
    """The branch of `union`, the nearest union, that contains this place."""
    outer: "Place | None" = None
    """The place of `union` itself."""

    def identity(self) -> object:
        return self.is_safe, self.is_aggregated, self.is_condition, id(self.branch)


_UNSAFE = Place(is_safe=False)


def places(tree: Node) -> dict[int, list[Place]]:
    """The places of each table, by the `id` of its node. A table in a CTE has one for each reader of the CTE."""
    ctes = {cte.name: cte.query for cte in syntax.find(tree, nodes.Cte)}
    found: dict[int, list[Place]] = {}
    seen: set[tuple[object, ...]] = set()
    pending = [(tree, Place())]
    while pending:
        node, place = pending.pop()
        if not isinstance(node, BaseTable):
            pending += _below(node, place)
        elif node.path[:-1] not in ([], ["recurring"]) or node.name not in ctes:
            found.setdefault(id(node), []).append(place)
        elif (key := (node.name, place.identity())) not in seen:
            seen.add(key)
            pending.append((ctes[node.name], place))
    return found


def drop_branches(lost: Sequence[Place]) -> bool:
    """Removes the lost branches from their unions, in place. Returns False if some loss is outside every union."""
    gone: set[int] = set()
    unions: dict[int, nodes.SetOperationNode] = {}
    pending, settled = list(lost), []
    while pending:
        for place in pending:
            if place.union is None:
                return False
            gone.add(id(place.branch))
            unions[id(place.union)] = place.union
        settled += pending
        emptied = {key for key, union in unions.items() if gone.issuperset(map(id, union.branches))}
        pending = [place.outer for place in settled if place.outer and id(place.union) in emptied]
        settled = [place for place in settled if id(place.union) not in emptied]
    for union in {id(place.union): unions[id(place.union)] for place in settled}.values():
        first, kept = union.branches[0], [branch for branch in union.branches if id(branch) not in gone]
        if kept[0] is not first and union.operator == "UNION" and (names := _names(first)):
            kept[0] = SelectNode([Star()], nodes.DerivedTable(kept[0], alias="branch", column_aliases=names))
        union.branches = kept
        if len(kept) == 1:
            modifiers = union.modifiers if union.is_all else [nodes.Distinct(), *union.modifiers]
            syntax.overwrite(
                union, SelectNode([Star()], nodes.DerivedTable(kept[0]), modifiers=modifiers, ctes=union.ctes)
            )
    return True


def _below(node: Node, place: Place) -> Iterator[tuple[Node, Place]]:
    """The relations directly below a node, each with its place. A place is unsafe unless a rule here says otherwise."""
    kept: list[tuple[Node, Place]] = []
    if isinstance(node, QueryNode) and node.limit:
        if place.is_condition:
            place = _UNSAFE
        elif node.order_by:
            place = replace(place, is_aggregated=True)
    match node if place.is_safe else None:
        case SelectNode() as select:
            if _aggregates(select):
                place = _UNSAFE if place.is_condition else replace(place, is_aggregated=True)
            kept = [(select.from_table, place), *_conditions(select.where, place)]
        case nodes.RecursiveUnion(branches=branches, key=key):
            kept = [] if key else [(each, place) for each in branches]
        case nodes.SetOperationNode("UNION" | "UNION BY NAME") as union:
            kept = [(each, replace(place, union=union, branch=each, outer=place)) for each in union.branches]
        case nodes.SetOperationNode(operator, branches):
            kept = [(each, place) for each in branches[: 1 if operator == "EXCEPT" else None]]
        case Join("INNER" | "SEMI", left, right, condition, manner) if manner not in ("POSITIONAL", "ASOF"):
            kept = [(left, place), (right, place), *_conditions(condition, place)]
        case Join(kind, left, manner=manner) if kind not in ("RIGHT", "FULL") and manner != "POSITIONAL":
            kept = [(left, place)]
        case Join("RIGHT", right=right, manner=manner) if manner not in ("POSITIONAL", "ASOF"):
            kept = [(right, place)]
        case nodes.DerivedTable(query):
            kept = [(query, place)]
        case nodes.Pivot(source=Node() as source) | nodes.Show(query=Node() as source) if not place.is_condition:
            kept = [(source, replace(place, is_aggregated=True))]
    safe = {id(each) for each, _ in kept}
    inner = syntax.walk(syntax.clauses(node), lambda each: id(each) not in safe and not _is_relation(each))
    yield from kept
    yield from ((each, _UNSAFE) for each in inner if id(each) not in safe and _is_relation(each))


def _is_relation(node: Node) -> bool:
    return isinstance(node, QueryNode | BaseTable)


def _conditions(condition: Node | None, place: Place) -> list[tuple[Node, Place]]:
    """The subqueries in a condition whose missing rows can only make the condition false."""
    if isinstance(condition, nodes.Conjunction):
        return [found for child in condition.operands for found in _conditions(child, place)]
    if isinstance(condition, nodes.SubqueryExpression) and condition.kind in ("EXISTS", "ANY"):
        return [(condition.query, replace(place, is_condition=True))]
    return []


def _aggregates(select: SelectNode) -> bool:
    """Whether a row of its result depends on other rows. A GROUP BY without aggregates only removes duplicates."""
    results, picks_rows = select.results(), select.having or select.qualify or (select.distinct and select.distinct.on)
    return bool(picks_rows or functions.aggregates_in(results) or functions.has_windows(results))


def _names(query: Node) -> list[str] | None:
    if not isinstance(query, SelectNode):
        return _names(query.branches[0]) if isinstance(query, nodes.SetOperationNode) else None
    names = [item.alias or (syntax.column_names(item) or [""])[-1] for item in query.select_list]
    return names if all(names) else None
