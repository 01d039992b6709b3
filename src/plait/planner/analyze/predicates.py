"""Lowers the conditions of a join group to predicates, and derives weaker predicates that they imply."""

import functools
from dataclasses import dataclass

from plait.algebra.queries import Call, Expr, aliases, combine, conjuncts, free_refs
from plait.planner.analyze.lowering import Lowering
from plait.planner.blocks import Condition, Input, JoinGroup, Query, Use, free_uses, is_row_value, nested
from plait.sql import syntax
from plait.sql.nodes import ColumnRef, Conjunction, Node


@dataclass(eq=False)
class Predicate:
    expr: Expr | None
    """None if it cannot be lowered to the algebra."""
    uses: list[Use]
    condition: Condition | None = None
    """None for a predicate that others imply. Such a one may be pushed down, but never needs to be checked."""
    subqueries: tuple[Query, ...] = ()

    def __post_init__(self) -> None:
        self.inputs: frozenset[Input] = frozenset(use.input for use in self.uses)

    @functools.cached_property
    def is_row_value(self) -> bool:
        """Whether it depends on its columns alone, so that it can be moved or checked twice."""
        tree = self.condition and self.condition.tree
        return is_row_value(tree) and not syntax.find(tree, ColumnRef)

    @property
    def parts(self) -> list[Expr]:
        return [] if self.expr is None or self.subqueries else conjuncts(self.expr)


def predicates_of(group: JoinGroup, lowering: Lowering) -> list[Predicate]:
    """A predicate with a subquery is not lowered yet, since that needs the predicates of the subquery."""
    predicates = []
    for condition in group.conditions:
        subqueries = tuple(nested(condition.tree))
        expr = None if subqueries else lowering.condition(condition.tree)
        predicates.append(Predicate(expr, free_uses(condition.tree), condition, subqueries))
        weaker = expr or weakened(condition.tree, lowering)
        for part in conjuncts(weaker) if weaker else ():
            consequences = _consequences(part) if expr else [part, *_consequences(part)]
            predicates += [implied(each, lowering) for each in dict.fromkeys(consequences)]
    return predicates


def implied(expr: Expr, lowering: Lowering) -> Predicate:
    return Predicate(expr, [lowering.origin(ref) for ref in free_refs(expr)])


def weakened(tree: Node, lowering: Lowering) -> Expr | None:
    """A condition that holds wherever this one does, without the parts of it that cannot be lowered."""
    if not isinstance(tree, Conjunction):
        return None if nested(tree) else lowering.condition(tree, may_weaken=True)
    parts = [part for child in tree.operands if (part := weakened(child, lowering)) is not None]
    if tree.operator == "AND":
        return combine("and", parts) if parts else None
    return combine("or", parts) if len(parts) == len(tree.operands) else None


def _consequences(condition: Expr) -> list[Expr]:
    """What an OR over several tables implies: the conjuncts that all branches have, and one OR for each table."""
    if not isinstance(condition, Call) or condition.op != "or" or len(tables := aliases(condition)) < 2:
        return []
    branches = [conjuncts(branch) for branch in condition.args]
    common = set(branches[0]).intersection(*branches[1:])
    shared = [part for part in branches[0] if part in common]
    own = [[part for part in branch if part not in common] for branch in branches]
    if not all(own):
        return shared
    rest = combine("or", [combine("and", parts) for parts in own])
    return shared + [about for alias in sorted(tables) if (about := _about(rest, alias)) is not None]


def _about(condition: Expr, alias: str) -> Expr | None:
    """What a condition implies for one table alone."""
    if aliases(condition) == {alias}:
        return condition
    if not isinstance(condition, Call) or condition.op not in ("and", "or"):
        return None
    parts = [part for arg in condition.args if (part := _about(arg, alias)) is not None]
    is_implied = parts and (condition.op == "and" or len(parts) == len(condition.args))
    return combine(condition.op, parts) if is_implied else None
