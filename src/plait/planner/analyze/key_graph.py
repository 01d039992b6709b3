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
from plait.planner.analyze.clauses import Clause
from plait.planner.analyze.contents import Contents
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.nulls import is_null
from plait.planner.blocks import Block, Group, Input, Query, SetOperation, Tree, Use, selects, uses
from plait.planner.resolve.unnesting import only_unnests
from plait.sql import syntax


@dataclass(frozen=True)
class Value:
    """A column of an input, or of a query's result."""

    owner: Input | Query
    index: int


@dataclass(frozen=True, eq=False)
class Computed:
    """An expression over one input, whose type is known only when it runs. No edge leads to it."""

    owner: Input
    tree: Tree


@dataclass(frozen=True)
class Inside:
    """The values at these fields of a table's column, through its lists. A row stays if any of them is among the keys.

    No edge leads from it.
    """

    owner: Input
    index: int
    fields: tuple[str, ...]
    type: str


Origin = Value | Computed


def value_of(use: Use) -> Value:
    return Value(use.input, use.index)


class KeyGraph:
    def __init__(
        self,
        blocks: Sequence[Block],
        operations: Sequence[SetOperation],
        clauses: Mapping[Group, list[Clause]],
        lowering: Lowering,
        *,
        collates: bool,
    ) -> None:
        """`collates`: the query names a collation, so a text of unknown origin may not compare by its bytes."""
        self._clauses, self._lowering, self._collates = clauses, lowering, collates
        self._into: dict[Origin | Inside, dict[Origin, None]] = defaultdict(dict)
        self._origins: dict[Value | Inside, list[Origin]] = {}
        self.pairs: dict[tuple[Input, Input], dict[int, int]] = defaultdict(dict)
        """For a confining and a confined input, the columns that must match in one row: the confined one's first."""
        self._matching_null: set[Origin] = set()
        for operation in operations:
            self._add_set_operation(operation)
        for block in blocks:
            for group in block.group.groups():
                self._add_group(group)

    def confined(self) -> list[Value]:
        return [each for each in self._into if isinstance(each, Value)]

    def confined_inside(self) -> list[Inside]:
        return [each for each in self._into if isinstance(each, Inside) and not self.matches_null(each)]

    def origins(self, value: Value | Inside) -> list[Origin]:
        """Everything that confines a column, nearest first."""
        if value not in self._origins:
            found = [origin for origin in self._into.get(value, ()) if origin != value]
            seen = {value, *found}
            for each in found:
                fresh = [origin for origin in self._into.get(each, ()) if origin not in seen]
                found += fresh
                seen.update(fresh)
            self._origins[value] = found
        return self._origins[value]

    def matches_null(self, value: Value | Inside) -> bool:
        """Whether an edge on the way to this column takes NULL for a value, so that such rows must stay."""
        return bool(self._matching_null) and not self._matching_null.isdisjoint([value, *self.origins(value)])

    def _add_set_operation(self, operation: SetOperation) -> None:
        """Each side of INTERSECT confines the others, and the left of EXCEPT its right, as sets and as bags."""
        if not operation.is_plain or operation.node["setop_type"] not in ("INTERSECT", "EXCEPT"):
            return
        first, *others = operation.branches
        for index in range(len(operation.names or ())):
            if not types.is_key(self._lowering.type_of(operation, index) or ""):
                continue
            for branch in operation.branches:
                self._add_result(branch, index, None)
            pairs = [(first, other) for other in others]
            for x, y in pairs + [(y, x) for x, y in pairs if operation.node["setop_type"] == "INTERSECT"]:
                self._into[Value(y, index)][Value(x, index)] = None
                self._matching_null.add(Value(y, index))

    def _add_group(self, group: Group) -> None:
        own = set() if group.kind == "OPAQUE" else set(group.own_inputs())
        for input_ in group.own_inputs():
            if query := input_.query or input_.cte:
                for index in range(len(input_.columns or ())):
                    self._add_result(query, index, Value(input_, index), is_private=input_.query is not None)
        self._add_equalities(group, own)
        for subgroup in group.subgroups():
            if subgroup.kind == "SEMI":
                self._add_equalities(subgroup, own, set(subgroup.own_inputs()))
        for clause in self._clauses[group] if own else ():
            if clause.condition is not None and clause.subqueries:
                self._add_subquery(clause.condition.tree, own)
            elif clause.condition is not None and not self._collates and clause.is_row_value:
                self._add_computed(clause.condition.tree, own)

    def _add_equalities(self, group: Group, confined: set[Input], confining: set[Input] | None = None) -> None:
        for x, y in self._equalities(group):
            if y.input in confined and x.input is not y.input and (confining is None or x.input in confining):
                self._into[value_of(y)][value_of(x)] = None
                self.pairs[x.input, y.input][y.index] = x.index

    def _equalities(self, group: Group) -> Iterator[tuple[Use, Use]]:
        for part in (part for clause in self._clauses[group] for part in clause.parts):
            match part:
                case Call("=", (Ref() as left, Ref() as right)) if types.is_key(left.type):
                    x, y = self._lowering.origin(left), self._lowering.origin(right)
                    yield from ((x, y), (y, x))

    def _add_computed(self, tree: Tree, own: set[Input]) -> None:
        if syntax.kind(tree) != "COMPARISON" or tree["type"] != "COMPARE_EQUAL":
            return
        for x, y in ((tree["left"], tree["right"]), (tree["right"], tree["left"])):
            inputs, keys = {use.input for use in uses(x)}, self._lowering.contents(y)
            if len(inputs) != 1 or keys is None or not types.is_key(keys.type) or keys.use.input not in own - inputs:
                continue
            input_, type_ = inputs.pop(), self._key_type(x)
            origin: Origin
            if type_ is not None:
                if isinstance(y, Use) or not types.are_comparable(type_, keys.type):
                    continue
                origin = value_of(x)
            # Where an outer join or a grouping set leaves the input out, `coalesce(x, 0)` is a key of no row.
            elif input_ in own or _is_in_every_row(input_) or is_null(x, {input_}):
                origin = Computed(input_, x)
            else:
                continue
            for target in [value_of(y)] if isinstance(y, Use) else self._inside(keys):
                self._into[target][origin] = None

    def _inside(self, keys: Contents) -> Iterator[Inside]:
        """Where tables hold these values, behind any subqueries whose rows can be thinned out by them."""
        input_, index = keys.use.input, keys.use.index
        if input_.table is not None:
            yield Inside(input_, index, keys.fields, keys.type)
        elif input_.query is not None:
            for branch in selects(input_.query) or ():
                if (inner := self._filterable(branch, index)) is not None:
                    yield from self._inside(Contents(inner.use, (*inner.fields, *keys.fields), keys.type))

    def _filterable(self, block: Block, index: int) -> Contents | None:
        """What a result column is made of, if a row of that input gives only rows with its own values there."""
        contents = self._lowering.contents(block.items[index].tree)
        is_own = contents is not None and contents.use.input in block.group.members
        return contents if is_own and (block.can_filter_on(index) or only_unnests(block)) else None

    def _add_result(self, query: Query, index: int, reader: Value | None, *, is_private: bool = True) -> None:
        """Edges between a query's result column, what it is made of, and its one reader."""
        result = Value(query, index)
        if not types.is_key(self._lowering.type_of(query, index) or ""):
            return
        if reader is not None:
            self._into[reader][result] = None
            if is_private:
                self._into[result][reader] = None
        for branch in selects(query) or ():
            column = branch.items[index].tree
            if branch is query and isinstance(column, Use) and column.input.block is branch:
                self._into[result][value_of(column)] = None
            if is_private and (keys := self._filterable(branch, index)):
                for target in [value_of(column)] if isinstance(column, Use) else self._inside(keys):
                    self._into[target][result] = None

    def _add_subquery(self, tree: Tree, own: set[Input]) -> None:
        is_negated = syntax.kind(tree) == "OPERATOR" and tree["type"] == "OPERATOR_NOT"
        node = tree["children"][0] if is_negated else tree
        if syntax.kind(node) != "SUBQUERY" or node["subquery_type"] not in ("EXISTS", "ANY"):
            return
        query = node["subquery"]["node"]
        if isinstance(query, Block) and not is_negated and _is_empty_without_input(query):
            self._add_equalities(query.group, own, set(query.group.own_inputs()))
        if node["subquery_type"] != "ANY" or node["comparison_type"] != "COMPARE_EQUAL":
            return
        operands = syntax.operands(node["child"])
        if len(operands) != len(query.names or [None]) or (is_negated and not _is_never_null(operands, query, own)):
            return
        for index, operand in enumerate(operands):
            ours, theirs = self._key_type(operand), self._lowering.type_of(query, index)
            if ours is None or (self._collates if theirs is None else not types.are_comparable(ours, theirs)):
                continue
            self._add_result(query, index, None)
            if theirs is not None:
                self._into[Value(query, index)][value_of(operand)] = None
            if not is_negated and operand.input in own:
                self._into[value_of(operand)][Value(query, index)] = None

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
