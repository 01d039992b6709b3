"""A query as the planner sees it: blocks of inputs and conditions.

Expressions stay the parser's nodes, so that what Plait does not understand is printed back as it was written. Only
their leaves change: a column becomes a `Use`, a subquery's body a `Query`, and an ordinal a `Position`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from plait.algebra.tables import Table
from plait.sql import functions, nodes, syntax
from plait.sql.nodes import ColumnRef, FunctionCall, Leaf, Node, SelectNode, Star
from plait.sql.syntax import Trees

MAX_COPIED_NODES = 500
"""Limits the copying of expressions, which grows exponentially in subqueries that each use a column twice."""

_NOT_ROW_VALUES = functions.AGGREGATES | functions.VOLATILE | functions.SET_RETURNING


@dataclass(eq=False)
class Input(Leaf):
    """One entry of a FROM clause."""

    node: nodes.FromItem
    """The entry as it was written, with the names in its subquery or arguments resolved."""
    alias: str = field()
    columns: list[str] | None
    """The names of the entry's columns, or None if only DuckDB knows them."""
    block: Block
    table: Table | None = None
    query: Query | None = None
    """The subquery of a derived table."""
    cte: Query | None = None
    """The body of a CTE that has other readers too."""
    name: str = ""
    """An alias that no other input of the query has."""
    kept: set[int] = field(default_factory=set)
    """The columns that an unresolved name might mean, which must not be pruned. Only a fixed block has any."""


@dataclass(unsafe_hash=True)
class Use(Leaf):
    """A column of an input."""

    input: Input
    index: int
    written: ColumnRef | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        assert self.input.columns is not None
        return self.input.columns[self.index]


@dataclass(frozen=True)
class Position(Leaf):
    """A select item that GROUP BY, ORDER BY or DISTINCT ON refers to."""

    index: int


@dataclass(eq=False)
class Item(Leaf):
    name: str
    tree: Node
    label: str = ""
    """The alias as written."""
    is_dead: bool = False
    """Nothing reads the item, so its expression has been replaced by NULL."""


@dataclass(eq=False)
class Condition(Leaf):
    """One of the conditions that a WHERE or ON joins with AND."""

    tree: Node


@dataclass(eq=False)
class JoinGroup:
    """Members joined from left to right, and the conditions on their rows.

    The inner joins of a FROM clause are one group, with WHERE and their ONs as its conditions. The right side of a
    LEFT, SEMI or ANTI join is a group of its own, with the join's ON. So a row of an input is of no use unless it
    can meet the conditions of its own group. Nothing is known about how an OPAQUE group is joined.
    """

    kind: Literal["INNER", "LEFT", "SEMI", "ANTI", "OPAQUE"] = "INNER"
    members: list[Input | JoinGroup] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)

    def own_inputs(self) -> list[Input]:
        return [member for member in self.members if isinstance(member, Input)]

    def subgroups(self) -> list[JoinGroup]:
        return [member for member in self.members if isinstance(member, JoinGroup)]

    def groups(self) -> Iterator[JoinGroup]:
        yield self
        for subgroup in self.subgroups():
            yield from subgroup.groups()

    def inputs(self) -> list[Input]:
        return [each for group in self.groups() for each in group.own_inputs()]

    def dissolve(self, member: Input | JoinGroup, replacement: JoinGroup) -> None:
        """Put the members of `replacement` in the place of one member, as inner joins."""
        place = self.members.index(member)
        self.members[place : place + 1] = replacement.members
        self.conditions += replacement.conditions


