"""The plan before optimisation: the operators of the query as it is written, over whole tables."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

from plait.algebra.tables import fold
from plait.explain.diagrams import phrases
from plait.explain.outline import OriginalQuery
from plait.explain.svg.diagram import HERE, Arrow, Box, Diagram, Line, Span, line
from plait.explain.svg.lettering import clipped, column_lines, left_out, name_lines
from plait.explain.svg.queries import query_lines
from plait.fragments.tables import FRAGMENTED
from plait.sql import functions, nodes, syntax
from plait.sql.binder import Binder, Columns
from plait.sql.nodes import BaseTable, ColumnRef, FunctionCall, Join, Node, QueryNode, SelectNode, Star
from plait.wording import counted

_MOST_BOXES, _DEEPEST = 80, 40
_MOST_INPUTS, _KEPT_INPUTS = 16, 4
_CELLS = 44
_MOST_ITEMS = 16
_HOLE = re.compile(r'SELECT "plait (subquery \d+)"')
_INNER = "plait inner"

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class _Result:
    """An operator that is drawn."""

    box: str
    columns: Columns = ()


@dataclass(frozen=True)
class _Scope:
    ctes: Mapping[str, _Result]
    around: tuple[Node, ...] = ()
    """The FROM clauses whose columns a correlated subquery may use."""
    depth: int = 0


def initial_diagram(written: OriginalQuery, binder: Binder) -> Diagram:
    drawer = _Drawer(written, binder)
    drawer.query(written.tree, _Scope({}))
    notes = ["The plan is too large to draw whole. Dashed boxes and READ stand for what is left out."]
    subtitle = "The operators as they are written, over whole tables"
    return Diagram("Initial plan", subtitle, drawer.boxes, drawer.arrows, notes if drawer.is_shortened else ())


class _Drawer:
    def __init__(self, written: OriginalQuery, binder: Binder) -> None:
        self._written, self._binder = written, binder
        self.boxes: list[Box] = []
        self.arrows: list[Arrow] = []
        self.is_shortened = False
        self._subqueries = 0

    def query(self, query: Node, scope: _Scope) -> _Result:
        assert isinstance(query, SelectNode | nodes.SetOperationNode)
        if self._is_full(scope):
            return self._left_out("… a subquery", self._columns(query, scope))
        given = self._written.columns if scope.depth == 0 else None
        scope = self._with_ctes(query, replace(scope, depth=scope.depth + 1))
        query = replace(query, ctes=[])
        columns = given or self._columns(query, scope)
        if isinstance(query, SelectNode):
            result = self._select(query, scope, columns)
            scope = replace(scope, around=(*scope.around, query.from_table))
        else:
            parts, more = _first(query.branches)
            inputs = [self.query(each, scope) for each in parts]
            inputs += [self._left_out(f"… {counted(more, 'more branch', 'more branches')}")] if more else []
            result = self._add(phrases.set_operation_name(query), inputs, columns, is_typed=True)
        for name, words, expressions in _modifiers(query):
            result = self._add(name, [result], result.columns, scope, words, expressions)
        return result

    def _is_full(self, scope: _Scope) -> bool:
        return len(self.boxes) >= _MOST_BOXES or scope.depth >= _DEEPEST

    def _with_ctes(self, query: QueryNode, scope: _Scope) -> _Scope:
        """Draws each CTE once, and adds it to the scope so that its readers get an arrow from it."""
        for entry in query.ctes:
            name, body, aliases = entry.name, entry.query, entry.column_aliases
            if len(self.boxes) >= 2 * _MOST_BOXES // 3:
                # The remaining boxes are kept for the query itself. A reader of this CTE shows only its name.
                result, self.is_shortened = _Result("", self._defined(entry, scope)), True
            else:
                inner = scope
                if isinstance(body, nodes.RecursiveUnion):
                    inner = replace(scope, ctes={**scope.ctes, fold(name): _Result("", self._defined(entry, scope))})
                    body = nodes.SetOperationNode("UNION", body.branches, body.is_all)
                result = self.query(body, inner)
                columns = tuple(zip(aliases, (type_ for _, type_ in result.columns), strict=False))
                result = self._add("WITH", [result], columns + result.columns[len(columns) :], remark=name)
            scope = replace(scope, ctes={**scope.ctes, fold(name): result})
        return scope

    def _defined(self, entry: nodes.Cte, scope: _Scope) -> Columns:
        return self._columns(SelectNode([Star()], syntax.table(entry.name), ctes=[entry]), scope)

    def _select(self, query: SelectNode, scope: _Scope, columns: Columns) -> _Result:
        table, items = query.from_table, query.select_list
        result = None if isinstance(table, nodes.NoTable) else self._table(table, scope)
        inside = replace(scope, around=(*scope.around, table))
        if query.sample:
            words = phrases.sample_size(query.sample)
            result = self._add("SAMPLE", [result], result.columns if result else (), scope, words)
        if query.where:
            conditions = syntax.conjuncts(query.where)
            words = "\nAND ".join(["{}"] * len(conditions))
            result = self._add("FILTER", [result], result.columns if result else (), inside, words, conditions)
        words, expressions = _select_list(items)
        grouping, groups = _grouping(query)
        name, words = "AGGREGATE" if functions.is_aggregated(query) else "PROJECT", f"{words}\n{grouping}".strip()
        is_typed = any(not isinstance(item, Star) for item in items)
        result = self._add(name, [result], columns, inside, words, [*expressions, *groups], is_typed=is_typed)
        for name, condition in (("HAVING", query.having), ("QUALIFY", query.qualify)):
            if condition:
                result = self._add(name, [result], columns, inside, "{}", [condition])
        return result

    def _table(self, table: Node, scope: _Scope) -> _Result:
        assert isinstance(table, nodes.FromItem)
        scope, alias = replace(scope, depth=scope.depth + 1), table.alias
        if isinstance(table, BaseTable):
            result = self._scan(table, scope)
        elif isinstance(table, nodes.DerivedTable) and not table.column_aliases:
            result = self.query(table.query, scope)
            if alias:
                last = self.boxes[-1]
                self.boxes[-1] = replace(last, heading=last.heading._replace(right=[Span(_as(alias), "faint")]))
        elif self._is_full(scope):
            return self._left_out("… more tables", self._columns(_everything(table), scope))
        else:
            result = self._operator(table, scope, self._columns(_everything(table), scope))
        if table.sample:
            return self._add("SAMPLE", [result], result.columns, scope, phrases.sample_size(table.sample))
        return result

    def _operator(self, table: Node, scope: _Scope, columns: Columns) -> _Result:
        remark = _as(table.alias)
        match table:
            case Join():
                (parts, more), inputs, beside = _first(phrases.joined(table)), [], scope
                for each in parts:
                    inputs.append(self._table(each, beside))
                    beside = replace(beside, around=(*beside.around, each))
                inputs += [self._left_out(f"… {counted(more, 'more table')}")] if more else []
                using = [*map(syntax.column, table.using)]
                words = "ON {}" if table.condition else f"USING ({_holes(using)})" if using else ""
                shown = using or [*filter(None, [table.condition])]
                return self._add(phrases.join_name(table), inputs, columns, beside, words, shown, remark)
            case nodes.DerivedTable():
                return self._add("RENAME", [self.query(table.query, scope)], columns, remark=remark)
            case nodes.TableFunction():
                return self._add("FUNCTION", [], columns, scope, "{}", [table.call], remark, is_typed=True)
            case nodes.ValuesList():
                return self._add("VALUES", [], columns, remark=counted(len(table.rows), "row"), is_typed=True)
            case nodes.Pivot():
                on = [each for pivot in table.columns for each in pivot.expressions]
                parts_ = (("ON", on), ("USING", table.aggregates))
                words = " ".join(f"{word} {_holes(each)}" for word, each in parts_ if each)
                name, inputs = "UNPIVOT" if table.unpivot_names else "PIVOT", [self._table(table.source, scope)]
                return self._add(name, inputs, columns, scope, words, [*on, *table.aggregates], remark)
        inputs = [self.query(table.query, scope)] if isinstance(table, nodes.Show) and table.query else []
        return self._add("SUMMARIZE" if isinstance(table, nodes.Show) else "TABLE", inputs, columns, remark=remark)

    def _scan(self, table: BaseTable, scope: _Scope) -> _Result:
        name, alias = table.name, table.alias
        if (whole := self._written.tables.get(name)) is None:
            cte = scope.ctes.get(fold(name), _Result(""))
            result = cte if cte.box else self._add("READ", [], cte.columns, remark=name)
            if table.column_aliases:
                return self._add("RENAME", [result], self._columns(_everything(table), scope), remark=_as(alias))
            return result
        renamed = self._columns(_everything(table), scope) if table.column_aliases else whole.columns
        place = HERE if whole.name.source == FRAGMENTED else whole.name.source
        where = Span(clipped(place, 30) or ("fragments" if whole.name.source else "here"), "strong", place)
        title = clipped(whole.name.name, _CELLS) + (f" {_as(alias)}" if fold(alias) != fold(whole.name.name) else "")
        rows = (
            [] if whole.rows is None else [Line([Span("estimated ", "faint"), Span(counted(round(whole.rows), "row"))])]
        )
        sections = [[line(title)], column_lines(renamed), rows]
        self.boxes.append(Box(str(len(self.boxes)), Line([Span("SCAN", "strong")], [where]), sections, [place]))
        return _Result(self.boxes[-1].name, renamed)

    def _add(
        self,
        name: str,
        inputs: Sequence[_Result | None],
        columns: Columns,
        scope: _Scope | None = None,
        words: str = "",
        expressions: Sequence[Node] = (),
        remark: str = "",
        *,
        is_typed: bool = False,
    ) -> _Result:
        """Draws an operator. `words` has a `{}` for each expression. Subqueries in those become further inputs."""
        texts, subqueries = self._printed(words, expressions)
        tails: list[tuple[_Result, list[Line]]] = [(each, []) for each in inputs if each]
        shown, more = _first(subqueries)
        for label, subquery in shown:
            assert scope is not None
            tails.append((self.query(subquery, scope), [line(label)]))
        tails += [(self._left_out(f"… {counted(more, 'more subquery', 'more subqueries')}"), [])] if more else []
        detail = [each for text in texts[:_MOST_ITEMS] for each in query_lines(text)]
        detail += [left_out(len(texts) - _MOST_ITEMS, "expression")] if len(texts) > _MOST_ITEMS else []
        listing = column_lines(columns) if is_typed else name_lines([name for name, _ in columns], _CELLS, 4)
        heading, box = line(name, "strong", clipped(remark, _CELLS)), str(len(self.boxes))
        self.boxes.append(Box(box, heading, [detail, listing], [HERE]))
        self.arrows += [Arrow(tail.box, box, label=label) for tail, label in tails]
        return _Result(box, columns)

    def _left_out(self, words: str, columns: Columns = ()) -> _Result:
        self.boxes.append(Box(str(len(self.boxes)), line(words, "faint"), is_faint=True))
        self.is_shortened = True
        return _Result(self.boxes[-1].name, columns)

    def _printed(self, words: str, expressions: Sequence[Node]) -> tuple[list[str], list[tuple[str, Node]]]:
        """The lines of `words`, and the subqueries by the names that they have there."""
        found: list[tuple[str, Node]] = []

        def named(node: Node) -> Node | None:
            if not isinstance(node, QueryNode):
                return None
            self._subqueries += 1
            found.append((f"subquery {self._subqueries}", node))
            return SelectNode([syntax.column(f"plait {found[-1][0]}")])

        texts = map(_bare, expressions, phrases.printed(syntax.rebuild(list(expressions), named)))
        lines = (each.format(*islice(texts, each.count("{}"))) for each in words.splitlines())
        return [_HOLE.sub(r"\1", each) for each in lines], found

    def _columns(self, query: Node, scope: _Scope) -> Columns:
        def known(name: str) -> Columns:
            table = self._written.tables.get(name) or scope.ctes.get(fold(name))
            return table.columns if table else ()

        if self._written.columns is None and any(_is_open(node, known) for node in syntax.walk(query)):
            return ()
        bind = functools.partial(self._binder.bind_part, tables=known, parameters=self._written.parameters)
        return bind(query) or bind(_lateral(query, scope.around)) or ()


def _first(items: Sequence[_Item]) -> tuple[Sequence[_Item], int]:
    """The items to draw, and the number of those that are left out."""
    return (items, 0) if len(items) <= _MOST_INPUTS else (items[:_KEPT_INPUTS], len(items) - _KEPT_INPUTS)


def _is_open(node: Node, known: Callable[[str], Columns]) -> bool:
    """Whether a node's columns may depend on the data, as those of a PIVOT do."""
    return isinstance(node, nodes.Pivot) or (isinstance(node, BaseTable) and not known(node.name))


