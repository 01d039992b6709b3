"""From a conceptual query to the equivalent SQL."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from plait.algebra.graphs import components
from plait.algebra.tables import Path
from plait.embedded import quote_name
from plait.frontends.concepts import grammar as conceptual
from plait.frontends.concepts import grouping, questions, repeats
from plait.frontends.concepts.combining import MEASURES, combined
from plait.frontends.concepts.cuts import find_cuts
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.holdings import HIDDEN
from plait.frontends.concepts.join_tree import Joins, JoinTree
from plait.frontends.concepts.joining import (
    Bridge,
    Demand,
    Joined,
    Slot,
    column_sql,
    is_one_world,
    joined,
    slot_name,
)
from plait.frontends.concepts.leaves import roles_in, uses_in, with_columns
from plait.frontends.concepts.measures import Measure, Measures
from plait.frontends.concepts.mentions import ConceptualSelect, Mention, SubqueryRef, read_question
from plait.frontends.concepts.query_warnings import query_warnings, repeating_windows, seeming_correlations
from plait.frontends.concepts.repeats import First, Partition
from plait.frontends.concepts.rows import UNION, from_where, indented
from plait.frontends.concepts.schema import Schema
from plait.frontends.concepts.steps import words
from plait.sql import functions, syntax
from plait.sql.nodes import Node, SelectNode
from plait.sql.syntax import AnyTrees

_STAND_IN = "\x1f plait from "
_ROWS = "rows"


@dataclass
class Translation:
    sql: str = ""
    joins: list[str] = field(default_factory=list)
    routes: dict[str, list[str]] = field(default_factory=dict)
    """For each concept that was reached from another, the paths that were taken."""
    warnings: list[str] = field(default_factory=list)


def translate(
    query: Node, schema: Schema, graph_of: Callable[[Collection[Path]], Graph], nested: Sequence[SelectNode] = ()
) -> Translation:
    """Translates a query, and changes its tree in place. `graph_of` gives a graph for the paths of one SELECT.

    `nested` are the SELECTs that are conceptual although they can see the columns of a SQL query around them.
    """
    translation, clauses, pending = Translation(), list[str](), list(nested)

    def visit(node: Node, around: Sequence[Mention], outer: Collection[str]) -> None:
        conceptual.order_by_positions(node)
        for select in conceptual.conceptual_selects(node):
            convert(select, around, outer)
        for select, tables in conceptual.nested_selects(node) if pending else ():
            if any(select is each for each in pending):
                pending[:] = [each for each in pending if each is not select]
                convert(select, around, {*outer, *tables})

    def convert(select: SelectNode, around: Sequence[Mention], outer: Collection[str]) -> None:
        question = read_question(select, schema, outer)
        for subquery in question.subqueries:
            visit(subquery, [*around, *question.mentions()], outer)
        translation.warnings += [*question.warnings, *seeming_correlations(question, around)]
        done = question.node
        if mentions := question.mentions():
            done, clause = _Writer(question, graph_of([each.words for each in mentions]), translation).written()
            done.from_table = syntax.table(f"{_STAND_IN}{len(clauses)}")
            clauses.append(clause)
        done = _with_subqueries(done, question)
        items = [*map(syntax.aliased, done.select_list, question.labels)]
        syntax.overwrite(select, replace(done, select_list=items, ctes=select.ctes))

    def filled(sql: str) -> str:
        """Puts the FROM clauses in the place of their stand-ins, also of those inside another FROM clause."""
        return re.sub(f' FROM "{_STAND_IN}(\\d+)" ?', lambda it: f"\nFROM {filled(clauses[int(it[1])])}\n", sql)

    visit(query, [], ())
    translation.sql = filled(syntax.show(query)).strip()
    translation.joins = list(dict.fromkeys(translation.joins))
    translation.warnings = list(dict.fromkeys(translation.warnings))
    return translation


class _Writer:
    """Writes the FROM clause of one SELECT, and makes the SELECT read that clause's columns."""

    def __init__(self, question: ConceptualSelect, graph: Graph, translation: Translation) -> None:
        self._question, self._graph, self._translation = question, graph, translation

    def written(self) -> tuple[SelectNode, str]:
        chooser = Measures(select := self._question.node, self._graph)
        measures = chooser.chosen()
        self._translation.warnings += chooser.warnings
        for measure in measures:
            self._translation.warnings += repeating_windows(select, measure) if not select.grouping_sets else ()
        if len(measures) == 1:
            return self._over(select, measures[0])
        whole, branches, names = combined(select, measures)
        texts = [self._text(*self._over(*each), names) for each in zip(branches, measures, strict=True)]
        return whole, f"{indented(UNION.join(texts))} AS {MEASURES}"

    def _text(self, select: SelectNode, clause: str, names: Sequence[str]) -> str:
        select = _with_subqueries(select, self._question)
        items, table = [*map(syntax.aliased, select.select_list, names)], syntax.table(_STAND_IN)
        before, after = syntax.show(replace(select, select_list=items, from_table=table)).split(f' FROM "{_STAND_IN}"')
        sql = f"{before}\nFROM {clause}\n{after.strip()}".strip()
        return indented(sql) if select.modifiers else sql

    def _over(self, select: SelectNode, measure: Measure) -> tuple[SelectNode, str]:
        graph, trees, roots = self._graph, measure.joins.trees, measure.joins.roots
        select = repeats.counting_keys(measure.resolved(select), graph, roots)
        self._check_connected(trees, select)
        self._report(measure.joins, select)
        slots = list(dict.fromkeys((each.role, each.attribute) for each in uses_in(select)))
        demand, partitions = Demand(slots, [], find_cuts(graph, trees, select.where)), list[Partition]()
        repeated = {
            it for each in functions.aggregates_in(select.results()) for it in repeats.repeated_roles(each, roots)
        }
        found = repeats.bridged(select, trees[0], repeated) if repeated and len(trees) == 1 else None
        if found and is_one_world(graph, trees[0]):
            select, bridges = found
            demand = replace(demand, bridges=[self._with_subqueries_in(each) for each in bridges])
        elif repeated:
            select, partitions = repeats.mark_firsts(select, roots)
            demand = replace(demand, counted=list(dict.fromkeys(role for roles, _ in partitions for role in roles)))
        joins = joined(graph, trees, demand)
        conditions = [*syntax.conjuncts(select.where), *map(syntax.parse_expression, joins.conditions)]
        select = replace(grouping.with_positions(select), where=syntax.conjunction(conditions))
        if not partitions:
            return with_columns(select, lambda use: joins.slots[use.role, use.attribute]), joins.sql
        names = {slot: slot_name(graph, slot) for slot in slots}
        read = with_columns(replace(select, where=None), lambda use: (_ROWS, names[use.role, use.attribute]))
        read = syntax.replace_all(read, First, lambda it: syntax.column(_ROWS, _first(it.number)))
        return read, self._marking_firsts(joins, conditions, partitions, names)

    def _with_subqueries_in(self, bridge: Bridge) -> Bridge:
        values = _with_subqueries(dict(bridge.values), self._question)
        return Bridge(bridge.join, values, _with_subqueries(list(bridge.conditions), self._question))

    def _marking_firsts(
        self, joins: Joined, conditions: Sequence[Node], partitions: Sequence[Partition], names: dict[Slot, str]
    ) -> str:
        """A subquery over the joins that takes over WHERE, and adds a column for each `First`."""

        def shown(trees: Sequence[Node]) -> list[str]:
            trees = with_columns(list(trees), lambda use: joins.slots[use.role, use.attribute])
            return syntax.show_expressions(_with_subqueries(trees, self._question))

        items = [f"{column_sql(joins.slots[slot])} AS {quote_name(name)}" for slot, name in names.items()]
        for number, (roles, values) in enumerate(partitions):
            keys = [*(column_sql(column) for role in roles for column in joins.identities[role]), *shown(values)]
            items.append(f"row_number() OVER (PARTITION BY {', '.join(keys)}) = 1 AS {quote_name(_first(number))}")
        query = f"SELECT {', '.join(items)}\n{from_where(joins.sql, shown(conditions))}"
        return f"{indented(query)} AS {quote_name(_ROWS)}"

    def _check_connected(self, trees: Sequence[JoinTree], select: SelectNode) -> None:
        tree_of = {role: tree for tree in trees for role in tree.roles}
        conditions = map(roles_in, syntax.conjuncts(select.where) if len(trees) > 1 else ())
        parts = components(trees, ((tree_of[roles[0]], tree_of[role]) for roles in conditions for role in roles))
        if len(parts) > 1:
            raise questions.unconnected(self._graph, [part[0].roles[0].concept for part in parts])

    def _report(self, joins: Joins, select: SelectNode) -> None:
        graph, translation, named = self._graph, self._translation, list(joins.named.values())
        translation.warnings += query_warnings(graph, joins.trees, select)
        for tree in joins.trees:
            translation.joins += _described(graph, tree)
            start = next(role for role in (tree.required[0], *tree.roles) if role in named)
            for role, walk in tree.walks(start).items():
                if walk and role in named:
                    path = ".".join((start.name, *words(graph, walk)))
                    translation.routes[role.name] = [*dict.fromkeys((*translation.routes.get(role.name, ()), path))]


def _first(number: int) -> str:
    return f"{HIDDEN}first {number}"


def _with_subqueries(tree: AnyTrees, question: ConceptualSelect) -> AnyTrees:
    return syntax.replace_all(tree, SubqueryRef, lambda it: question.subqueries[it.number])


def _described(graph: Graph, tree: JoinTree) -> Iterator[str]:
    for join in tree.joins:
        absent = "" if join.one in tree.required else ", or NULL"
        reference = f"{graph.names[join.edge.concept]}.{graph.roles[join.edge]}"
        yield f"{join.many.name} -> {join.one.name} by {reference}{absent}"
