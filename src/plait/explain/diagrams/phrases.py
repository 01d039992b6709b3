"""The words for the nodes of a syntax tree."""

from collections.abc import Sequence

from plait import errors
from plait.sql import syntax
from plait.sql.nodes import Join, Node, OrderKey, Sample, SelectNode, SetOperationNode


def printed(expressions: Sequence[Node]) -> list[str]:
    """The text of each expression, or a remark for one that is too deep for DuckDB to print."""
    try:
        return syntax.show_expressions(expressions)
    except (errors.ProgrammingError, RecursionError):
        if len(expressions) == 1:
            return ["… too deep to print"]
        middle = len(expressions) // 2
        return printed(expressions[:middle]) + printed(expressions[middle:])


def join_name(join: Join) -> str:
    return " ".join(filter(None, [join.manner, "" if join.kind == "INNER" else join.kind, "JOIN"]))


def joined(join: Join) -> list[Node]:
    """The two sides of a join, or all the tables of a comma-separated list, which the tree has as nested joins."""
    tables = [join.right]
    while join.manner == "CROSS" and isinstance(join.left, Join) and join.left.manner == "CROSS":
        join = join.left
        tables.append(join.right)
    return [join.left, *reversed(tables)]


def set_operation_name(query: SetOperationNode) -> str:
    operation, _, manner = query.operator.partition(" ")
    return " ".join(filter(None, [operation, "ALL" if query.is_all else "", manner]))


def direction(key: OrderKey) -> str:
    return f"{key.direction} {key.nulls}".strip()


def sample_size(sample: Sample) -> str:
    return f"{sample.size:g}%" if sample.is_percent else f"{sample.size} ROWS"


def grouping_sets(query: SelectNode) -> list[list[Node]]:
    return [[query.group_by[place] for place in each] for each in query.grouping_sets]