@dataclass(eq=False)
class Block(Leaf):
    """One SELECT."""

    node: SelectNode
    """The clauses other than the select list, FROM and WHERE."""
    items: list[Item] = field(default_factory=list)
    group: JoinGroup = field(default_factory=JoinGroup)
    written: Node = field(default_factory=nodes.NoTable)
    """The select list, FROM and WHERE in the user's arrangement, with `Item`, `Input` and `Condition` leaves.
    For the source of a pivot, it is only the FROM clause."""
    fixed: str = ""
    """Why the block must keep its arrangement and spelling, if it must. Its tables can still be filtered and
    narrowed. In any other block every name is resolved, no star is left, and each item is one column."""
    is_open: bool = False
    """Only DuckDB knows which columns the select list makes."""

    @property
    def names(self) -> list[str] | None:
        return None if self.is_open else [item.name for item in self.items]

    @property
    def keys(self) -> list[Node]:
        return [self.meaning(key) for key in self.node.group_by]

    @property
    def has_one_grouping(self) -> bool:
        return len(self.node.grouping_sets) <= 1

    def keeps_keys_apart(self, changed: Callable[[Node], Node]) -> bool:
        """Whether each expression above the grouping still names the same key once it is `changed`.

        Grouping sets tell their keys apart by their text. DuckDB ignores the order within an AND or an OR there.
        """
        if self.has_one_grouping:
            return True
        keys = self.keys
        after = [*map(changed, keys)]
        if sum(bool(syntax.find(key, nodes.Conjunction)) for key in after) > 1:
            return False
        above = syntax.walk(self.results(), lambda node: not functions.is_aggregate(node) and node not in keys)
        expressions = (node for node in above if isinstance(node, nodes.Expression | Use))
        return all(
            [node == key for key in keys] == [changed(node) == key for key in after] for node in (*keys, *expressions)
        )

    def could_lose_key(self, copied: Node) -> bool:
        """Whether a copy could hide a group key: DuckDB flattens `(a AND b) AND c`, which loses `a AND b`."""
        is_grouped = self.node.group_by or self.node.groups_by_all
        return bool(is_grouped) and isinstance(copied, nodes.Conjunction)

    @property
    def is_distinct(self) -> bool:
        """Whether the block has a DISTINCT without ON."""
        return self.node.distinct == nodes.Distinct()

    def is_plain(self) -> bool:
        """Whether the block only joins, filters and computes columns, row by row."""
        return not (self.fixed or self.node.modifiers or self.is_aggregated() or self.has_windows())

    def meaning(self, tree: Node) -> Node:
        return self.items[tree.index].tree if isinstance(tree, Position) else tree

    def results(self) -> list[Node]:
        """The expressions that are evaluated after FROM and WHERE."""
        return [*(item.tree for item in self.items), *self.node.results()]

    def conditions(self) -> list[Condition]:
        return [condition for group in self.group.groups() for condition in group.conditions]

    def trees(self) -> list[Node]:
        """Everything directly in the block, the queries of its CTEs and derived tables included."""
        inputs = [each.node for each in self.group.inputs()]
        return [*self.node.ctes, *inputs, *(each.tree for each in self.conditions()), *self.results()]

    def aggregates(self) -> list[FunctionCall]:
        return functions.aggregates_in(self.results())

    def is_aggregated(self) -> bool:
        return bool(self.node.grouping_sets or self.node.having is not None or self.aggregates())

    def has_windows(self) -> bool:
        return functions.has_windows(self.results())

    def windows(self) -> list[nodes.WindowCall]:
        return [node for node in syntax.own_nodes(self.results()) if isinstance(node, nodes.WindowCall)]

    @property
    def distinct_on(self) -> list[Node]:
        return [self.meaning(key) for key in self.node.distinct.on] if self.node.distinct else []

    def is_volatile(self) -> bool:
        return any(syntax.function_name(node) in functions.VOLATILE for node in deep(self))

    def can_filter_on(self, index: int) -> bool:
        """Whether a condition on this result column selects the same rows when it is applied in WHERE instead.

        Below a window or DISTINCT ON, that holds for a partition's key. The condition then keeps or drops whole
        partitions, and no row depends on those of another partition.
        """
        if self.fixed or self.node.limit or not is_row_value(tree := self.items[index].tree):
            return False
        partitions = [*(window.partition_by for window in self.windows()), *filter(None, [self.distinct_on])]
        if not all(tree in keys for keys in partitions):
            return False
        return not self.is_aggregated() or (self.has_one_grouping and tree in self.keys)


