"""Resolves a FROM clause into inputs and groups, and keeps track of the CTEs that it can name."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from plait.algebra.tables import Table, distinct_names, fold
from plait.planner.blocks import Block, Condition, Input, JoinGroup, Query
from plait.planner.resolve.scopes import Scope, Visible, fix, keep_all, place_of, visible_in
from plait.sql import functions, nodes, syntax
from plait.sql.nodes import BaseTable, Join, Node, QueryNode, SelectNode

_DESCRIPTIONS = {nodes.Pivot: "a pivot", nodes.TableFunction: "a table function", nodes.ValuesList: "a list of values"}
_SERIES = ("range", "generate_series", "unnest")
"""The table functions that give one column."""


@dataclass
class From:
    """A part of a FROM clause."""

    inputs: list[Input] = field(default_factory=list)
    visible: list[Visible] = field(default_factory=list)
    is_open: bool = False
    written: Node = field(default_factory=nodes.NoTable)
    group: JoinGroup = field(default_factory=JoinGroup)

    def scope(self, block: Block, outer: Scope | None, *, lateral: bool = False) -> Scope:
        return Scope(block, outer, self.inputs, self.visible, lateral=lateral, is_open=self.is_open)

    def beside(self, right: "From") -> "From":
        return From(self.inputs + right.inputs, self.visible + right.visible, self.is_open or right.is_open)


class FromResolver:
    def __init__(
        self,
        tree: Node,
        tables: Mapping[str, Table],
        query: Callable[[Node, Scope | None], Query],
        expressions: Callable[[Any, Scope], Any],
        most_levels: float,
        copied: Set[str],
    ) -> None:
        """The callbacks `query` and `expressions` resolve the subqueries and expressions inside a FROM clause."""
        self._tables, self._query, self._tree = tables, query, expressions
        self._readers = Counter(node.name for node in syntax.find(tree, BaseTable))
        self._inlined: dict[str, nodes.Cte] = {}
        self._most_levels, self._copied = most_levels, copied
        self._levels: dict[str, int] = {}
        """How deeply queries nest in each inlined CTE."""
        self._ctes: dict[str, tuple[list[str] | None, Query | None]] = {}

    def define(self, entry: nodes.Cte, outer: Scope | None) -> nodes.Cte | None:
        """A CTE with one reader, or a copied one, becomes a derived table, unless it could see other columns there.

        MATERIALIZED is how a query keeps a condition from rows on which it would fail.
        """
        name, body = entry.name, entry.query
        if (
            (self._readers[name] == 1 or name in self._copied)
            and not entry.is_materialized
            and not isinstance(body, nodes.RecursiveUnion)
            and not any(scope.inputs for scope in (outer.chain() if outer else ()))
            and not functions.calls(body, functions.VOLATILE)
            and (levels := self._levels_in(body)) <= self._most_levels
        ):
            self._inlined[name], self._levels[name] = entry, levels
            return None
        self._ctes[name] = (entry.column_aliases, None)
        query = self._query(body, outer)
        self._ctes[name] = (_renamed(query.names, entry.column_aliases), query)
        return replace(entry, query=query)

    def _levels_in(self, query: Node) -> int:
        inside = list(syntax.own_nodes(syntax.children(query)))
        below = [self._levels_in(node) for node in inside if isinstance(node, QueryNode)]
        below += [self._levels.get(node.name, 0) for node in inside if isinstance(node, BaseTable)]
        return 1 + max(below, default=0)

    def begin_recursion(self, name: str, first: Query) -> None:
        """The first half of a recursive CTE names the columns that its second half reads."""
        self._ctes[name] = (_renamed(first.names, self._ctes[name][0] or ()), None)

    def resolve(self, node: Node, block: Block, outer: Scope | None, before: From) -> From:
        assert isinstance(node, nodes.FromItem)
        if isinstance(node, Join):
            return self._join(node, block, outer, before)
        if isinstance(node, nodes.NoTable):
            return From(written=node)
        input_ = self._input(node, block, before.scope(block, outer, lateral=True))
        group = JoinGroup(members=[input_])
        if node.sample or (isinstance(node, BaseTable) and node.version):
            fix(block, "it takes a sample")
            group = JoinGroup(members=[JoinGroup("OPAQUE", [input_])])
        return From([input_], visible_in(input_), input_.columns is None, input_, group)

    def _input(self, node: nodes.FromItem, block: Block, scope: Scope) -> Input:
        alias, given = node.alias, node.column_aliases
        if _is_constant_series(node):
            # As a subquery it can give keys, and only that subquery is fixed.
            series = SelectNode([nodes.Star()], replace(node, alias="", column_aliases=[]))
            node = nodes.DerivedTable(series, alias=alias, column_aliases=given[:1])
        if isinstance(node, BaseTable):
            name = node.name
            if table := self._tables.get(name):
                return Input(node, alias, _renamed([each.name for each in table.columns], given), block, table=table)
            if name not in self._inlined:
                names, body = self._ctes[name]
                return Input(node, alias, _renamed(names, given), block, cte=body)
            cte = self._inlined[name]
            query = self._query(cte.query, None)
            given = [*given, *cte.column_aliases[len(given) :]]
        elif isinstance(node, nodes.DerivedTable):
            query = self._query(node.query, scope)
        else:
            return self._other_input(node, block, scope)
        columns = _renamed(query.names, given)
        written = nodes.DerivedTable(
            query, alias=alias, column_aliases=given[: len(columns or given)], sample=node.sample
        )
        return Input(written, alias, columns, block, query=query)

    def _other_input(self, node: nodes.FromItem, block: Block, scope: Scope) -> Input:
        fix(block, f"it reads {_DESCRIPTIONS.get(type(node), 'something other than tables')}")
        if isinstance(node, nodes.Pivot):
            # A pivot groups by every column that it does not name.
            inner = Block(SelectNode([]), fixed="it is pivoted")
            source = self.resolve(node.source, inner, scope, From())
            inner.group, inner.written = source.group, source.written
            keep_all(*source.inputs)
            scope.doubt_columns(replace(node, source=nodes.NoTable()))
            return Input(replace(node, source=inner), node.alias, None, block)
        alias, columns = node.alias, None
        if isinstance(node, nodes.ValuesList):
            columns = [f"col{place}" for place in range(len(node.rows[0]))]
        elif isinstance(node, nodes.TableFunction):
            name = syntax.function_name(node.call)
            alias = alias or name
            if name in _SERIES and (node.column_aliases or not node.alias) and not node.has_ordinality:
                columns = node.column_aliases[:1] or [name]
        return Input(self._tree(node, scope), alias, columns, block)

    def _join(self, node: Join, block: Block, outer: Scope | None, before: From) -> From:
        left = self.resolve(node.left, block, outer, before)
        right = self.resolve(node.right, block, outer, before.beside(left))
        both = left.beside(right)
        kind, manner = node.kind, node.manner
        # An ON inside the right side of another join may look at that join's left side, but its own tables come first.
        scope = both.scope(block, before.scope(block, outer, lateral=True) if before.inputs else outer)
        on = [Condition(each) for each in syntax.conjuncts(self._tree(node.condition, scope))]
        written = replace(node, left=left.written, right=right.written, condition=syntax.conjunction(on))
        scope.doubt_columns(node.ranking)
        if node.alias or node.sample:
            fix(block, "it names or samples a join")
        equalities = self._using(node, block, left, right, both)
        if kind in ("SEMI", "ANTI"):
            both = left

        if manner in ("", "NATURAL", "CROSS") and kind in ("INNER", "LEFT", "RIGHT", "SEMI", "ANTI"):
            kept, joined = (right.group, left.group) if kind == "RIGHT" else (left.group, right.group)
            joined.conditions += on + equalities
            if kind == "INNER":
                group = JoinGroup("INNER", kept.members + joined.members, kept.conditions + joined.conditions)
            else:
                joined.kind = "LEFT" if kind == "RIGHT" else kind
                group = JoinGroup("INNER", [*kept.members, joined], kept.conditions)
        else:
            fix(block, f"it has a {kind if manner in ('', 'NATURAL') else manner} join")
            right.group.kind = "OPAQUE"
            unplaced = JoinGroup("OPAQUE", [], on + equalities)
            if manner == "ASOF" and kind in ("INNER", "LEFT"):
                group = JoinGroup("INNER", [*left.group.members, right.group, unplaced], left.group.conditions)
            else:
                left.group.kind = "OPAQUE"
                group = JoinGroup("INNER", [left.group, right.group, unplaced])
        if node.sample:
            group = JoinGroup(members=[replace(group, kind="OPAQUE")])
        return replace(both, written=written, group=group)

    def _using(self, node: Join, block: Block, left: From, right: From, both: From) -> list[Condition]:
        """The equalities of USING or NATURAL. In `both`, each pair of columns becomes one."""
        names = node.using
        if node.manner == "NATURAL":
            on_the_right = {fold(each.name) for each in right.visible}
            names = [each.name for each in left.visible if fold(each.name) in on_the_right]
            if both.is_open:
                fix(block, "it has a NATURAL join")
                keep_all(*both.inputs)
        equalities = []
        for name in names:
            ours, theirs = ([each for each in side.visible if fold(each.name) == fold(name)] for side in (left, right))
            merged = Visible(name, None)
            if len(ours) == len(theirs) == 1 and ours[0].use and theirs[0].use:
                equalities.append(Condition(nodes.Comparison("=", ours[0].use, theirs[0].use)))
                merged = {"FULL": merged, "RIGHT": theirs[0]}.get(node.kind, ours[0])
            else:
                fix(block, f'USING ("{name}") joins columns that Plait cannot tell')
                for each in both.inputs:
                    each.kept |= {index for index in [place_of(each, name)] if index is not None}
            first = next(iter(ours + theirs), None)
            both.visible = [
                merged if each is first else each for each in both.visible if each is first or each not in ours + theirs
            ]
        return equalities


def _is_constant_series(node: nodes.FromItem) -> bool:
    """Whether an entry of FROM is a table function with one named column, and reads no other table."""
    if not isinstance(node, nodes.TableFunction) or syntax.function_name(node.call) not in _SERIES:
        return False
    names = {fold(".".join(each.names)) for each in syntax.find(node.call, nodes.ColumnRef)}
    is_constant = names <= functions.BARE_NAMES and not syntax.find(node.call, QueryNode)
    return is_constant and bool(node.column_aliases) and not (node.has_ordinality or node.sample)


def _renamed(names: list[str] | None, given: Sequence[str]) -> list[str] | None:
    return None if names is None else distinct_names([*given[: len(names)], *names[len(given) :]])
