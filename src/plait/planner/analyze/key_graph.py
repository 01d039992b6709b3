"""Which columns confine which.

An edge from x to y says: a row whose y is not among the values of x can be removed without changing the answer.
That holds whatever the tables contain, so it holds again after x's own rows were thinned out, and edges chain.
A condition on x travels along them while the query is planned, and the fetched values of x while it runs.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.queries import Call, Ref
from plait.planner.analyze.contents import Contents
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.nulls import is_null
from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Block, Group, Input, Query, SetOperation, Tree, Use, selects, uses
from plait.planner.resolve.unnesting import only_unnests
from plait.sql import syntax
from plait.sql.nodes import Comparison, Operator, SubqueryExpression


@dataclass(frozen=True)
class ColumnId:
    """A column of an input, or of a query's result."""

    owner: Input | Query
    index: int


@dataclass(frozen=True, eq=False)
class ComputedKey:
    """An expression over one input, whose type is known only when it runs. No edge leads to it."""

    owner: Input
    tree: Tree


@dataclass(frozen=True)
class NestedKey:
    """The values at these fields of a table's column, through its lists. A row stays if any of them is among the keys.

    No edge leads from it.
    """

    owner: Input
    index: int
    fields: tuple[str, ...]
    type: str


Reducer = ColumnId | ComputedKey


def column_id(use: Use) -> ColumnId:
    return ColumnId(use.input, use.index)