@dataclass(eq=False)
class SetOperation(Leaf):
    """UNION, INTERSECT, EXCEPT, or the two halves of a recursive CTE."""

    node: nodes.SetOperationNode
    branches: list[Query]
    names: list[str] | None
    is_plain: bool
    """The branches match their columns by position, and there is no recursion, ORDER BY or LIMIT."""

    @property
    def is_union_all(self) -> bool:
        return self.is_plain and self.node.operator == "UNION" and self.node.is_all

    def trees(self) -> list[Node]:
        return [self.node]


Query = Block | SetOperation
_NOT_OF_ONE_ROW = (Block, SetOperation, nodes.WindowCall, Star, nodes.Collate, nodes.PositionalRef)


def deep(tree: Trees) -> Iterator[Node]:
    """Every node and leaf, also those of nested queries."""
    pending = [tree]
    while pending:
        for node in syntax.walk(pending.pop()):
            yield node
            if isinstance(node, Query):
                pending += node.trees()[::-1]


def uses(tree: Trees) -> list[Use]:
    return [node for node in deep(tree) if isinstance(node, Use)]


def free_uses(tree: Trees) -> list[Use]:
    """The columns that a tree takes from outside the queries in it."""
    found = list(deep(tree))
    inner = {node for node in found if isinstance(node, Block)}
    return [node for node in found if isinstance(node, Use) and node.input.block not in inner]


def nested(tree: Trees) -> list[Query]:
    """The queries directly in a tree."""
    return [node for node in syntax.walk(tree) if isinstance(node, Query)]


def queries(query: Query) -> Iterator[Query]:
    """This query and all in it, outer ones first. What the caller changes in one is seen by the rest of the walk."""
    pending, seen = [query], set()
    while pending:
        if (current := pending.pop()) not in seen:
            seen.add(current)
            yield current
            pending += nested(current.trees())[::-1]


def blocks(query: Query) -> Iterator[Block]:
    return (each for each in queries(query) if isinstance(each, Block))


def selects(query: Query) -> list[Block] | None:
    """The SELECTs of a query that is one SELECT or plain set operations over them. None for any other query."""
    if isinstance(query, Block):
        return [query]
    found = [selects(branch) for branch in query.branches]
    return [block for each in found for block in each or ()] if query.is_plain and None not in found else None


def union_branches(query: Query | None) -> list[Block] | None:
    """The blocks of a UNION ALL, however it is bracketed; None for any other query."""
    if not isinstance(query, SetOperation) or not query.is_union_all:
        return None
    found = [[each] if isinstance(each, Block) else union_branches(each) for each in query.branches]
    return None if None in found else [block for each in found for block in each or ()]


def rewrite(query: Query, replacement: Callable[[Node], Node | None]) -> None:
    """Replace leaves, as `syntax.rebuild` does, throughout a query and those in it."""
    for each in queries(query):
        if isinstance(each, SetOperation):
            each.node = syntax.rebuild(each.node, replacement)
        else:
            each.node = syntax.rebuild(each.node, replacement)
            holders: list[Item | Condition] = [*each.items, *each.conditions()]
            for holder in holders:
                holder.tree = syntax.rebuild(holder.tree, replacement)
            for input_ in each.group.inputs():
                input_.node = syntax.rebuild(input_.node, replacement)


def is_row_value(tree: Trees) -> bool:
    """Whether an expression depends on the current row alone, so that it can be copied or moved."""
    for node in syntax.walk(tree):
        if isinstance(node, FunctionCall):
            if node.name in _NOT_ROW_VALUES or functions.is_chained(node):
                return False
        elif isinstance(node, _NOT_OF_ONE_ROW) or (isinstance(node, nodes.Operator) and node.operator == "GROUPING"):
            return False
    return True


def copied_nodes(used: Iterable[Use], block: Block) -> int:
    """How many nodes are added, beyond one copy of each item, if the block's items replace these columns."""
    counts = Counter(use.index for use in used)
    return sum((count - 1) * (len(list(syntax.walk(block.items[place].tree))) - 1) for place, count in counts.items())
