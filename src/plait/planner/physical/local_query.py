"""Writes what remains of a query for the embedded DuckDB, with steps in the place of its parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Block, Condition, Input, Item, JoinGroup, Position, Query, SetOperation, Use
from plait.planner.pushdown.parts import Fetched, Part
from plait.planner.pushdown.placement import Division, Placement
from plait.sql import syntax
from plait.sql.nodes import BaseTable, Constant, DerivedTable, Distinct, Join, Node, NoTable, SelectNode, SqlNode, Star
from plait.sql.syntax import AnyTrees


@dataclass(frozen=True)
class Delivery:
    """The step that holds a part's rows, and its names for the part's outputs."""

    step: str
    names: Mapping[str, str]
    test: tuple[str, str] | None = None
    """In a shared scan, a column and the comparison that it passes in just this part's rows."""


class LocalWriter:
    def __init__(
        self, placement: Placement, deliveries: Mapping[Part, Delivery], computed: Mapping[Query, str]
    ) -> None:
        """`computed` maps subqueries to the steps that compute them. The caller may add to both mappings later."""
        self._placement, self._deliveries, self._computed = placement, deliveries, computed
        self._replaced = {node: tree for part in placement.parts for node, tree in part.replaced.items()}
        self.read: list[str] = []
        """The steps that the trees written so far read, once for each time."""

    def query(self, query: Query) -> Node:
        if step := self._computed.get(query):
            return SelectNode([Star()], self._step(step, step))
        if isinstance(query, SetOperation):
            return self._tree(query.node)
        return self.block(query)

    def block(self, block: Block) -> Node:
        """The block in full, even if a step computes it."""
        return self._as_written(block) if block.fixed else self._rearranged(block)

    def keys(self, provider: Part | Query, keys: Sequence[Node], conditions: Sequence[Node]) -> Node:
        """A query for the distinct keys of a key transfer."""

        def column(node: Node) -> Node | None:
            if isinstance(node, Use | Position) and not isinstance(provider, Part):
                return syntax.column(f"c{node.index}")
            if not isinstance(provider, Part):
                return self.query(node) if isinstance(node, Query) else None
            if id(node) in provider.replaced:
                return syntax.rebuild(provider.replaced[id(node)], column)
            name = provider.columns[node] if isinstance(node, Use) else node.name if isinstance(node, Fetched) else None
            return None if name is None else syntax.column("k", self._deliveries[provider].names[name])

        def item(key: Node) -> Node:
            # TRY, because the query itself may never compute the key for this row, as when a filter guards a cast.
            value = syntax.rebuild(key, column)
            return value if syntax.column_names(value) else syntax.expression("TRY(v)", v=value)

        step = self._deliveries[provider].step if isinstance(provider, Part) else self._computed[provider]
        table = self._step(step, "k")
        if not isinstance(provider, Part):
            places = [each.index for each in syntax.walk([keys, conditions]) if isinstance(each, Use | Position)]
            table.column_aliases = [f"c{place}" for place in range(max(places) + 1)]
        where = syntax.conjunction([syntax.rebuild(each, column) for each in conditions])
        return SelectNode([*map(item, keys)], table, where, modifiers=[Distinct()])

    def _step(self, step: str, alias: str) -> BaseTable:
        self.read.append(step)
        return syntax.table(step, alias)

    def _tree(self, tree: AnyTrees) -> AnyTrees:
        def replacement(node: Node) -> Node | None:
            if id(node) in self._replaced:
                return self._tree(self._replaced[id(node)])
            return None if isinstance(node, SqlNode) else self._leaf(node)

        return syntax.rebuild(tree, replacement)

    def _leaf(self, leaf: Node) -> Node:
        match leaf:
            case Use(input_) if input_.block.fixed:
                return leaf.written or syntax.column(input_.alias, leaf.name)
            case Use(input_) if part := self._placement.part_of.get(input_):
                return self._column(part, part.columns[leaf])
            case Use(input_):
                return syntax.column(input_.name, leaf.name)
            case Fetched(input_, name):
                return self._column(self._placement.part_of[input_], name)
            case Position(index):
                return syntax.integer(index + 1)
            case Item(_, tree, label):
                return syntax.aliased(self._tree(tree), label)
            case Condition(tree):
                return self._tree(tree)
            case Input():
                return self._written_input(leaf)
        assert isinstance(leaf, Query)
        return self.query(leaf)

    def _column(self, part: Part, name: str) -> Node:
        return syntax.column(part.inputs()[0].name, self._deliveries[part].names[name])

    # A block that keeps its spelling

    def _as_written(self, block: Block) -> Node:
        if not isinstance(written := block.written, SelectNode):
            return self._tree(written)
        source, node = self._tree(written.from_table), self._tree(block.node)
        items, where = self._tree(written.select_list), self._tree(written.where)
        return replace(node, select_list=items, from_table=source, where=where)

    def _written_input(self, input_: Input) -> Node:
        """An input of a fixed block. A table keeps all its columns, so names bind as before. Unread ones are NULL."""
        if input_.table is None:
            return self._tree(input_.node)
        part = self._placement.part_of[input_]
        names = [part.columns.get(Use(input_, index)) for index in range(len(input_.table.columns))]
        items = [
            syntax.aliased(syntax.null() if name is None else self._column(part, name), column.name)
            for name, column in zip(names, input_.table.columns, strict=True)
        ]
        query = SelectNode(items, self._step(self._deliveries[part].step, input_.name))
        return DerivedTable(
            query, alias=input_.alias, column_aliases=input_.node.column_aliases, sample=input_.node.sample
        )

    # Any other block

    def _rearranged(self, block: Block) -> Node:
        division = self._placement.divisions[block]
        source, where = self._joined(block.group, division)
        node = self._tree(block.node)
        items = [syntax.aliased(self._tree(item.tree), item.name) for item in block.items]
        return replace(node, select_list=items, from_table=source, where=where)

    def _joined(self, group: JoinGroup, division: Division) -> tuple[Node, Node | None]:
        """A group's members as a FROM clause, and the condition that is left for WHERE or for the group's own ON."""
        local = {predicate.condition: predicate for predicate in division.predicates}
        predicates = [local[each] for each in group.conditions if each in local]
        holders = {each: self._placement.part_of.get(each, each) for each in group.own_inputs()}
        spans = {
            each: {holders[input_] for input_ in each.inputs}
            for each in predicates
            if len(holders) > 1 and each.inputs <= holders.keys() and each.is_row_value
        }
        spans = {each: span for each, span in spans.items() if len(span) > 1}
        source: Node = NoTable()
        for place, (member, on) in enumerate(_join_order(list(dict.fromkeys(holders.values())), spans)):
            table = self._member(member)
            source = Join("INNER", source, table, self._conjunction(on), "" if on else "CROSS") if place else table
        taken = {member for part in division.parts for member in part.members}
        for side in (each for each in group.subgroups() if each not in taken):
            assert side.kind != "OPAQUE"
            right, condition = self._joined(side, division)
            source = Join(side.kind, source, right, condition or Constant("BOOLEAN", "true"))
        return source, self._conjunction([each for each in predicates if each not in spans])

    def _conjunction(self, predicates: Sequence[Predicate]) -> Node | None:
        return syntax.conjunction([self._tree(each.condition.tree) for each in predicates if each.condition])

    def _member(self, member: Part | Input) -> Node:
        if isinstance(member, Part):
            delivery, alias = self._deliveries[member], member.inputs()[0].name
            table = self._step(delivery.step, alias)
            if delivery.test is None:
                return table
            tested, comparison = delivery.test
            is_own = syntax.expression(f"c {comparison}", c=syntax.column(alias, tested))
            columns = [syntax.column(alias, name) for name in dict.fromkeys(delivery.names.values())]
            return DerivedTable(SelectNode(columns, table, is_own), alias=alias)
        if member.query is not None:
            return DerivedTable(self.query(member.query), alias=member.name, column_aliases=member.columns or [])
        return syntax.aliased(self._tree(member.node), member.name)


def _join_order(
    members: list[Part | Input], spans: Mapping[Predicate, set[Part | Input]]
) -> Iterator[tuple[Part | Input, list[Predicate]]]:
    """Each member with its ON. `spans` has the members that each join predicate reads.

    A member waits only while no predicate connects it with those before it. So an order without cross products stays
    as it is, which a streamed join relies on. For any other join, DuckDB chooses its own order.
    """
    unjoined = {each: set(span) for each, span in spans.items()}
    while members:
        connected = {member for span in unjoined.values() if len(span) == 1 for member in span}
        members.remove(member := next((each for each in members if each in connected), members[0]))
        for span in unjoined.values():
            span.discard(member)
        yield member, [each for each, span in unjoined.items() if not span]
        unjoined = {each: span for each, span in unjoined.items() if span}
