"""Finds the semi-join reductions that a query allows, as a graph of its columns.

An edge from x to y says that a row whose y is not among the values of x can be removed without changing the answer.
Column x is then a *reducer* of y. That holds whatever the tables contain, so it still holds after x's own table was
reduced, and edges are transitive. Predicates on x follow the edges during planning, and the values of x during the run.

An expression over one input is a node like a column. An edge may also carry a conversion f, and then says the same of
the values of f(x).
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.queries import Call, Ref
from plait.algebra.tables import Table
from plait.planner.analyze import conversions
from plait.planner.analyze.contents import Contents
from plait.planner.analyze.conversions import Conversion
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.nulls import is_null
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.shared_ctes import Readers, inside
from plait.planner.blocks import (
    Block,
    Condition,
    Input,
    JoinGroup,
    Position,
    Query,
    SetOperation,
    Use,
    is_row_value,
    selects,
    uses,
)
from plait.planner.resolve.unnesting import only_unnests
from plait.sql import syntax
from plait.sql.nodes import Cast, Collate, ColumnRef, Comparison, FunctionCall, Node, Operator, SubqueryExpression

_MOST_CONVERSIONS, _MOST_NODES = 4, 60
"""Bounds on a converted key, which would grow with each subquery of a chain that computes it anew."""


@dataclass(frozen=True)
class ResultColumn:
    query: Query
    index: int


@dataclass(frozen=True, eq=False)
class ComputedKey:
    """An expression over the columns of one input, or over the `Position`s of a subquery's result."""

    owner: Input | Query
    tree: Node
    type: str | None
    """None if it is known only at run time. No edge then leads to the expression, and none converts its values."""


Reducer = Use | ResultColumn | ComputedKey
Target = Use | Contents | ComputedKey
"""A table's column, an expression over a table, or values nested in a column, of which one must be among the keys."""
Conversions = tuple[Conversion, ...]


