"""Finds the tables whose every column matters to a query, whatever columns they turn out to have."""

from plait.algebra.tables import fold
from plait.sql import syntax
from plait.sql.syntax import Node

_RELATIONS = ("BASE_TABLE", "SUBQUERY", "SHOW_REF")


def starred_tables(tree: Node) -> list[Node]:
    """The table nodes for which one more column could change the result. Each CTE must have a name of its own.

    It errs towards too many, which only costs time.
    """
    entries = (entry for node in syntax.walk(tree) if syntax.is_query(node) for entry in node["cte_map"]["map"])
    ctes = {entry["key"]: entry["value"]["query_node"] for entry in entries}
    found, pending, seen = [], [(tree, True)], set()
    while pending:
        query, is_exposed = pending.pop()
        if (id(query), is_exposed) in seen:
            continue
        seen.add((id(query), is_exposed))
        if query["type"] != "SELECT_NODE":
            pending += [(each, True) for each in _own_nodes(query) if syntax.is_query(each)]
            continue
        own = _own_nodes(query)
        # A subquery in an expression has a fixed number of columns, unless EXISTS ignores them.
        pending += [(each["subquery"]["node"], False) for each in own if syntax.kind(each) == "SUBQUERY"]
        relations = [each for each in own if not syntax.kind(each) and each.get("type") in _RELATIONS]
        aliases = {fold(each.get("alias", "")) for each in relations}
        wanted = _wanted_aliases(query, own, aliases, is_exposed=is_exposed)
        for node in relations:
            is_wanted = fold(node.get("alias", "")) in wanted
            if node["type"] != "BASE_TABLE":
                pending += [(each, is_wanted) for each in _own_nodes(node) if syntax.is_query(each)]
            elif node["table_name"] in ctes:
                pending.append((ctes[node["table_name"]], is_wanted))
            elif is_wanted:
                found.append(node)
    return found


def _own_nodes(tree: Node) -> list[Node]:
    """The nodes below this one. They include the queries that it holds, but not what is in those, nor its CTEs."""
    below = [value for key, value in tree.items() if key != "cte_map" and isinstance(value, dict | list)]
    return [each for each in syntax.walk(below, lambda node: not syntax.is_query(node)) if type(each) is dict]


def _wanted_aliases(query: Node, own: list[Node], aliases: set[str], *, is_exposed: bool) -> set[str]:
    """Those of a SELECT's relations of which it uses all columns. `is_exposed`: so does whatever reads the SELECT."""
    if any(node.get("type") == "PIVOT" or node.get("ref_type") == "NATURAL" for node in own):
        return aliases
    # A table's alias, used as a column, is its whole row.
    wanted = aliases & {fold(node["column_names"][-1]) for node in syntax.walk(query) if _is_column(node)}
    is_all_used = is_exposed or bool(query["modifiers"]) or query["aggregate_handling"] == "FORCE_AGGREGATES"
    # ORDER BY ALL is a star too, but of the select list.
    sorted_by = [order["expression"] for each in query["modifiers"] for order in each.get("orders", ())]
    for star in (node for node in own if syntax.kind(node) == "STAR"):
        is_item = any(star is each for each in query["select_list"])
        is_order_by_all = any(star is each for each in sorted_by) and syntax.star_options(star) == {"columns"}
        if not is_order_by_all and (is_all_used or not is_item or star["columns"] or star["expr"]):
            wanted |= aliases & {fold(star["relation_name"])} if star["relation_name"] else aliases
    return wanted


def _is_column(node: Node) -> bool:
    return syntax.kind(node) == "COLUMN_REF"
