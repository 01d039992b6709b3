"""The warnings about a conceptual query, such as those of types that clash."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from plait import errors
from plait.algebra import types
from plait.algebra.tables import fold
from plait.frontends.concepts.columns import Attribute, reference_of
from plait.frontends.concepts.graph import Edge, Graph
from plait.frontends.concepts.holdings import Holding, KeySpace, is_link
from plait.frontends.concepts.join_tree import JoinTree, RoleJoin
from plait.frontends.concepts.leaves import AttributeRef, roles_in, uses_in
from plait.frontends.concepts.measures import Measure
from plait.frontends.concepts.mentions import ConceptualSelect, Mention, is_counting_window, minds_repeats
from plait.frontends.concepts.steps import is_many_to_one
from plait.sql import functions, syntax
from plait.sql.nodes import Node, Operator, SelectNode


def query_warnings(graph: Graph, trees: Sequence[JoinTree], select: SelectNode) -> Iterator[str]:
    for join in (join for tree in trees for join in tree.joins):
        yield from _unjoined(graph, join)
        yield from clashing_references(graph, join.edge)
    for concept in dict.fromkeys(role.concept for tree in trees for role in tree.roles):
        yield from _clashing_keys(graph, concept)
    for attribute in dict.fromkeys(each.attribute for each in uses_in(select) if each.attribute.aspect == "value"):
        yield from clashing_types(graph, attribute)
        yield from _unknown_latest(graph, attribute)
    yield from _vain_tests(graph, trees, select.where)
    yield from _paired_aggregates(trees, select)
    for source, error in graph.unreachable.items() if any(tree.joins for tree in trees) or len(trees) > 1 else ():
        if len({term.concept for table in graph.schema.annotations[source].tables for term in table.terms}) > 1:
            yield f"{error} The joins were chosen without its foreign keys."


def _vain_tests(graph: Graph, trees: Sequence[JoinTree], condition: Node | None) -> Iterator[str]:
    """Warns of SQL's way to ask for artists without albums, since here each row has an album."""
    behind = {join.many for tree in trees for join in tree.joins if join.many in tree.required}
    behind |= {role for tree in trees for join, role in tree.outwards(tree.required[0]) if role is join.many}
    for test in syntax.conjuncts(condition):
        match test:
            case Operator("IS NULL", [AttributeRef(role, wanted)]) if role in behind:
                if all(wanted.attribute in it.key and not it.may_lack_key() for it in graph.holdings[role.concept]):
                    name = f"{role.name}.{wanted.name(graph).partition('.')[2]}"
                    yield f"{name} IS NULL does not find what has no {role.name}. Write HAVING count({name}) = 0."


def _paired_aggregates(trees: Sequence[JoinTree], select: SelectNode) -> Iterator[str]:
    """Warns if no object in an aggregate's argument determines the others, since it then takes each several times."""
    for aggregate in filter(minds_repeats, functions.aggregates_in(select.results())):
        roles = list(dict.fromkeys(roles_in(aggregate.arguments)))
        walks = (tree.walks(role) for tree in trees for role in roles if role in tree.roles)
        if roles[1:] and not any(all(it in each and is_many_to_one(each[it]) for it in roles) for each in walks):
            names = " and ".join(role.name for role in roles)
            yield f"{aggregate.name}() takes a value from each combination of {names}. Put a condition in FILTER."


def repeating_windows(select: SelectNode, measure: Measure) -> Iterator[str]:
    """Warns of windows that count an object twice. Unlike an aggregate, a window sees the repeats that a join makes."""
    for window in filter(is_counting_window, syntax.walk(select.results())):
        arguments = syntax.rebuild(window.arguments, lambda it: syntax.null() if functions.is_aggregate(it) else None)
        roles = roles_in(measure.resolved(arguments))
        if roles and (others := [each for each in measure.joins.roots if each not in roles]):
            yield f"{window.name}() OVER counts each {roles[0].name} once for each {others[0].name}."


