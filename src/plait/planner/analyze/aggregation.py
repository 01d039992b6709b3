"""Splits a block's aggregates into partial ones, computed early for one input, and final ones that merge them.

This is eager aggregation. The input is grouped by every other column that the block reads of it. The rows of one group
then join the same partners and land in the same final group, so one row can stand for them all, with their partial
aggregates and their count. An aggregate over other inputs is weighted by that count.
"""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from plait.algebra import types
from plait.algebra.functions.aggregates import sum_type
from plait.algebra.types import Family
from plait.planner.analyze.lowering import COUNT_IF, Lowering, filtered_argument
from plait.planner.blocks import Block, Use, free_uses, is_row_value, uses
from plait.sql import functions, syntax
from plait.sql.nodes import FunctionCall, Node

_IGNORE_DUPLICATES = frozenset({"min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "any_value"})
_SUMMABLE_DIGITS = 25
"""The sum of a factor with more digits might overflow, although the original query does not."""
_ADDITIVE = frozenset({"count_star", "count", "sum", "avg", "mean", *COUNT_IF})


@dataclass
class Split:
    merged: dict[int, Node] = field(default_factory=dict)
    """The final aggregate that replaces each original one, by the id of its node."""
    is_all_early: bool = True
    """Whether every aggregate has a partial one. If not, `min(1)` would take an empty input's one group for a row."""


def only_aggregates(block: Block) -> bool:
    """Whether the block's rows are seen only through GROUP BY, aggregates or DISTINCT."""
    return block.is_aggregated() or (block.is_distinct and not block.has_windows())


def ignores_duplicates(aggregate: FunctionCall) -> bool:
    """Whether duplicate rows leave the result unchanged. They change `min(x, n)`, which lists the n least values."""
    is_unary = len(aggregate.arguments) == 1
    return aggregate.is_distinct or (is_unary and aggregate.name in _IGNORE_DUPLICATES)


def split(
    block: Block,
    lowering: Lowering,
    is_early: Callable[[Node], bool],
    column: Callable[[Node], Node],
    *,
    is_final: bool = False,
    multiplies: bool = True,
) -> Split | None:
    """None if an aggregate cannot be split.

    `is_early` tells whether an aggregate can be computed early, and `column` makes the column that will hold it.
    `is_final` says that each of the input's groups is a whole final group. Unless the input `multiplies`, it sums one
    factor of a product and groups by the others.
    """
    columns: dict[Hashable, Node] = {}
    result = Split()

    def early(partial: Node) -> Node:
        if (key := syntax.fingerprint(partial)) not in columns:
            columns[key] = column(partial)
        return columns[key]

    def weight() -> Node:
        return early(syntax.expression("count(*)"))

    def count_of(value: Node | None) -> Node:
        if value is None:
            counts = weight()
        elif is_early(partial := syntax.expression("count(v)", v=value)):
            counts = early(partial)
        else:
            counts = syntax.expression("CASE WHEN v IS NOT NULL THEN n END", v=value, n=weight())
        return total_count(counts)

    def with_summed_factor(value: Node) -> Node | None:
        """A product of exact numbers, with the early sum of one factor in that factor's place."""
        # A product of integers is left alone, because its overflow must still be an error.
        if not isinstance(value, FunctionCall) or value.name != "*":
            return None
        if not ((product := lowering.value(value)) and types.is_decimal(product.type)):
            return None
        left, right = value.arguments
        for factor, other in ((left, right), (right, left)):
            partial, lowered = syntax.expression("sum(v)", v=factor), lowering.value(factor)
            is_summable = lowered and types.digits(lowered.type)[0] <= _SUMMABLE_DIGITS and is_early(partial)
            if lowered and is_summable and (isinstance(factor, Use) or (multiplies and uses(factor))):
                summed = syntax.cast(early(partial), types.decimal(types.MAX_PRECISION, types.digits(lowered.type)[1]))
            elif inner := with_summed_factor(factor):
                summed = inner
            else:
                continue
            return syntax.expression("s * f", s=summed, f=other)
        return None

    def sum_of(value: Node, type_: str) -> Node:
        is_whole = is_early(partial := syntax.expression("sum(v)", v=value))
        if not (is_whole and multiplies) and (product := with_summed_factor(value)):
            return syntax.cast(syntax.expression("sum(p)", p=product), type_)
        if is_whole:
            return syntax.expression("sum(s)", s=early(partial))
        result.is_all_early = False
        return syntax.expression("sum(v * n)", v=syntax.cast(value, type_), n=weight())

    merged, aggregates = result.merged, block.aggregates()
    has_groups = functools.cache(lambda: bool(block.keys or free_uses(block)))
    for node in aggregates:
        name, arguments = node.name, node.arguments
        has_options = node.order_by or node.exports_state or node.argument_names
        is_simple = len(arguments) <= 1 and not has_options and is_row_value([*arguments, node.filter])
        if is_simple and name in ("min", "max", "bool_and", "bool_or") and is_early(node):
            merged[id(node)] = syntax.expression(f"{name}(v)", v=early(node))
        elif is_simple and is_final and name == "count" and node.is_distinct and is_early(node):
            merged[id(node)] = total_count(early(node))
        elif is_final and not (is_simple and name in _ADDITIVE and not node.is_distinct) and is_early(node):
            # Each final group has one row.
            merged[id(node)] = syntax.expression("first(v)", v=early(node))
        elif ignores_duplicates(node) and not functions.calls(node, functions.VOLATILE):
            result.is_all_early = False
        elif not is_simple or name not in _ADDITIVE:
            return None
        elif name in ("count", "count_star"):
            merged[id(node)] = count_of(filtered_argument(node))
        else:
            value = filtered_argument(node)
            assert value is not None
            lowered = lowering.value(value)
            if lowered is None or types.family(lowered.type) not in (Family.EXACT, Family.FLOAT, Family.DOUBLE):
                return None
            total = sum_of(value, type_ := sum_type(lowered.type))
            if name in ("avg", "mean"):
                divides = is_divided(node, aggregates, has_groups=has_groups())
                total = average(total, count_of(value), types.DOUBLE if divides else type_)
            merged[id(node)] = total
    return result


def total_count(counts: Node) -> Node:
    return syntax.expression("CAST(coalesce(sum(n), 0) AS BIGINT)", n=counts)


def is_divided(call: FunctionCall, aggregates: list[FunctionCall], *, has_groups: bool) -> bool:
    """Whether DuckDB's optimizer turns this `avg` into a division of two doubles.

    It does so in a query without groups, and beside a sum or count of the same argument.
    """
    plain = (each for each in aggregates if each.name in ("sum", "count") and not (each.is_distinct or each.filter))
    return call.filter is None and (not has_groups or any(each.arguments == call.arguments for each in plain))


def average(total: Node, count: Node, type_: str) -> Node:
    """DuckDB divides an exact sum in extended precision. Handing it the state of an `avg` gives the same last digit."""
    if type_ == types.DOUBLE:
        return syntax.expression("CAST(s AS DOUBLE) / nullif(n, 0)", s=total, n=count)
    digits = "CAST(replace(CAST(coalesce(s, 0) AS VARCHAR), '.', '') AS HUGEINT)"
    state = f"to_aggregate_state(struct_pack(count := CAST(n AS UBIGINT), value := {digits}), 'avg', ['{type_}'])"
    return syntax.expression(f"finalize({state})", s=total, n=count)