class KeyGraph:
    def __init__(
        self,
        blocks: Sequence[Block],
        operations: Sequence[SetOperation],
        predicates: Mapping[Group, list[Predicate]],
        lowering: Lowering,
        *,
        collates: bool,
    ) -> None:
        """`collates`: the query names a collation, so a text of unknown origin may not compare by its bytes."""
        self._predicates, self._lowering, self._collates = predicates, lowering, collates
        self._into: dict[Reducer | NestedKey, dict[Reducer, None]] = defaultdict(dict)
        self._reducers: dict[ColumnId | NestedKey, list[Reducer]] = {}
        self.pairs: dict[tuple[Input, Input], dict[int, int]] = defaultdict(dict)
        """For a confining and a confined input, the columns that must match in one row: the confined one's first."""
        self._matching_null: set[Reducer] = set()
        for operation in operations:
            self._add_set_operation(operation)
        for block in blocks:
            for group in block.group.groups():
                self._add_group(group)

    def reducible(self) -> list[ColumnId]:
        return [each for each in self._into if isinstance(each, ColumnId)]

    def reducible_nested(self) -> list[NestedKey]:
        return [each for each in self._into if isinstance(each, NestedKey) and not self.matches_null(each)]

    def reducers(self, value: ColumnId | NestedKey) -> list[Reducer]:
        """Everything that confines a column, nearest first."""
        if value not in self._reducers:
            found = [reducer for reducer in self._into.get(value, ()) if reducer != value]
            seen = {value, *found}
            for each in found:
                fresh = [reducer for reducer in self._into.get(each, ()) if reducer not in seen]
                found += fresh
                seen.update(fresh)
            self._reducers[value] = found
        return self._reducers[value]

    def matches_null(self, value: ColumnId | NestedKey) -> bool:
        """Whether an edge on the way to this column takes NULL for a value, so that such rows must stay."""
        return bool(self._matching_null) and not self._matching_null.isdisjoint([value, *self.reducers(value)])

    def _add_set_operation(self, operation: SetOperation) -> None:
        """Each side of INTERSECT confines the others, and the left of EXCEPT its right, as sets and as bags."""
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
                self._into[ColumnId(y, index)][ColumnId(x, index)] = None
                self._matching_null.add(ColumnId(y, index))

    def _add_group(self, group: Group) -> None:
        own = set() if group.kind == "OPAQUE" else set(group.own_inputs())
        for input_ in group.own_inputs():
            if query := input_.query or input_.cte:
                for index in range(len(input_.columns or ())):
                    self._add_result(query, index, ColumnId(input_, index), is_private=input_.query is not None)
        self._add_equalities(group, own)
        for subgroup in group.subgroups():
            if subgroup.kind == "SEMI":
                self._add_equalities(subgroup, own, set(subgroup.own_inputs()))
        for predicate in self._predicates[group] if own else ():
            if predicate.condition is not None and predicate.subqueries:
                self._add_subquery(predicate.condition.tree, own)
            elif predicate.condition is not None and not self._collates and predicate.is_row_value:
                self._add_computed(predicate.condition.tree, own)

    def _add_equalities(self, group: Group, reducible: set[Input], reducing: set[Input] | None = None) -> None:
        for x, y in self._equalities(group):
            if y.input in reducible and x.input is not y.input and (reducing is None or x.input in reducing):
                self._into[column_id(y)][column_id(x)] = None
                self.pairs[x.input, y.input][y.index] = x.index

    def _equalities(self, group: Group) -> Iterator[tuple[Use, Use]]:
        for part in (part for predicate in self._predicates[group] for part in predicate.parts):
            match part:
                case Call("=", (Ref() as left, Ref() as right)) if types.is_key(left.type):
                    x, y = self._lowering.origin(left), self._lowering.origin(right)
                    yield from ((x, y), (y, x))

    def _add_computed(self, tree: Tree, own: set[Input]) -> None:
        if not isinstance(tree, Comparison) or tree.operator != "=":
            return
        for x, y in ((tree.left, tree.right), (tree.right, tree.left)):
            inputs, keys = {use.input for use in uses(x)}, self._lowering.contents(y)
            if len(inputs) != 1 or keys is None or not types.is_key(keys.type) or keys.use.input not in own - inputs:
                continue
            input_, type_ = inputs.pop(), self._key_type(x)
            reducer: Reducer
            if isinstance(x, Use) and type_ is not None:
                if isinstance(y, Use) or not types.are_comparable(type_, keys.type):
                    continue
                reducer = column_id(x)
            # Where an outer join or a grouping set leaves the input out, `coalesce(x, 0)` is a key of no row.
            elif input_ in own or _is_in_every_row(input_) or is_null(x, {input_}):
                reducer = ComputedKey(input_, x)
            else:
                continue
            for target in [column_id(y)] if isinstance(y, Use) else self._inside(keys):
                self._into[target][reducer] = None

    def _inside(self, keys: Contents) -> Iterator[NestedKey]:
        """Where tables hold these values, behind any subqueries whose rows can be thinned out by them."""
        input_, index = keys.use.input, keys.use.index
        if input_.table is not None:
            yield NestedKey(input_, index, keys.fields, keys.type)
        elif input_.query is not None:
            for branch in selects(input_.query) or ():
                if (inner := self._filterable(branch, index)) is not None:
                    yield from self._inside(Contents(inner.use, (*inner.fields, *keys.fields), keys.type))

    def _filterable(self, block: Block, index: int) -> Contents | None:
        """What a result column is made of, if a row of that input gives only rows with its own values there."""
        contents = self._lowering.contents(block.items[index].tree)
        is_own = contents is not None and contents.use.input in block.group.members
        return contents if is_own and (block.can_filter_on(index) or only_unnests(block)) else None

    def _add_result(self, query: Query, index: int, reader: ColumnId | None, *, is_private: bool = True) -> None:
        """Edges between a query's result column, what it is made of, and its one reader."""
        result = ColumnId(query, index)
        if not types.is_key(self._lowering.type_of(query, index) or ""):
            return
        if reader is not None:
            self._into[reader][result] = None
            if is_private:
                self._into[result][reader] = None
        for branch in selects(query) or ():
            column = branch.items[index].tree
            if branch is query and isinstance(column, Use) and column.input.block is branch:
                self._into[result][column_id(column)] = None
            if is_private and (keys := self._filterable(branch, index)):
                for target in [column_id(column)] if isinstance(column, Use) else self._inside(keys):
                    self._into[target][result] = None

    def _add_subquery(self, tree: Tree, own: set[Input]) -> None:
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
                self._into[ColumnId(query, index)][column_id(operand)] = None
            if not is_negated and operand.input in own:
                self._into[column_id(operand)][ColumnId(query, index)] = None

    def _key_type(self, tree: Tree) -> str | None:
        ref = self._lowering.ref(tree.input, tree.index) if isinstance(tree, Use) else None
        return ref.type if ref is not None and types.is_key(ref.type) else None


def _is_in_every_row(input_: Input) -> bool:
    return input_ in input_.block.group.members and input_.block.has_one_grouping


def _is_empty_without_input(block: Block) -> bool:
    return not block.fixed and (not block.is_aggregated() or (block.has_one_grouping and bool(block.keys)))


def _is_never_null(operands: list[Tree], query: Query, own: set[Input]) -> bool:
    """NOT IN is an anti join only then: one NULL on either side makes it depend on rows that do not match."""
    if len(operands) != 1 or not isinstance(query, Block) or not query.is_plain():
        return False
    sides = ((operands[0], own), (query.items[0].tree, set(query.group.own_inputs())))
    return all(
        isinstance(use, Use)
        and use.input in inputs
        and use.input.table
        and not use.input.table.columns[use.index].nullable
        for use, inputs in sides
    )
