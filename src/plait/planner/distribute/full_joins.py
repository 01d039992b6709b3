"""Respells a SELECT over a FULL join, which the planner leaves as the user wrote it, so that it can be partitioned."""

from dataclasses import replace

from plait.algebra.tables import fold
from plait.planner.distribute import trees
from plait.planner.distribute.draft import Draft
from plait.sql import syntax
from plait.sql.nodes import ColumnRef, Comparison, DerivedTable, Join, Lambda, Node, SelectNode


def qualified(select: SelectNode, draft: Draft) -> SelectNode | None:
    """The SELECT with a table's alias on every column. None unless it joins just two tables."""
    if not isinstance(join := select.from_table, Join) or join.kind != "FULL" or join.manner:
        return None
    sides = [it for it in (join.left, join.right) if isinstance(it, DerivedTable) and not it.column_aliases]
    if len(sides) != 2 or len(trees.subqueries(select)) != 2 or syntax.find(select, Lambda):
        return None
    if select.distinct and select.distinct.on:
        return None
    meanings: dict[trees.Name, list[Node]] = {}
    for side in sides:
        for name, _ in draft.bound(side.query) or ():
            for spelling in ((fold(side.alias), fold(name)), (fold(name),)):
                meanings.setdefault(spelling, []).append(syntax.column(side.alias, name))
    equalities: list[Node] = []
    for name in map(fold, join.using):
        equalities.append(Comparison("=", *meanings[name,]))
        meanings[name,] = [syntax.expression("coalesce(a, b)", a=meanings[name,][0], b=meanings[name,][1])]
    labels = [fold(item.alias) for item in select.select_list]

    def column(node: Node) -> Node | None:
        if not isinstance(node, ColumnRef):
            return node if isinstance(node, DerivedTable) else None
        # A name that stays as it is, such as an item's, keeps the SELECT from being partitioned.
        found = meanings.get(name := tuple(map(fold, node.names)), [])
        return syntax.aliased(found[0], node.alias) if len(found) == 1 and ".".join(name) not in labels else None

    result = syntax.rebuild(select, column)
    # In ORDER BY, the name of an item comes before that of a column.
    names = [fold(item.alias or "".join(syntax.column_names(item)[-1:])) for item in select.select_list]
    for written, key in zip(select.order_by, result.order_by, strict=True):
        if len(parts := syntax.column_names(written.expression)) == 1 and (label := fold(parts[0])) in names:
            key.expression = syntax.integer(names.index(label) + 1) if names.count(label) == 1 else written.expression
    if equalities:
        result.from_table = replace(join, using=[], condition=syntax.conjunction(equalities))
    return result