def seeming_correlations(subquery: ConceptualSelect, around: Sequence[Mention]) -> Iterator[str]:
    outer = {fold(each.words[0]) for each in around}
    for condition in syntax.conjuncts(subquery.node.where):
        concepts = {fold(each.words[0]): each.words[0] for each in syntax.find(condition, Mention)}
        if len(concepts) > 1 and (shared := sorted(outer & concepts.keys())):
            yield f"In the subquery, {concepts[shared[0]]} is any {concepts[shared[0]]}, not that of the outer query."


def clashing_types(graph: Graph, wanted: Attribute) -> Iterator[str]:
    holders = graph.holders(wanted.concept, wanted.attribute)
    return _clash(wanted.name(graph), ((each, wanted.attribute) for each in holders))


def clashing_references(graph: Graph, edge: Edge) -> Iterator[str]:
    for holding in graph.holdings[edge.concept]:
        if (reference := reference_of(graph, holding, edge)) is None or reference.via is not None:
            continue
        for target in graph.by_space[reference.space].held_in(reference.space)[:1]:
            for ours, theirs in zip(reference.fields, sorted(target.key), strict=True):
                yield from _clash(graph.spelling(edge.concept, ours), [(holding, ours), (target, theirs)])


def _unknown_latest(graph: Graph, wanted: Attribute) -> Iterator[str]:
    rule, known = graph.rule(wanted.concept, wanted.attribute), graph.attributes[wanted.concept]
    is_merged = any(each.is_merged for each in graph.populations[wanted.concept])
    if is_merged and rule.latest is not None and fold(rule.latest) not in known:
        name = f"{graph.names[wanted.concept]}.{rule.latest}"
        hint = errors.suggestion(name, (graph.spelling(wanted.concept, each) for each in sorted(known)))
        yield f'[resolve] takes "{rule.name}" from the latest "{name}", which no source has.{hint}'


def _clashing_keys(graph: Graph, concept: str) -> Iterator[str]:
    by_space: dict[KeySpace, list[Holding]] = defaultdict(list)
    for holding in graph.holdings[concept]:
        by_space[holding.space] += [holding] if holding.key else []
    for holdings in (each for each in by_space.values() if len(each) > 1):
        for name in holdings[0].key:
            yield from _clash(graph.spelling(concept, name), ((each, name) for each in holdings))


def _clash(name: str, fields: Iterable[tuple[Holding, str]]) -> Iterator[str]:
    kinds: dict[str, str] = {}
    for holding, field in fields:
        type_ = holding.type_of(field)
        kinds.setdefault(_kind(type_), f"{type_} in {holding.site}")
    if len(kinds) > 1:
        found = " and ".join(kinds.values())
        yield f'{name} has types that clash: {found}. Convert one with a "value" in its annotation.'


def _kind(type_: str) -> str:
    family = types.family(type_)
    if family in (types.Family.EXACT, types.Family.DOUBLE) or type_ == "FLOAT":
        return "number"
    return "time" if type_ == types.DATE or type_.startswith("TIMESTAMP") else type_


def _unjoined(graph: Graph, join: RoleJoin) -> Iterator[str]:
    """Warns if a source relates the two concepts by another reference, since the join omits those pairs."""
    edge = join.edge
    others = [
        each for each in graph.edges if each != edge and {each.concept, each.target} == {edge.concept, edge.target}
    ]
    links = {each.concept for each in graph.edges if each.target == edge.concept and is_link(each.concept)}
    others += [each for each in graph.edges if each.concept in links and each.target == edge.target != edge.concept]
    if not others:
        return
    having = {
        each: {it.site.source for it in graph.holdings[each.concept] if reference_of(graph, it, each)}
        for each in (edge, *others)
    }
    if rivals := sorted({source for each in others for source in having[each]} - having[edge]):
        name = f"{graph.names[edge.concept]}.{graph.roles[edge]}"
        ends = f"{join.many.name} and {join.one.name}"
        yield f'Source "{rivals[0]}" relates {ends} otherwise than by {name}, which was followed.'
