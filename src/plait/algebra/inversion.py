"""Restates a comparison of a function with literals as ranges of the function's argument, which an index can serve.

`year(x) = 2026` becomes `x >= '2026-01-01' AND x < '2027-01-01'`. The answer cannot change, because a row's `preimage`
in the table of functions gives just the arguments whose results meet the comparison.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from plait.algebra import moments, ranges, types
from plait.algebra.functions import FUNCTIONS
from plait.algebra.queries import COMPARISONS, Call, Expr, Literal, Ref, combine, walk
from plait.algebra.ranges import NOTHING, Cut, Preimage, Ranges, Unordered

Apply = Callable[..., Any]
"""Calls a function with some arguments, as `Slots.apply` does."""
_MOST_RANGES = 40
"""A source may test each range on each row. For more, the comparison stays, beside one range around them all."""
_MOST_COPIES = 1024
"""What is left of nested functions stays local if a statement would repeat a column more often."""


class Restated(NamedTuple):
    expr: Expr
    is_exact: bool = True
    """If not, `expr` is a weaker condition, and only DuckDB can decide the original."""


_UNDECIDED = Restated(Literal("true", types.BOOLEAN), is_exact=False)


def as_ranges(expr: Expr, *, is_condition: bool = True, apply: Apply = lambda call, *args: call(*args)) -> Restated:
    """The expression with all such comparisons restated. A condition may give FALSE in place of NULL."""
    rows = [FUNCTIONS[node.op] for node in walk(expr) if type(node) is Call]
    if not any(row.preimage for row in rows):
        is_huge = any(row.copies > 1 for row in rows) and _copies(expr) > _MOST_COPIES
        return _UNDECIDED if is_huge else Restated(expr)

    def restated(node: Expr, truth: bool | None) -> Restated:
        """With `truth`, a condition that holds where the node is that. With None, an expression of the same value."""
        if not isinstance(node, Call):
            return Restated(Call("not", (node,)) if truth is False else node)
        if node.op == "not_distinct" and _compared(equal := Call("=", node.args)):
            return restated(
                equal if truth else Call("and", (equal, Call("not", (Call("is_null", node.args[:1]),)))), truth
            )
        if _compared(node) and (found := apply(_inverted, node, truth)):
            return Restated(*found)
        if truth is not None and node.op == "not":
            return restated(node.args[0], not truth)
        if truth is not None and node.op in ("and", "or"):
            parts = [restated(arg, truth) for arg in node.args]
            op = "and" if (node.op == "and") == truth else "or"
            return Restated(combine(op, [part.expr for part in parts]), all(part.is_exact for part in parts))
        whens = range(0, len(node.args) - 1, 2) if node.op == "case" else ()
        parts = [restated(arg, place in whens or None) for place, arg in enumerate(node.args)]
        if not all(part.is_exact for part in parts):
            return _UNDECIDED
        node = Call(node.op, tuple(part.expr for part in parts), node.type)
        return Restated(Call("not", (node,)) if truth is False else node)

    found = restated(expr, is_condition or None)
    return found if _copies(found.expr) <= _MOST_COPIES else _UNDECIDED


def _copies(expr: Expr) -> int:
    return FUNCTIONS[expr.op].copies * max(map(_copies, expr.args), default=1) if isinstance(expr, Call) else 1


def _compared(condition: Expr) -> Call | None:
    """The call with a preimage that a condition compares with literals, if the condition does nothing else."""
    match condition:
        case Call("and" | "or" | "not", args):
            first = _compared(args[0])
            return first if first and all(_compared(arg) == first for arg in args[1:]) else None
        case Call(op, (Call() as value, *others)) if (op in COMPARISONS or op == "in") and FUNCTIONS[value.op].preimage:
            return value if all(isinstance(each, Literal) and not each.is_null for each in others) else None
    return None


def _results(condition: Expr) -> Ranges:
    assert isinstance(condition, Call)
    if condition.op == "not":
        return _results(condition.args[0]).complement().without_null()
    if condition.op in ("and", "or"):
        return (ranges.intersection if condition.op == "and" else ranges.union)(map(_results, condition.args))
    found = ranges.satisfying(condition, True)
    if condition.args[0].type in moments.TYPES and any(isinstance(value, float) for value, _ in found.cuts):
        raise Unordered
    return found


def _inverted(condition: Call, truth: bool | None) -> tuple[Expr, bool] | None:
    """Undoes one function after another, from the outermost."""
    value = _compared(condition)
    assert value is not None
    try:
        found = Preimage(value, _results(Call("not", (condition,)) if truth is False else condition))
    except Unordered:
        return None
    while isinstance(call := found.argument, Call) and (inverse := FUNCTIONS[call.op].preimage):
        try:
            sure, unsure = (_held(inverse(call, each)) for each in (found.ranges, found.unsure))
        except Unordered:
            break
        doubts = ranges.union([sure.unsure, unsure.ranges, unsure.unsure])
        found = Preimage(sure.argument, sure.ranges, doubts, found.only_finite or sure.only_finite)
    argument, kept = found.argument, ranges.union([found.ranges, found.unsure])
    may_be_infinite = found.only_finite and _has_far_moments(argument)
    if argument is value or (truth is None and may_be_infinite):
        return None
    if is_long := len(kept.cuts) > 2 * _MOST_RANGES:
        kept = Ranges(
            kept.cuts[kept.has_least : 1] + kept.cuts[-1:] * (len(kept.cuts) % 2 == kept.has_least), kept.has_least
        )
    parts = [_among(argument, kept)]
    if may_be_infinite and argument.type in moments.TYPES and (kept.has_least or len(kept.cuts) % 2):
        parts = [*parts[: bool(kept.cuts)], Call("is_finite", (argument,))]
    if is_long and found.unsure == NOTHING:
        parts.append(Call("not", (condition,)) if truth is False else condition)
    return combine("and", parts), found.unsure == NOTHING


def _has_far_moments(expr: Expr) -> bool:
    return (
        not (isinstance(expr, Ref) and (stored := expr.column.storage)) or stored.overridden or stored.has_far_moments
    )


def _held(found: Preimage) -> Preimage:
    """Leaves out the ranges in which a column can have no value."""
    if found.argument.type not in moments.TYPES or _has_far_moments(found.argument):
        return found
    tick, cuts = moments.tick(found.argument.type), found.ranges.cuts
    early = sum(value <= moments.ORDINARY.start for value, _ in cuts)
    within = tuple(cut for cut in cuts[early:] if cut[0] * tick < moments.ORDINARY.stop)
    return found._replace(ranges=Ranges(within, found.ranges.has_least != bool(early % 2)))


def _among(value: Expr, kept: Ranges) -> Expr:
    """A condition that is NULL for NULL, and otherwise tells whether a value of a discrete type is in a set."""

    def literal(cut: Cut) -> Literal:
        return (
            moments.literal(cut[0], value.type) if value.type in moments.TYPES else Literal(str(cut[0]), types.BIGINT)
        )

    if not kept.cuts:
        middle = literal((moments.BUCKET_ORIGIN // moments.tick(value.type) if value.type in moments.TYPES else 0, 0))
        return Call("or" if kept.has_least else "and", (Call(">=", (value, middle)), Call("<", (value, middle))))
    singles, spans = [], []
    for low, high in kept.intervals():
        if low and high and high[0] - low[0] == 1:
            singles.append(literal(low))
        else:
            spans.append(
                combine("and", [Call(op, (value, literal(it))) for op, it in ((">=", low), ("<", high)) if it])
            )
    return combine("or", [*spans, *([Call("in" if singles[1:] else "=", (value, *singles))] if singles else [])])
