"""The words for the nodes of DuckDB's syntax tree."""

from collections.abc import Iterator, Sequence

from plait import errors
from plait.sql import syntax
from plait.sql.syntax import Node


def printed(expressions: Sequence[Node]) -> list[str]:
    """DuckDB parses deeper expressions than it prints."""
    try:
        return syntax.show_expressions(expressions)
    except (errors.ProgrammingError, RecursionError):
        if len(expressions) == 1:
            return ["… too deep to print"]
        middle = len(expressions) // 2
        return printed(expressions[:middle]) + printed(expressions[middle:])


def join_name(join: Node) -> str:
    manner = "" if join["ref_type"] == "REGULAR" else join["ref_type"]
    return " ".join(filter(None, [manner, "" if join["join_type"] == "INNER" else join["join_type"], "JOIN"]))


def joined(join: Node) -> list[Node]:
    """Its two sides, or all the tables of a list with commas, which the tree has as joins of two."""
    tables = [join["right"]]
    while join["ref_type"] == "CROSS" and join["left"].get("ref_type") == "CROSS":
        join = join["left"]
        tables.append(join["right"])
    return [join["left"], *reversed(tables)]


def set_operation_name(query: Node) -> str:
    operation, _, manner = query.get("setop_type", "UNION").partition("_")
    keeps_all = query.get("setop_all") or query.get("union_all")
    return " ".join(filter(None, [operation, "ALL" if keeps_all else "", manner.replace("_", " ")]))


def branches(query: Node) -> list[Node]:
    return list(query.get("children") or (query["left"], query["right"]))


def direction(order: Node) -> str:
    words = {"ASCENDING": "ASC", "DESCENDING": "DESC"}.get(order["type"], ""), order["null_order"]
    return " ".join(word for word in words if word not in ("", "ORDER_DEFAULT"))


def is_by_all(orders: list[Node]) -> bool:
    star = orders[0]["expression"]
    return len(orders) == 1 and syntax.kind(star) == "STAR" and star["columns"] and not star.get("expr")


def sample_size(sample: Node) -> str:
    return (
        f"{sample['sample_size']['value']:g}%" if sample["is_percentage"] else f"{sample['sample_size']['value']} ROWS"
    )


def grouping_sets(query: Node) -> Iterator[list[Node]]:
    return ([query["group_expressions"][place] for place in each] for each in query["group_sets"])