def _everything(table: Node) -> Node:
    return SelectNode([Star()], table)


def _lateral(query: Node, around: Sequence[Node]) -> Node:
    """Wraps a correlated subquery in lateral joins with the tables around it, so that it can be bound."""
    for table in reversed(around):
        if not isinstance(table, nodes.NoTable):
            query = SelectNode(
                [Star(_INNER)], Join("INNER", table, nodes.DerivedTable(query, alias=_INNER), manner="CROSS")
            )
    return query


def _bare(expression: Node, text: str) -> str:
    """Removes the parentheses that DuckDB prints around an operator. An OR keeps them, as it may follow an AND."""
    match expression:
        case (
            nodes.Comparison()
            | nodes.Between()
            | nodes.Operator()
            | FunctionCall(is_operator=True)
            | nodes.Conjunction("AND")
        ):
            return text[1:-1] if text[0] + text[-1] == "()" else text
    return text


def _as(alias: str) -> str:
    return alias and f"AS {clipped(alias, _CELLS)}"


def _holes(expressions: Sequence[Node]) -> str:
    return ", ".join(["{}"] * len(expressions))


def _select_list(items: Sequence[Node]) -> tuple[str, list[Node]]:
    """The lines and expressions for a select list. Bare columns, and labels that repeat an expression, are omitted."""
    lines, expressions = [], []
    for item, text in zip(items, phrases.printed(items), strict=True):
        if item.alias not in ("", text):
            lines.append("{} AS {}")
            expressions += [item, syntax.column(item.alias)]
        elif not isinstance(item, ColumnRef):
            lines.append("{}")
            expressions.append(item)
    return "\n".join(lines), expressions


