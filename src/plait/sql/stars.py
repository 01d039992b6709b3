"""Finds the tables whose every column matters to a query, whatever columns they turn out to have."""

from plait.algebra.tables import fold
from plait.sql import nodes, syntax
from plait.sql.nodes import BaseTable, ColumnRef, Join, Node, QueryNode, SelectNode, Star


def starred_tables(tree: Node) -> list[BaseTable]:
    """The table nodes for which one more column could change the result. Each CTE must have a name of its own.

    It errs towards too many, which only costs time.
    """
    ctes = {cte.name: cte.query for cte in syntax.find(tree, nodes.Cte)}
    found, pending, seen = [], [(tree, True)], set()
    while pending:
        query, is_exposed = pending.pop()
        if (id(query), is_exposed) in seen:
            continue
        seen.add((id(query), is_exposed))
        own = list(syntax.own_nodes(syntax.clauses(query)))
        if not isinstance(query, SelectNode):
            pending += [(each, True) for each in own if isinstance(each, QueryNode)]
            continue
        # A subquery in an expression has a fixed number of columns, unless EXISTS ignores them.
        pending += [(each.query, False) for each in own if isinstance(each, nodes.SubqueryExpression)]
        relations = [each for each in own if isinstance(each, BaseTable | nodes.DerivedTable | nodes.Show)]
        wanted = _wanted_aliases(query, own, {fold(each.alias) for each in relations}, is_exposed=is_exposed)
        for node in relations:
            is_wanted = fold(node.alias) in wanted
            if not isinstance(node, BaseTable):
                pending += [(node.query, is_wanted)] if node.query else []
            elif node.name in ctes:
                pending.append((ctes[node.name], is_wanted))
            elif is_wanted:
                found.append(node)
    return found


def _wanted_aliases(query: SelectNode, own: list[Node], aliases: set[str], *, is_exposed: bool) -> set[str]:
    """The aliases of the relations whose every column a SELECT uses. `is_exposed`: all its own columns are used."""
    if any(isinstance(node, nodes.Pivot) or (isinstance(node, Join) and node.manner == "NATURAL") for node in own):
        return aliases
    # A table's alias, used as a column, is its whole row.
    wanted = aliases & {fold(node.names[-1]) for node in syntax.find(query, ColumnRef)}
    is_all_used = is_exposed or bool(query.modifiers) or query.groups_by_all
    for star in (node for node in own if isinstance(node, Star)):
        is_item = any(star is each for each in query.select_list)
        # ORDER BY ALL is a star too, but of the select list.
        is_order_by_all = query.orders_by_all and star is query.order_by[0].expression
        if not is_order_by_all and (is_all_used or not is_item or star.is_columns or star.pattern):
            wanted |= aliases & {fold(star.table)} if star.table else aliases
    return wanted
