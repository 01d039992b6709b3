"""From a conceptual query to the equivalent SQL."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from plait.algebra.tables import Path
from plait.embedded import quote_name
from plait.frontends.concepts import grammar as conceptual
from plait.frontends.concepts import grouping, paths
from plait.frontends.concepts.columns import Attribute
from plait.frontends.concepts.cuts import find_cuts
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.grouping import First, Partition
from plait.frontends.concepts.holdings import HIDDEN
from plait.frontends.concepts.join_tree import JoinTree, choose_joins
from plait.frontends.concepts.joining import Demand, Joined, Slot, column_sql, joined, slot_name
from plait.frontends.concepts.leaves import AttributeRef, uses_in, with_columns
from plait.frontends.concepts.mentions import ConceptualSelect, Mention, SubqueryRef, read_question
from plait.frontends.concepts.query_warnings import query_warnings, repeating_windows, seeming_correlations
from plait.frontends.concepts.rows import indented
from plait.frontends.concepts.schema import Schema
from plait.sql import syntax
from plait.sql.nodes import Node
from plait.sql.syntax import AnyTrees

_STAND_IN = "\x1f plait from "
_ROWS = "rows"


@dataclass
class Translation:
    sql: str = ""
    joins: list[str] = field(default_factory=list)
    routes: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def translate(query: Node, schema: Schema, graph_of: Callable[[Collection[Path]], Graph]) -> Translation:
    """Translates a query, and changes its tree in place. `graph_of` gives a graph for the paths of one SELECT."""
    translation, clauses = Translation(), list[str]()

    def visit(node: Node, around: Sequence[Mention]) -> None:
        conceptual.order_by_positions(node)
        for select in conceptual.conceptual_selects(node):
            question = read_question(select, schema)
            for subquery in question.subqueries:
                visit(subquery, [*around, *question.mentions()])
            translation.warnings += [*question.warnings, *seeming_correlations(question, around)]
            if mentions := question.mentions():
                clauses.append(_from_clause(question, graph_of([each.words for each in mentions]), translation))
                question.node.from_table = syntax.table(f"{_STAND_IN}{len(clauses) - 1}")
            done = _with_subqueries(question.node, question)
            items = [*map(syntax.aliased, done.select_list, question.labels)]
            syntax.overwrite(select, replace(done, select_list=items, ctes=select.ctes))

    def filled(sql: str) -> str:
        """Puts the FROM clauses in the place of their stand-ins, also of those inside another FROM clause."""
        return re.sub(f' FROM "{_STAND_IN}(\\d+)" ?', lambda it: f"\nFROM {filled(clauses[int(it[1])])}\n", sql)

    visit(query, [])
    translation.sql = filled(syntax.show(query)).strip()
    translation.warnings = list(dict.fromkeys(translation.warnings))
    return translation


def _from_clause(question: ConceptualSelect, graph: Graph, translation: Translation) -> str:
    """The FROM clause for a SELECT. Also rewrites the SELECT, in place, to read that clause's columns."""
    select = question.node
    trees = _choose_roles(question, graph)
    translation.joins += [line for tree in trees for line in _described(graph, tree)]
    translation.warnings += query_warnings(graph, trees, select)
    partitions = grouping.group(select, [root for tree in trees for root in tree.roots], graph)
    translation.warnings += repeating_windows(select, trees)
    slots = list(dict.fromkeys((each.role, each.attribute) for each in uses_in(select)))
    counted = list(dict.fromkeys(role for roles, _ in partitions for role in roles))
    joins = joined(graph, trees, Demand(slots, counted, find_cuts(graph, trees, select.where)))
    sql, columns = joins.sql, joins.slots
    if partitions:
        names = {slot: slot_name(graph, slot) for slot in slots}
        sql = _marking_firsts(question, joins, partitions, names)
        columns = {slot: (_ROWS, name) for slot, name in names.items()}
    read = with_columns(select, lambda use: columns[use.role, use.attribute])
    syntax.overwrite(select, syntax.replace_all(read, First, lambda it: syntax.column(_ROWS, _first(it.number))))
    return sql


def _choose_roles(question: ConceptualSelect, graph: Graph) -> list[JoinTree]:
    """Chooses the join trees, and replaces each `Mention` by a `AttributeRef`."""
    routes = {
        each: paths.route(graph, each.words, to_object=each.is_counted and each.aspect == "value")
        for each in question.mentions()
    }
    for concept in (each for route in routes.values() for each in (route.start, *(step.end for step in route.steps))):
        graph.require(concept)
    trees, ends = choose_joins(graph, {route: ".".join(each.words) for each, route in routes.items()})
    for role in (role for tree in trees for role in tree.roles):
        graph.require(role.concept)
    uses = {
        each: AttributeRef(ends[route], Attribute(ends[route].concept, route.attribute, each.aspect), route.members)
        for each, route in routes.items()
    }
    syntax.overwrite(question.node, syntax.replace_all(question.node, Mention, uses.__getitem__))
    return trees


def _marking_firsts(
    question: ConceptualSelect, joins: Joined, partitions: list[Partition], names: dict[Slot, str]
) -> str:
    """A subquery over the joins that takes over WHERE, and adds a column for each `First`."""

    def shown(trees: Sequence[Node]) -> list[str]:
        trees = with_columns(list(trees), lambda use: joins.slots[use.role, use.attribute])
        return syntax.show_expressions(_with_subqueries(trees, question))

    items = [f"{column_sql(joins.slots[slot])} AS {quote_name(name)}" for slot, name in names.items()]
    for number, (roles, values) in enumerate(partitions):
        keys = [*(column_sql(column) for role in roles for column in joins.identities[role]), *shown(values)]
        items.append(f"row_number() OVER (PARTITION BY {', '.join(keys)}) = 1 AS {quote_name(_first(number))}")
    condition, question.node.where = question.node.where, None
    where = "" if condition is None else f"\nWHERE {shown([condition])[0]}"
    query = f"SELECT {', '.join(items)}\nFROM {joins.sql}{where}"
    return f"{indented(query)} AS {quote_name(_ROWS)}"


def _first(number: int) -> str:
    return f"{HIDDEN}first {number}"


def _with_subqueries(tree: AnyTrees, question: ConceptualSelect) -> AnyTrees:
    return syntax.replace_all(tree, SubqueryRef, lambda it: question.subqueries[it.number])


def _described(graph: Graph, tree: JoinTree) -> Iterator[str]:
    required = tree.required()
    for join in tree.joins:
        absent = "" if join.one in required else ", or NULL"
        reference = f"{graph.names[join.edge.concept]}.{graph.roles[join.edge]}"
        yield f"{join.many.name} -> {join.one.name} by {reference}{absent}"
