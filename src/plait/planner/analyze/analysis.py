"""All that is known about a simplified query before any choice is made."""

from collections import defaultdict
from collections.abc import Callable

from plait.algebra.queries import COMPARISONS, Call, Expr, Literal, Ref, Select, free_refs, substitute, walk
from plait.algebra.types import are_comparable
from plait.planner.analyze.constants import Constants
from plait.planner.analyze.dependencies import Dependencies
from plait.planner.analyze.express import express
from plait.planner.analyze.key_graph import KeyGraph, Reducer
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.native import Natives
from plait.planner.analyze.predicates import Predicate, implied, predicates_of
from plait.planner.analyze.shared_ctes import readers_of, share_conditions
from plait.planner.blocks import Block, Input, JoinGroup, Query, SetOperation, deep, nested
from plait.sql.nodes import Node, SubqueryExpression


class Analysis:
    def __init__(self, root: Query, constants: Constants, runs_duckdb: Callable[[str], bool]) -> None:
        self.root = root
        self.lowering = Lowering(constants, self.express, Natives(constants, runs_duckdb))
        self._expressed: dict[Query, Select | None] | None = None
        nodes = list(deep(root))
        self.blocks = list(dict.fromkeys(node for node in nodes if isinstance(node, Block)))
        self.group_of: dict[Input, JoinGroup] = {}
        self.predicates: dict[JoinGroup, list[Predicate]] = {}
        for group in (group for block in self.blocks for group in block.group.groups()):
            self.group_of |= dict.fromkeys(group.own_inputs(), group)
            self.predicates[group] = predicates_of(group, self.lowering)
        self.as_sets = _read_as_sets(nodes)
        """The queries whose duplicate rows do not matter."""
        self.dependencies = Dependencies(nodes)
        readers = readers_of(nodes)
        share_conditions(readers, self.predicates, self.lowering)
        self.graph = KeyGraph(nodes, self.predicates, readers, self.lowering)
        self._infer_predicates()
        self._expressed = {}
        self.lowering.forget_unknown_types()
        for predicate in (each for group in reversed(self.predicates) for each in self.predicates[group]):
            if predicate.subqueries and predicate.condition is not None:
                predicate.expr = self.lowering.condition(predicate.condition.tree)

    def express(self, query: Query) -> Select | None:
        """A whole query in the algebra. None if that is impossible, or while predicates are still being inferred."""
        if self._expressed is None or not isinstance(query, Block):
            return None
        if query not in self._expressed:
            self._expressed[query] = express(query, self.predicates, self.lowering, self.express)
        return self._expressed[query]

    def may_want_null(self, target: Expr) -> bool:
        """Whether a reduction of this column must keep its NULLs, as under INTERSECT and EXCEPT."""
        return (
            isinstance(target, Ref) and target.column.nullable and self.graph.matches_null(self.lowering.origin(target))
        )

    def _infer_predicates(self) -> None:
        """Copy each predicate that compares a column with literals to all columns that this column reduces."""
        known: dict[Reducer, dict[Expr, None]] = defaultdict(dict)
        columns = self.graph.columns()
        for group, predicates in self.predicates.items() if columns else ():
            for part in (part for predicate in predicates for part in predicate.parts):
                if _is_about_values(part) and len(refs := set(free_refs(part))) == 1 and group.kind != "OPAQUE":
                    use = self.lowering.origin(refs.pop())
                    if self.group_of[use.input] is group:
                        known[use][part] = None
        for use in columns if known else ():
            if (ref := self.lowering.ref(use.input, use.index)) and not self.may_want_null(ref):
                facts = (_about(ref, fact) for reducer in self.graph.reducers(use) for fact in known.get(reducer, ()))
                new = (fact for fact in dict.fromkeys(facts) if fact is not None and fact not in known.get(use, ()))
                self.predicates[self.group_of[use.input]] += [implied(fact, self.lowering) for fact in new]


def _is_about_values(condition: Expr) -> bool:
    """Whether a condition only compares a bare column with literals."""
    match condition:
        case Call("and" | "or" | "not", args):
            return all(map(_is_about_values, args))
        case Call(op, (Ref(), *others)) if op in COMPARISONS or op in ("in", "like"):
            return all(isinstance(other, Literal) for other in others)
    return False


def _about(ref: Ref, fact: Expr) -> Expr | None:
    """The same condition on another column, if that column can be compared with its literals."""
    if not are_comparable(*{ref.type, *(node.type for node in walk(fact) if isinstance(node, Literal))}):
        return None
    return substitute(fact, lambda node: ref if isinstance(node, Ref) else None)


def _read_as_sets(nodes: list[Node]) -> set[Query]:
    """`nodes` lists each query before its subqueries."""
    found: set[Query] = set()
    for node in nodes:
        if isinstance(node, SubqueryExpression) and node.kind != "SCALAR":
            found.update(nested(node.query))
        elif isinstance(node, SetOperation) and node.is_plain:
            is_set = not node.node.is_all or (node.is_union_all and node in found)
            found.update(node.branches if is_set else ())
    return found
