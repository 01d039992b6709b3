"""Resolves a FROM clause into inputs and groups, and keeps track of the CTEs that it can name."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from plait.algebra.tables import Table, distinct_names, fold
from plait.planner.blocks import Block, Condition, Group, Input, Query, Use
from plait.planner.resolve.scopes import Scope, Visible, fix, keep_all, place_of
from plait.sql import functions, syntax
from plait.sql.syntax import Node

_DESCRIPTIONS = {"PIVOT": "a pivot", "TABLE_FUNCTION": "a table function", "EXPRESSION_LIST": "a list of values"}


@dataclass
class From:
    """A part of a FROM clause."""

    written: Any
    group: Group
    inputs: list[Input]
    visible: list[Visible]
    is_open: bool


class FromResolver:
    def __init__(
        self,
        tree: Node,
        tables: Mapping[str, Table],
        query: Callable[[Node, Scope | None], Query],
        expressions: Callable[[Any, Scope], Any],
        most_levels: float,
    ) -> None:
        """`query` and `expressions` resolve those that stand in a FROM clause."""
        self._tables, self._query, self._tree = tables, query, expressions
        self._readers = Counter(node["table_name"] for node in syntax.walk(tree) if node.get("type") == "BASE_TABLE")
        self._inlined: dict[str, Node] = {}
        self._most_levels = most_levels
        self._levels: dict[str, int] = {}
        """How deeply queries nest in each inlined CTE."""
        self._ctes: dict[str, tuple[list[str] | None, Query | None]] = {}

    def define(self, entry: Node, outer: Scope | None) -> Node | None:
        """A CTE with one reader becomes a derived table there, unless it could see other columns from there.

        MATERIALIZED is how a query keeps a condition from rows on which it would fail.
        """
        name, value = entry["key"], entry["value"]
        body = value["query_node"]
        if (
            self._readers[name] == 1
            and value["materialized"] != "CTE_MATERIALIZE_ALWAYS"
            and body["type"] != "RECURSIVE_CTE_NODE"
            and not any(scope.inputs for scope in (outer.chain() if outer else ()))
            and not functions.calls(body, functions.VOLATILE)
            and (levels := self._levels_in(body)) <= self._most_levels
        ):
            self._inlined[name], self._levels[name] = value, levels
            return None
        self._ctes[name] = (value["aliases"], None)
        query = self._query(body, outer)
        self._ctes[name] = (_renamed(query.names, value["aliases"]), query)
        return {**entry, "value": {**value, "query_node": query}}

    def _levels_in(self, query: Node) -> int:
        inside = syntax.walk(list(query.values()), lambda node: not syntax.is_query(node))
        below = [
            self._levels_in(node) if syntax.is_query(node) else self._levels.get(node.get("table_name"), 0)
            for node in inside
        ]
        return 1 + max(below, default=0)

    def begin_recursion(self, name: str, first: Query) -> None:
        """The first half of a recursive CTE names the columns that its second half reads."""
        self._ctes[name] = (_renamed(first.names, self._ctes[name][0] or ()), None)

    def resolve(self, node: Node, block: Block, outer: Scope | None, before: From | None) -> From:
        if node["type"] == "JOIN":
            return self._join(node, block, outer, before)
        if node["type"] == "EMPTY":
            return From(node, Group(), [], [], False)
        scope = replace(scope_of(block, outer, before), lateral=True)
        input_ = self._input(node, block, scope)
        group = Group(members=[input_])
        if node.get("sample") or node.get("at_clause"):
            fix(block, "it takes a sample")
            group = Group(members=[Group("OPAQUE", [input_])])
        visible = [Visible(name, Use(input_, index)) for index, name in enumerate(input_.columns or ())]
        return From(input_, group, [input_], visible, input_.columns is None)

    def _input(self, node: Node, block: Block, scope: Scope) -> Input:
        alias, given = node["alias"], node.get("column_name_alias") or []
        if node["type"] == "BASE_TABLE":
            name = node["table_name"]
            if table := self._tables.get(name):
                return Input(node, alias, _renamed([each.name for each in table.columns], given), block, table=table)
            if name not in self._inlined:
                names, body = self._ctes[name]
                return Input(node, alias, _renamed(names, given), block, cte=body)
            cte = self._inlined[name]
            query = self._query(cte["query_node"], None)
            given = [*given, *cte["aliases"][len(given) :]]
        elif node["type"] == "SUBQUERY":
            query = self._query(node["subquery"]["node"], scope)
        else:
            return self._other_input(node, block, scope)
        columns = _renamed(query.names, given)
        written = {**syntax.derived(query, alias, given[: len(columns or given)]), "sample": node["sample"]}
        return Input(written, alias, columns, block, query=query)

    def _other_input(self, node: Node, block: Block, scope: Scope) -> Input:
        fix(block, f"it reads {_DESCRIPTIONS.get(node['type'], 'something other than tables')}")
        if node["type"] == "PIVOT":
            # A pivot groups by every column that it does not name.
            inner = Block({**syntax.select([]), "from_table": None, "where_clause": None}, fixed="it is pivoted")
            source = self.resolve(node["source"], inner, scope, None)
            inner.group, inner.written = source.group, {"from_table": source.written, "where_clause": []}
            for each in source.inputs:
                keep_all(each)
            scope.doubt_columns({**node, "source": None})
            return Input({**node, "source": inner}, node["alias"], None, block)
        columns = None
        if node["type"] == "EXPRESSION_LIST":
            columns = [f"col{place}" for place in range(len(node["values"][0]))]
        elif node["type"] == "TABLE_FUNCTION" and node["with_ordinality"] == "WITHOUT_ORDINALITY":
            name = syntax.function_name(node["function"])
            if name in ("range", "generate_series") and node["column_name_alias"]:
                columns = node["column_name_alias"][:1]
        alias = node["alias"] or syntax.function_name(node.get("function"))
        return Input(self._tree(node, scope), alias, columns, block)

    def _join(self, node: Node, block: Block, outer: Scope | None, before: From | None) -> From:
        left = self.resolve(node["left"], block, outer, before)
        right = self.resolve(node["right"], block, outer, _beside(before, left))
        both = _beside(left, right)
        type_, ref_type = node["join_type"], node["ref_type"]
        # An ON inside the right side of another join may look at that join's left side, but its own tables come first.
        scope = scope_of(block, replace(scope_of(block, outer, before), lateral=True) if before else outer, both)
        on = [Condition(each) for each in syntax.conjuncts(self._tree(node["condition"], scope))]
        written = {**node, "left": left.written, "right": right.written, "condition": on}
        scope.doubt_columns(node.get("ranking_expression"))
        if node["alias"] or node["sample"]:
            fix(block, "it names or samples a join")
        equalities = self._using(node, block, left, right, both)
        if type_ in ("SEMI", "ANTI"):
            both = left

        if ref_type in ("REGULAR", "NATURAL", "CROSS") and type_ in ("INNER", "LEFT", "RIGHT", "SEMI", "ANTI"):
            kept, joined = (right.group, left.group) if type_ == "RIGHT" else (left.group, right.group)
            joined.conditions += on + equalities
            if type_ == "INNER":
                group = Group("INNER", kept.members + joined.members, kept.conditions + joined.conditions)
            else:
                joined.kind = "LEFT" if type_ == "RIGHT" else type_
                group = Group("INNER", [*kept.members, joined], kept.conditions)
        else:
            fix(block, f"it has a {type_ if ref_type in ('REGULAR', 'NATURAL') else ref_type} join")
            right.group.kind = "OPAQUE"
            unplaced = Group("OPAQUE", [], on + equalities)
            if ref_type == "ASOF" and type_ in ("INNER", "LEFT"):
                group = Group("INNER", [*left.group.members, right.group, unplaced], left.group.conditions)
            else:
                left.group.kind = "OPAQUE"
                group = Group("INNER", [left.group, right.group, unplaced])
        if node["sample"]:
            group = Group(members=[replace(group, kind="OPAQUE")])
        return replace(both, written=written, group=group)

    def _using(self, node: Node, block: Block, left: From, right: From, both: From) -> list[Condition]:
        """The equalities of USING or NATURAL. In `both`, each pair of columns becomes one."""
        names = node["using_columns"]
        if node["ref_type"] == "NATURAL":
            on_the_right = {fold(each.name) for each in right.visible}
            names = [each.name for each in left.visible if fold(each.name) in on_the_right]
            if both.is_open:
                fix(block, "it has a NATURAL join")
                for each in both.inputs:
                    keep_all(each)
        equalities = []
        for name in names:
            ours, theirs = ([each for each in side.visible if fold(each.name) == fold(name)] for side in (left, right))
            merged = Visible(name, None)
            if len(ours) == len(theirs) == 1 and ours[0].use and theirs[0].use:
                equalities.append(Condition(syntax.expression("a = b", a=ours[0].use, b=theirs[0].use)))
                merged = {"FULL": merged, "RIGHT": theirs[0]}.get(node["join_type"], ours[0])
            else:
                fix(block, f'USING ("{name}") joins columns that Plait cannot tell')
                for each in both.inputs:
                    each.kept |= {index for index in [place_of(each, name)] if index is not None}
            first = next(iter(ours + theirs), None)
            both.visible = [
                merged if each is first else each for each in both.visible if each is first or each not in ours + theirs
            ]
        return equalities


def scope_of(block: Block, outer: Scope | None, source: From | None) -> Scope:
    if source is None:
        return Scope(block, outer)
    return Scope(block, outer, source.inputs, source.visible, is_open=source.is_open)


def _beside(left: From | None, right: From) -> From:
    if left is None:
        return right
    return From(None, Group(), left.inputs + right.inputs, left.visible + right.visible, left.is_open or right.is_open)


def _renamed(names: list[str] | None, given: Any) -> list[str] | None:
    return None if names is None else distinct_names([*given[: len(names)], *names[len(given) :]])
