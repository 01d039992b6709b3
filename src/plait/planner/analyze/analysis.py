"""All that is known about a simplified query before any choice is made."""

from collections import defaultdict

from plait.algebra.queries import COMPARISONS, Call, Expr, Literal, Ref, Select, free_refs, substitute
from plait.algebra.types import are_comparable
from plait.planner.analyze.constants import Constants
from plait.planner.analyze.express import express
from plait.planner.analyze.key_graph import ColumnId, KeyGraph, column_id
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.predicates import Predicate, implied, predicates_of
from plait.planner.blocks import Block, Group, Input, Query, SetOperation, deep, nested
from plait.sql.nodes import Collate, Node, SubqueryExpression


class Analysis:
    def __init__(self, root: Query, constants: Constants) -> None:
        self.root = root
        self.lowering = Lowering(constants, self.express)
        self._expressed: dict[Query, Select | None] | None = None
        nodes = list(deep(root))
        self.blocks = list(dict.fromkeys(node for node in nodes if isinstance(node, Block)))
        self.group_of: dict[Input, Group] = {}
        self.predicates: dict[Group, list[Predicate]] = {}
        for group in (group for block in self.blocks for group in block.group.groups()):
            self.group_of |= dict.fromkeys(group.own_inputs(), group)
            self.predicates[group] = predicates_of(group, self.lowering)
        self.as_sets = _read_as_sets(nodes)
        """The queries in whose result it does not matter how often a row stands."""
        collates = any(isinstance(node, Collate) for node in nodes)
        operations = [node for node in nodes if isinstance(node, SetOperation)]
        self.graph = KeyGraph(self.blocks, operations, self.predicates, self.lowering, collates=collates)
        self._carry_conditions()
        self._expressed = {}
        self.lowering.forget_unknown_types()
        for block in reversed(self.blocks):
            for predicate in (predicate for group in block.group.groups() for predicate in self.predicates[group]):
                if predicate.subqueries and predicate.condition is not None:
                    predicate.expr = self.lowering.condition(predicate.condition.tree)

    def express(self, query: Query) -> Select | None:
        """A whole query in the algebra, if it can be said there."""
        if self._expressed is None or not isinstance(query, Block):
            return None
        if query not in self._expressed:
            self._expressed[query] = express(query, self.predicates, self.lowering, self.express)
        return self._expressed[query]

    def may_want_null(self, ref: Ref) -> bool:
        """Whether what confines a column spares its NULLs."""
        return ref.column.nullable and self.graph.matches_null(column_id(self.lowering.origin(ref)))

    def _carry_conditions(self) -> None:
        """A condition on one column holds for every column that it confines."""
        known: dict[ColumnId, list[Expr]] = defaultdict(list)
        for group, predicates in self.predicates.items():
            for part in (part for predicate in predicates for part in predicate.parts):
                if _is_about_values(part) and len(refs := set(free_refs(part))) == 1 and group.kind != "OPAQUE":
                    use = self.lowering.origin(refs.pop())
                    if self.group_of[use.input] is group:
                        known[column_id(use)].append(part)
        for value in self.graph.reducible() if known else ():
            if not isinstance(value.owner, Input) or value.owner.table is None:
                continue
            ref = self.lowering.ref(value.owner, value.index)
            assert ref is not None
            if self.may_want_null(ref):
                continue
            facts = [
                fact
                for origin in self.graph.reducers(value)
                if type(origin) is ColumnId
                for fact in known.get(origin, ())
            ]
            for fact in dict.fromkeys(_about(ref, fact) for fact in facts):
                if fact is not None and fact not in known.get(value, ()):
                    self.predicates[self.group_of[value.owner]].append(implied(fact, self.lowering))


def _is_about_values(condition: Expr) -> bool:
    """Whether a condition only compares a bare column with literals."""
    match condition:
        case Call("and" | "or" | "not", args):
            return all(map(_is_about_values, args))
        case Call(op, (Ref(), *others)) if op in COMPARISONS or op in ("in", "like"):
            return all(isinstance(other, Literal) for other in others)
    return False


def _about(ref: Ref, fact: Expr) -> Expr | None:
    found: set[str] = {ref.type}

    def replacement(node: Expr) -> Expr | None:
        if isinstance(node, Literal):
            found.add(node.type)
        return ref if isinstance(node, Ref) else None

    moved = substitute(fact, replacement)
    return moved if are_comparable(*found) else None


def _read_as_sets(nodes: list[Node]) -> set[Query]:
    """`nodes` has every query before those in it."""
    found: set[Query] = set()
    for node in nodes:
        if isinstance(node, SubqueryExpression) and node.kind != "SCALAR":
            found.update(nested(node.query))
        elif isinstance(node, SetOperation) and node.is_plain:
            is_set = not node.node.is_all or (node.is_union_all and node in found)
            found.update(node.branches if is_set else ())
    return found