class KeyGraph:
    def __init__(
        self, nodes: list[Node], predicates: Mapping[JoinGroup, list[Predicate]], readers: Readers, lowering: Lowering
    ) -> None:
        self._predicates, self._readers, self._lowering = predicates, readers, lowering
        self._collates = any(isinstance(node, Collate) for node in nodes)
        """If the query names a collation, a computed text may not compare by its bytes."""
        self._into: dict[Reducer | Target, dict[Reducer, None]] = defaultdict(dict)
        self._converted_into: dict[Reducer | Target, list[tuple[Reducer, Conversions]]] = defaultdict(list)
        self._computed: dict[Hashable, ComputedKey] = {}
        self._targets: dict[Target, None] = {}
        self._through_readers: dict[Reducer, list[list[ComputedKey]]] = {}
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
        return any(not isinstance(each, Contents) for each in (*self._into, *self._targets))

    def columns(self) -> list[Use]:
        """The columns of tables that have a reducer."""
        return [each for each in self._targets if isinstance(each, Use) and each.input.table]

    def targets(self) -> list[Target]:
        """All that has a reducer in the rows of tables, the columns first."""
        others = (each for each in self._targets if not isinstance(each, Use) and not self.matches_null(each))
        return [*self.columns(), *others]

    def reducers(self, target: Target) -> list[Reducer]:
        """All direct and indirect reducers, nearest first. Those that need a conversion come last, converted."""
        if target not in self._reducers:
            seen: set[Reducer | Target] = {target}
            plain = self._reached(target, seen)
            converted: list[Reducer | None] = []
            ways: list[tuple[Reducer | Target, Conversions]] = [(each, ()) for each in (target, *plain)]
            for node, after in ways:
                for start, before in self._converted_into.get(node, ()) if len(after) < _MOST_CONVERSIONS else ():
                    # Keys that were converted from the target's own column would tell it nothing new.
                    if start not in seen and not (node is target and _is_read_by(start, target)):
                        seen.add(start)
                        reached = [start, *self._reached(start, seen)]
                        ways += [(each, (*before, *after)) for each in reached]
                        converted += [self._converted(each, (*before, *after)) for each in reached]
            # A conversion may give NULL for a value that is not.
            usable = filter(None, converted) if self._matching_null.isdisjoint(seen) else ()
            self._reducers[target] = list(dict.fromkeys([*plain, *usable]))
        return self._reducers[target]

    def through_readers(self, reducer: Reducer) -> list[list[ComputedKey]]:
        """If a reducer is over one column of a CTE: for each reader of that CTE, the reducers of that column.

        The CTE needs only the rows that some reader needs. So one reducer from each list can together replace this one.
        """
        query, tree, type_ = self.described(reducer)
        if isinstance(query, Input) or query not in self._readers or type_ is None:
            return []
        if reducer not in self._through_readers:
            index = syntax.find(tree, Position)[0].index
            conversion = Conversion(self._lowering.type_of(query, index) or "", tree, type_)
            self._through_readers[reducer] = [
                []
                if self.matches_null(column := Use(reader, index))
                else [key for each in self.reducers(column) if (key := self._converted(each, (conversion,)))]
                for reader in self._readers[query]
            ]
        return self._through_readers[reducer]

    def matches_null(self, target: Target) -> bool:
        """Whether an edge on the way to this column matches NULL with NULL, so that rows with NULL must be kept."""
        return bool(self._matching_null) and not self._matching_null.isdisjoint([target, *self.reducers(target)])

    def _reached(self, start: Reducer | Target, seen: set[Reducer | Target]) -> list[Reducer]:
        """The reducers that need no conversion and are not yet among those `seen`, to which they are added."""
        found: list[Reducer] = []
        for each in itertools.chain([start], found):
            fresh = [reducer for reducer in self._into.get(each, ()) if reducer not in seen]
            found += fresh
            seen.update(fresh)
        return found

    def _converted(self, reducer: Reducer, chain: Conversions) -> ComputedKey | None:
        owner, tree, type_ = self.described(reducer)
        if type_ is None:
            return None
        for conversion in chain:
            tree, type_ = conversion.applied(tree, type_), conversion.gives
            if len(list(syntax.walk(tree))) > _MOST_NODES:
                return None
        return self._computed_key(owner, tree, type_)

    def described(self, reducer: Reducer) -> tuple[Input | Query, Node, str | None]:
        """Whose rows have a reducer's values, the expression for them, and their type."""
        match reducer:
            case ResultColumn(query, index):
                return query, Position(index), self._lowering.type_of(query, index)
            case Use(input_):
                return input_, reducer, self._type_of(reducer)
        return reducer.owner, reducer.tree, reducer.type

    def _computed_key(self, owner: Input | Query, tree: Node, type_: str | None) -> ComputedKey:
        return self._computed.setdefault((owner, syntax.fingerprint(tree)), ComputedKey(owner, tree, type_))

    def _add_edge(self, reducer: Reducer, node: Target | ResultColumn, chain: Conversions = ()) -> None:
        if chain:
            self._converted_into[node].append((reducer, chain))
        else:
            self._into[node][reducer] = None
        if not isinstance(node, ResultColumn):
            self._targets[node] = None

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
            if predicate.condition is not None and predicate.subqueries:
                self._add_subquery(predicate.condition.tree, own)

    def _add_equalities(self, group: JoinGroup, reducible: set[Input], reducing: set[Input] | None = None) -> None:
        for predicate in self._predicates[group] if reducible else ():
            for part in predicate.parts:
                match part:
                    case Call("=", (Ref() as left, Ref() as right)) if types.is_key(left.type):
                        for x, y in itertools.permutations(map(self._lowering.origin, (left, right))):
                            if y.input in reducible - {x.input} and (reducing is None or x.input in reducing):
                                self._add_edge(x, y)
                                self.pairs[x.input, y.input][y.index] = x.index
            match predicate.condition:
                case Condition(Comparison("=") as equal) if len(predicate.inputs) == 2 and predicate.is_row_value:
                    sides = conversions.compared(equal.left, equal.right, self._lowering)
                    for ours, theirs in itertools.permutations(sides):
                        if _input_of(theirs) in reducible and (reducing is None or _input_of(ours) in reducing):
                            self._add_equality(ours, theirs, set(group.own_inputs()))

    def _add_equality(self, x: Node, y: Node, present: set[Input]) -> None:
        """Add the edge for `x = y`. No outer join can leave out the inputs that are `present`."""
        if not self._collates and (reducer := self._reducer(x, present)):
            self._reduce(y, reducer, self._type_of(x))

    def _reducer(self, tree: Node, present: set[Input]) -> Reducer | None:
        """The node for the values of an expression, if it reads one input."""
        if isinstance(tree, Use):
            return tree
        if (input_ := _input_of(tree)) is None or self._collates:
            return None
        is_strict = is_null(tree, {input_})
        # Where an outer join or a grouping set leaves the input out, `coalesce(x, 0)` has a value that no row gives.
        if not (is_strict or input_ in present or _is_in_every_row(input_)):
            return None
        key = self._computed_key(input_, tree, self._type_of(tree))
        column, *others = dict.fromkeys(uses(tree))
        takes = self._type_of(column)
        if is_strict and not others and key.type and takes and types.is_key(takes):
            self._converted_into[key].append((column, (conversions.forwards(tree, takes, key.type),)))
        return key

    def _reduce(self, tree: Node, reducer: Reducer, type_: str | None, chain: Conversions = ()) -> None:
        """Add the edges to an expression over one input. `type_` is that of the reducer's values, after the `chain`."""
        own_type, input_ = self._type_of(tree), _input_of(tree)
        if not own_type or not input_ or (type_ and type_ != own_type and not types.are_comparable(type_, own_type)):
            return
        if type_ and (inverse := conversions.backwards(tree, self._lowering)):
            operand, conversion = inverse
            self._reduce(operand, reducer, conversion.gives, (*chain, conversion))
        elif not types.is_key(own_type):
            return
        elif keys := self._lowering.contents(tree):
            for target in self._places(tree, keys):
                self._add_edge(reducer, target, chain)
        elif input_.table is not None and not self._collates:
            self._add_edge(reducer, self._computed_key(input_, tree, own_type), chain)
        elif input_.query is not None:
            for branch in selects(input_.query) or ():
                if (inner := inside(input_.query, branch, tree, self._lowering)) is not None:
                    self._reduce(inner, reducer, type_, chain)

    def _places(self, tree: Node | None, keys: Contents) -> Iterator[Target]:
        """The column that `tree` is, or else the places in tables that its nested values come from."""
        input_, index = keys.use.input, keys.use.index
        if isinstance(tree, Use):
            yield tree
        elif input_.table is not None:
            yield keys
        elif input_.query is not None:
            for branch in selects(input_.query) or ():
                if (inner := self._filterable(branch, index)) is not None:
                    yield from self._places(None, Contents(inner.use, (*inner.fields, *keys.fields), keys.type))

    def _filterable(self, block: Block, index: int) -> Contents | None:
        """The input column that a result column comes from, if filtering the one is the same as filtering the other."""
        contents = self._lowering.contents(block.items[index].tree)
        is_own = contents is not None and contents.use.input in block.group.members
        return contents if is_own and (block.can_filter_on(index) or only_unnests(block)) else None

    def _add_result(self, query: Query, index: int, reader: Use | None, *, is_private: bool = True) -> None:
        """Add the edges from a result column to its source and its reader. `is_private` says it has no other reader."""
        result = ResultColumn(query, index)
        if not types.is_key(type_ := self._lowering.type_of(query, index) or ""):
            return
        if reader is not None:
            self._add_edge(result, reader)
            if is_private:
                self._add_edge(reader, result)
        may_filter = is_private or query in self._readers
        for branch in selects(query) or ():
            item = branch.items[index].tree
            input_ = _input_of(item)
            if branch is query and input_ and input_.block is branch and (values := self._reducer(item, set())):
                self._add_edge(values, result)
            if may_filter and (keys := self._filterable(branch, index)):
                for target in self._places(item, keys):
                    self._add_edge(result, target)
            elif may_filter and input_ in branch.group.members and branch.can_filter_on(index):
                self._reduce(item, result, type_)

    def _add_scalar(self, operand: Node, node: Node, own: set[Input]) -> None:
        """`x = (query)` reduces x. It does not reduce the query, which must still fail if it gives several rows."""
        if not (isinstance(node, SubqueryExpression) and node.kind == "SCALAR" and _input_of(operand) in own):
            return
        query = node.query
        assert isinstance(query, Query)
        ours, theirs = self._type_of(operand), self._lowering.type_of(query, 0)
        if ours and theirs and types.is_key(ours) and types.are_comparable(ours, theirs) and not self._collates:
            self._add_result(query, 0, None)
            self._reduce(operand, ResultColumn(query, 0), theirs)

    def _add_subquery(self, tree: Node, own: set[Input]) -> None:
        if isinstance(tree, Comparison) and tree.operator == "=":
            self._add_scalar(tree.left, tree.right, own)
            self._add_scalar(tree.right, tree.left, own)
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
        if len(operands) != len(query.names or [None]):
            return
        if is_negated:
            # NULL is NOT IN an empty result only, and nothing is NOT IN a result that has a NULL.
            if len(operands) > 1 or not self._is_never_null(operands[0], own):
                return
            inner = query if isinstance(query, Block) and query.is_plain() else None
            if not (inner and self._is_never_null(inner.items[0].tree, {*inner.group.own_inputs()})):
                self._matching_null.add(ResultColumn(query, 0))
        for index, operand in enumerate(operands):
            ours, theirs = self._type_of(operand), self._lowering.type_of(query, index)
            if ours is None or not types.is_key(ours):
                continue
            if self._collates if theirs is None else not types.are_comparable(ours, theirs):
                continue
            self._add_result(query, index, None)
            if theirs is not None and (values := self._reducer(operand, own)):
                self._add_edge(values, ResultColumn(query, index))
            if not is_negated and _input_of(operand) in own:
                self._reduce(operand, ResultColumn(query, index), theirs)

    def _is_never_null(self, tree: Node, present: set[Input]) -> bool:
        match tree:
            case Use(Input(table=Table(columns=columns)) as input_, index):
                return input_ in present and not columns[index].nullable
            case Cast(operand, is_try=False) | FunctionCall(["lower" | "upper"], [operand]):
                return types.is_key(self._type_of(operand) or "") and self._is_never_null(operand, present)
        return False

    def _type_of(self, tree: Node) -> str | None:
        """None also for a type such as an enum, of which the run decides whether it can serve as a key."""
        type_ = conversions.type_of(tree, self._lowering)
        return None if type_ is None or types.family(type_) is types.Family.OTHER else type_


def _input_of(tree: Node) -> Input | None:
    """The input whose row alone decides the value of an expression, if there is one."""
    if isinstance(tree, Use):
        return tree.input
    if not is_row_value(tree) or syntax.find(tree, ColumnRef):
        return None
    inputs = {use.input for use in uses(tree)}
    return inputs.pop() if len(inputs) == 1 else None


def _is_read_by(reducer: Reducer, target: Target) -> bool:
    return isinstance(reducer, Use) and isinstance(target, ComputedKey) and reducer.input is target.owner


def _is_in_every_row(input_: Input) -> bool:
    return input_ in input_.block.group.members and input_.block.has_one_grouping


def _is_empty_without_input(block: Block) -> bool:
    return not block.fixed and (not block.is_aggregated() or (block.has_one_grouping and bool(block.keys)))