def _grouping(query: SelectNode) -> tuple[str, list[Node]]:
    sets = phrases.grouping_sets(query)
    if query.groups_by_all:
        return "GROUP BY ALL", []
    if len(sets) > 1:
        words = ", ".join(f"({_holes(each)})" for each in sets)
        return f"GROUP BY GROUPING SETS ({words})", [key for each in sets for key in each]
    return f"GROUP BY {_holes(sets[0]) or '()'}" if sets else "", query.group_by


def _modifiers(query: QueryNode) -> Iterator[tuple[str, str, list[Node]]]:
    """The name, the words and the expressions of each operator that follows the select list."""
    if distinct := query.distinct:
        targets = distinct.on
        yield "DISTINCT", f"ON ({_holes(targets)})" if targets else "", targets
    if order := query.order_by:
        keys = [] if query.orders_by_all else [each.expression for each in order]
        words = (f"{'{}' if keys else 'ALL'} {phrases.direction(each)}".strip() for each in order)
        yield "SORT", f"ORDER BY {', '.join(words)}", keys
    if limit := query.limit:
        given = [
            ("{}%" if limit.is_percent else "{}", limit.count),
            ("OFFSET {}", limit.offset),
        ]
        yield "LIMIT", " ".join(words for words, each in given if each), [each for _, each in given if each]
