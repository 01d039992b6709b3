"""Reads the definitions of metrics, and refuses those that are not made of aggregates or that use themselves."""

from collections.abc import Sequence

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts.declarations import Metric
from plait.frontends.concepts.grammar import read_any
from plait.frontends.concepts.schema import Schema
from plait.sql import syntax
from plait.sql.nodes import ColumnRef, FunctionCall, Node, SelectNode
from plait.sql.parameters import identifiers

_MOST_USES = 2000
"""Each use of a metric copies its definition, so a chain that uses the previous one twice grows exponentially."""
_DEEPEST = 50


def named(node: Node, schema: Schema) -> Metric | None:
    """The metric that a node names: as `Revenue`, or as the call that the grammar makes of `Revenue FILTER (...)`."""
    match node:
        case ColumnRef([name]) | FunctionCall([name], []) if definitions := schema.metrics.get(fold(name)):
            first, *others = definitions
            if others:
                raise errors.ProgrammingError(
                    f"{first} differs from that in {others[0].file}. Keep one, or define it in the federation file."
                )
            return first if isinstance(node, ColumnRef) or node.filter is not None else None
    return None


def definition(metric: Metric) -> Node:
    """A tree of its own for each call."""
    try:
        match read_any(f"SELECT {metric.value}").tree:
            case SelectNode([value]) as tree if tree == SelectNode([value]) and not identifiers(value):
                return syntax.aliased(value, "")
    except errors.ProgrammingError as error:
        raise errors.ProgrammingError(f"{metric} cannot be read. {error}") from None
    raise errors.ProgrammingError(f'{metric} must be one expression without parameters, such as "sum(Sale.Amount)".')


def check_uses(metric: Metric, schema: Schema) -> None:
    """Raises if replacing the metrics in a definition by theirs would take too long, or would never end."""
    counts: dict[Metric, int] = {}

    def uses(metric: Metric, around: Sequence[Metric]) -> int:
        if metric in around:
            circle = " -> ".join(each.name for each in (*around[around.index(metric) :], metric))
            raise errors.ProgrammingError(f"{metric} uses itself: {circle}. Write an attribute as Concept.Attribute.")
        if len(around) > _DEEPEST:
            raise errors.ProgrammingError(f"{around[0]} uses other metrics more than {_DEEPEST} levels deep.")
        if metric not in counts:
            used = (named(node, schema) for node in syntax.walk(definition(metric)))
            counts[metric] = sum(1 + uses(each, [*around, metric]) for each in used if each)
        return counts[metric]

    if uses(metric, []) > _MOST_USES:
        raise errors.ProgrammingError(f"{metric} uses other metrics more than {_MOST_USES:,} times.")
