"""Finds the semi-join reductions that a query allows, as a graph of its columns.

An edge from x to y says that a row whose y is not among the values of x can be removed without changing the answer.
Column x is then a *reducer* of y. That holds whatever the tables contain, so it still holds after x's own table was
reduced, and edges are transitive. Predicates on x follow the edges during planning, and the values of x during the run.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.queries import Call, Ref
from plait.planner.analyze.contents import Contents
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.nulls import is_null
from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Block, Condition, Input, JoinGroup, Query, SetOperation, Use, selects, uses
from plait.planner.resolve.unnesting import only_unnests
from plait.sql import syntax
from plait.sql.nodes import Collate, Comparison, Node, Operator, SubqueryExpression


@dataclass(frozen=True)
class ResultColumn:
    query: Query
    index: int


@dataclass(frozen=True, eq=False)
class ComputedKey:
    """An expression over one input, whose type is known only at run time. No edge leads to it."""

    input: Input
    tree: Node


Reducer = Use | ResultColumn | ComputedKey
Target = Use | Contents
"""A table's column, or values nested in one. A row stays if any of its nested values is among the keys."""


class KeyGraph:
    def __init__(self, nodes: list[Node], predicates: Mapping[JoinGroup, list[Predicate]], lowering: Lowering) -> None:
        self._predicates, self._lowering = predicates, lowering
        self._collates = any(isinstance(node, Collate) for node in nodes)
        """If the query names a collation, a computed text may not compare by its bytes."""
        self._into: dict[Reducer | Target, dict[Reducer, None]] = defaultdict(dict)
        self._reducers: dict[Target, list[Reducer]] = {}
        self.pairs: dict[tuple[Input, Input], dict[int, int]] = defaultdict(dict)
        """For a reducing and a reduced input, their composite key: each reduced column, with the one it must equal."""
        self._matching_null: set[Reducer] = set()
        for operation in (node for node in nodes if isinstance(node, SetOperation)):
            self._add_set_operation(operation)
        for group in predicates:
            self._add_group(group)

    @property
    def has_edges(self) -> bool:
        return any(not isinstance(each, Contents) for each in self._into)

    def columns(self) -> list[Use]:
        """The columns of tables that have a reducer."""
        return [each for each in self._into if isinstance(each, Use) and each.input.table]

    def nested_values(self) -> list[Contents]:
        """The values within columns of tables that have a reducer."""
        return [each for each in self._into if isinstance(each, Contents) and not self.matches_null(each)]

    def reducers(self, target: Target) -> list[Reducer]:
        """All direct and indirect reducers, nearest first."""
        if target not in self._reducers:
            found = [reducer for reducer in self._into.get(target, ()) if reducer != target]
            seen = {target, *found}
            for each in found:
                fresh = [reducer for reducer in self._into.get(each, ()) if reducer not in seen]
                found += fresh
                seen.update(fresh)
            self._reducers[target] = found
        return self._reducers[target]

    def matches_null(self, target: Target) -> bool:
        """Whether an edge on the way to this column matches NULL with NULL, so that rows with NULL must be kept."""
        return bool(self._matching_null) and not self._matching_null.isdisjoint([target, *self.reducers(target)])

    def _add_set_operation(self, operation: SetOperation) -> None:
        """Each side of INTERSECT reduces the others, and the left of EXCEPT reduces its right, also with ALL."""
        if not operation.is_plain or operation.node.operator not in ("INTERSECT", "EXCEPT"):
            return
        first, *others = operation.branches
        for index in range(len(operation.names or ())):
            if not types.is_key(self._lowering.type_of(operation, index) or ""):
                continue
            for branch in operation.branches:
                self._add_result(branch, index, None)
            pairs = [(first, other) for other in others]
            for x, y in pairs + [(y, x) for x, y in pairs if operation.node.operator == "INTERSECT"]:
                self._into[ResultColumn(y, index)][ResultColumn(x, index)] = None
                self._matching_null.add(ResultColumn(y, index))

    def _add_group(self, group: JoinGroup) -> None:
        own = set() if group.kind == "OPAQUE" else set(group.own_inputs())
        for input_ in group.own_inputs():
            if query := input_.query or input_.cte:
                for index in range(len(input_.columns or ())):
                    self._add_result(query, index, Use(input_, index), is_private=input_.query is not None)
        self._add_equalities(group, own)
        for subgroup in group.subgroups():
            if subgroup.kind == "SEMI":
                self._add_equalities(subgroup, own, set(subgroup.own_inputs()))
        for predicate in self._predicates[group] if own else ():
            match predicate.condition:
                case Condition(tree) if predicate.subqueries:
                    self._add_subquery(tree, own)
                case Condition(Comparison("=", left, right)) if not self._collates and predicate.is_row_value:
                    self._add_computed(left, right, own)
                    self._add_computed(right, left, own)

    def _add_equalities(self, group: JoinGroup, reducible: set[Input], reducing: set[Input] | None = None) -> None:
        for part in (part for predicate in self._predicates[group] for part in predicate.parts):
            match part:
                case Call("=", (Ref() as left, Ref() as right)) if types.is_key(left.type):
                    for x, y in itertools.permutations(map(self._lowering.origin, (left, right))):
                        if (
                            y.input in reducible
                            and x.input is not y.input
                            and (reducing is None or x.input in reducing)
                        ):
                            self._into[y][x] = None
                            self.pairs[x.input, y.input][y.index] = x.index

    def _add_computed(self, x: Node, y: Node, own: set[Input]) -> None:
        """Add the edges for `x = y` where x is an expression, or y lies within a list or struct."""
        inputs, keys = {use.input for use in uses(x)}, self._lowering.contents(y)
        if len(inputs) != 1 or keys is None or not types.is_key(keys.type) or keys.use.input not in own - inputs:
            return
        input_, type_ = inputs.pop(), self._key_type(x)
        reducer: Reducer
        if isinstance(x, Use) and type_ is not None:
            if isinstance(y, Use) or not types.are_comparable(type_, keys.type):
                return
            reducer = x
        # Where an outer join or a grouping set leaves the input out, `coalesce(x, 0)` has a value that no row gives.
        elif input_ in own or _is_in_every_row(input_) or is_null(x, {input_}):
            reducer = ComputedKey(input_, x)
        else:
            return
        for target in self._targets(y, keys):
            self._into[target][reducer] = None

    def _targets(self, tree: Node | None, keys: Contents) -> Iterator[Target]:
        """The column that `tree` is, or else the places in tables that its nested values come from."""
        input_, index = keys.use.input, keys.use.index
        if isinstance(tree, Use):
            yield tree
        elif input_.table is not None:
            yield keys
        elif input_.query is not None:
            for branch in selects(input_.query) or ():
                if (inner := self._filterable(branch, index)) is not None:
                    yield from self._targets(None, Contents(inner.use, (*inner.fields, *keys.fields), keys.type))

    def _filterable(self, block: Block, index: int) -> Contents | None:
        """The input column that a result column comes from, if filtering the one is the same as filtering the other."""
        contents = self._lowering.contents(block.items[index].tree)
        is_own = contents is not None and contents.use.input in block.group.members
        return contents if is_own and (block.can_filter_on(index) or only_unnests(block)) else None

    def _add_result(self, query: Query, index: int, reader: Use | None, *, is_private: bool = True) -> None:
        """Add the edges from a result column to its source and its reader. `is_private` says it has no other reader."""
        result = ResultColumn(query, index)
        if not types.is_key(self._lowering.type_of(query, index) or ""):
            return
        if reader is not None:
            self._into[reader][result] = None
            if is_private:
                self._into[result][reader] = None
        for branch in selects(query) or ():
            column = branch.items[index].tree
            if branch is query and isinstance(column, Use) and column.input.block is branch:
                self._into[result][column] = None
            if is_private and (keys := self._filterable(branch, index)):
                for target in self._targets(column, keys):
                    self._into[target][result] = None

    def _add_subquery(self, tree: Node, own: set[Input]) -> None:
        node = tree.operands[0] if isinstance(tree, Operator) and tree.operator == "NOT" else tree
        is_negated = node is not tree
        if not isinstance(node, SubqueryExpression) or node.kind not in ("EXISTS", "ANY"):
            return
        query = node.query
        assert isinstance(query, Query)
        if isinstance(query, Block) and not is_negated and _is_empty_without_input(query):
            self._add_equalities(query.group, own, set(query.group.own_inputs()))
        if node.kind != "ANY" or node.operator != "=":
            return
        operands = syntax.operands(node)
        if len(operands) != len(query.names or [None]) or (is_negated and not _is_never_null(operands, query, own)):
            return
        for index, operand in enumerate(operands):
            ours, theirs = self._key_type(operand), self._lowering.type_of(query, index)
            if not isinstance(operand, Use) or ours is None:
                continue
            if self._collates if theirs is None else not types.are_comparable(ours, theirs):
                continue
            self._add_result(query, index, None)
            if theirs is not None:
                self._into[ResultColumn(query, index)][operand] = None
            if not is_negated and operand.input in own:
                self._into[operand][ResultColumn(query, index)] = None

    def _key_type(self, tree: Node) -> str | None:
        ref = self._lowering.ref(tree.input, tree.index) if isinstance(tree, Use) else None
        return ref.type if ref is not None and types.is_key(ref.type) else None


def _is_in_every_row(input_: Input) -> bool:
    return input_ in input_.block.group.members and input_.block.has_one_grouping


def _is_empty_without_input(block: Block) -> bool:
    return not block.fixed and (not block.is_aggregated() or (block.has_one_grouping and bool(block.keys)))


def _is_never_null(operands: list[Node], query: Query, own: set[Input]) -> bool:
    """Whether both sides of a NOT IN are declared NOT NULL. Only then is it an anti join."""
    if len(operands) != 1 or not isinstance(query, Block) or not query.is_plain():
        return False
    sides = ((operands[0], own), (query.items[0].tree, set(query.group.own_inputs())))
    found = [use for use, inputs in sides if isinstance(use, Use) and use.input in inputs]
    return len(found) == 2 and all(use.input.table and not use.input.table.columns[use.index].nullable for use in found)
