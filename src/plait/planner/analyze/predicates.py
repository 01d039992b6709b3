"""The conditions of each group in the algebra, and the weaker ones that follow from them."""

import functools
from dataclasses import dataclass

from plait.algebra.queries import Call, Expr, aliases, combine, conjuncts, free_refs
from plait.planner.analyze.lowering import Lowering
from plait.planner.blocks import Condition, Group, Input, Query, Tree, Use, free_uses, is_row_value, nested
from plait.sql import syntax
from plait.sql.nodes import ColumnRef, Conjunction


@dataclass(eq=False)
class Predicate:
    expr: Expr | None
    """None where the algebra cannot say it."""
    uses: list[Use]
    condition: Condition | None = None
    """None for a predicate that only follows from others: it may be sent, but nothing depends on it."""
    subqueries: tuple[Query, ...] = ()

    def __post_init__(self) -> None:
        self.inputs: frozenset[Input] = frozenset(use.input for use in self.uses)

    @functools.cached_property
    def is_row_value(self) -> bool:
        """Whether it can be checked anywhere that its columns are at hand, any number of times."""
        tree = self.condition and self.condition.tree
        return is_row_value(tree) and all(not isinstance(node, ColumnRef) for node in syntax.walk(tree))

    @property
    def parts(self) -> list[Expr]:
        return [] if self.expr is None or self.subqueries else conjuncts(self.expr)


def predicates_of(group: Group, lowering: Lowering) -> list[Predicate]:
    """A predicate with a subquery is not lowered yet, since that needs the predicates of the subquery."""
    predicates = []
    for condition in group.conditions:
        subqueries = tuple(nested(condition.tree))
        expr = None if subqueries else lowering.condition(condition.tree)
        predicates.append(Predicate(expr, free_uses(condition.tree), condition, subqueries))
        weaker = expr or _weakened(condition.tree, lowering)
        for part in conjuncts(weaker) if weaker else ():
            consequences = _consequences(part) if expr else [part, *_consequences(part)]
            predicates += [implied(each, lowering) for each in dict.fromkeys(consequences)]
    return predicates


def implied(expr: Expr, lowering: Lowering) -> Predicate:
    return Predicate(expr, [lowering.origin(ref) for ref in free_refs(expr)])


def _weakened(tree: Tree, lowering: Lowering) -> Expr | None:
    """A condition that holds wherever this one does, without the parts of it that cannot be lowered."""
    if not isinstance(tree, Conjunction):
        return None if nested(tree) else lowering.condition(tree)
    parts = [part for child in tree.operands if (part := _weakened(child, lowering)) is not None]
    if tree.operator == "AND":
        return combine("and", parts) if parts else None
    return combine("or", parts) if len(parts) == len(tree.operands) else None


def _consequences(condition: Expr) -> list[Expr]:
    """What an OR over several tables says in every branch: the conditions that they share, and one for each table."""
    if not isinstance(condition, Call) or condition.op != "or" or len(tables := aliases(condition)) < 2:
        return []
    branches = [conjuncts(branch) for branch in condition.args]
    others = [set(branch) for branch in branches[1:]]
    shared = [part for part in branches[0] if all(part in other for other in others)]
    own = [[part for part in branch if part not in shared] for branch in branches]
    if not all(own):
        return shared
    rest = combine("or", [combine("and", parts) for parts in own])
    return shared + [about for alias in sorted(tables) if (about := _about(rest, alias)) is not None]


def _about(condition: Expr, alias: str) -> Expr | None:
    if aliases(condition) == {alias}:
        return condition
    if not isinstance(condition, Call) or condition.op not in ("and", "or"):
        return None
    parts = [part for arg in condition.args if (part := _about(arg, alias)) is not None]
    return (
        combine(condition.op, parts) if parts and (condition.op == "and" or len(parts) == len(condition.args)) else None
    )
