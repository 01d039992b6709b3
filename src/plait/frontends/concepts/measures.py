"""Chooses the rows of each aggregate by itself, so that no aggregate changes the value of another.

A *measure* is some aggregates with the joins that give their rows: from the objects that the aggregates read, out to
what the query groups and filters by.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from plait import errors
from plait.frontends.concepts import grouping, paths, questions
from plait.frontends.concepts.columns import Attribute
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.join_tree import Attached, Joins, Role, attached_to, choose_joins, connected
from plait.frontends.concepts.leaves import AttributeRef
from plait.frontends.concepts.mentions import Mention, outside_aggregates
from plait.frontends.concepts.nulls import fails_if_empty, needed_role
from plait.frontends.concepts.paths import Route
from plait.frontends.concepts.repeats import repeated_roles
from plait.frontends.concepts.routing import leg
from plait.frontends.concepts.steiner import AmbiguousRoute
from plait.sql import functions, syntax
from plait.sql.nodes import FunctionCall, Node, SelectNode
from plait.sql.syntax import AnyTrees, Trees


@dataclass(frozen=True)
class Measure:
    joins: Joins
    uses: dict[Mention, AttributeRef]
    aggregates: list[FunctionCall]
    """None at all in the measure that only lists the groups."""

    def resolved(self, tree: AnyTrees) -> AnyTrees:
        return syntax.replace_all(tree, Mention, self.uses.__getitem__)

    @property
    def required(self) -> frozenset[str]:
        return frozenset(role.name for tree in self.joins.trees for role in tree.required)

    @property
    def shape(self) -> frozenset[Hashable]:
        """The roots and the joins, in a form that compares between measures."""
        joins = ((it.many.name, it.edge, it.one.name) for tree in self.joins.trees for it in tree.joins)
        return frozenset((*(root.name for root in self.joins.roots), *joins))

    def has_groups_of(self, other: "Measure") -> bool:
        """Whether each row of the other is, or is the beginning of, one of these rows."""
        ours, theirs = ({root.name for root in each.joins.roots} for each in (self, other))
        return ours == theirs and self.shape >= other.shape and self.required <= other.required


class Measures:
    """The joins of one SELECT."""

    def __init__(self, select: SelectNode, graph: Graph) -> None:
        self._select, self._graph = select, graph
        self._routes = {
            each: paths.route(graph, each.words, to_object=each.is_counted and each.aspect == "value")
            for each in syntax.find(select, Mention)
        }
        for route in self._routes.values():
            for concept in (route.start, *(step.end for step in route.steps)):
                graph.require(concept)
        self._plain = outside_aggregates(select)
        self.warnings: list[str] = []

    def chosen(self) -> list[Measure]:
        """Also makes the grouping of the SELECT explicit."""
        select = self._select
        if not functions.is_aggregated(select):
            return [self._joined(self._plain)]
        groups = self._groups()
        self._group(groups)
        aggregates = list({syntax.fingerprint(it): it for it in functions.aggregates_in(select.results())}.values())
        measures = self._merged([*self._measures(aggregates, groups)])
        if not aggregates:
            return [groups or self._joined(self._plain)]
        if groups is None or not select.group_by or any(map(fails_if_empty, syntax.conjuncts(select.having))):
            return measures
        return measures if any(each.has_groups_of(groups) for each in measures) else [*measures, groups]

    def _groups(self) -> Measure | None:
        """The query without its aggregates. None if only these say how to join it, as products and shops by sales."""
        try:
            return self._started(self._joined(self._plain), []) if self._plain else None
        except AmbiguousRoute:
            return None

    def _group(self, groups: Measure | None) -> None:
        """Two spellings of one attribute, such as `Order.Customer.Name` and `Customer.Name`, are one key."""
        meanings: Mapping[Mention, Hashable] = {} if groups is None else groups.uses
        first: dict[Hashable, Mention] = {}

        def usual(node: Node) -> Node | None:
            if isinstance(node, Mention):
                return first.setdefault(meanings.get(node) or (self._routes[node], node.aspect), node)
            return node if functions.is_aggregate(node) else None

        where = self._select.where
        syntax.overwrite(self._select, replace(syntax.rebuild(replace(self._select, where=None), usual), where=where))
        grouping.group(self._select)

    def _measures(self, aggregates: Sequence[FunctionCall], groups: Measure | None) -> Iterator[Measure]:
        try:
            attached = attached_to(self._graph, self._starts(self._select.group_by), self._starts(self._plain))
        except AmbiguousRoute:
            attached = {}
        found = [self._measure(each, attached) for each in aggregates if self._plain or syntax.find(each, Mention)]
        yield from found
        for count in (each for each in aggregates if not syntax.find(each, Mention)):
            others = {root.name: root for each in found for root in each.joins.roots}
            if not self._plain:
                if len({each.shape for each in found}) > 1:
                    raise errors.ProgrammingError(f"{_vague(count)} Write {self._counts(list(others.values()))}.")
                yield replace(found[0], aggregates=[count], uses={})
            elif groups and (finer := [it for it in others.values() if it.name not in groups.required]):
                counted = " and ".join(root.name for root in groups.joins.roots)
                self.warnings.append(f"{_vague(count)} It counts each {counted}. Did you mean {self._counts(finer)}?")

    def _measure(self, aggregate: FunctionCall, attached: Attached) -> Measure:
        if nested := functions.aggregates_in(syntax.children(aggregate)):
            raise errors.ProgrammingError(
                f"{aggregate.name}() cannot take {nested[0].name}() or a metric. Compute that in a subquery."
            )
        read = syntax.find([aggregate.arguments, aggregate.order_by], Mention)
        staying = self._staying(attached, self._starts(list(read))) if read else {}
        measure = self._joined([*read, *self._plain, *syntax.find(aggregate.filter, Mention)], staying)
        self._check_conditions(staying, self._starts(list(read)))
        roles = [it for each in read for it in (measure.joins.named[self._routes[each].start], measure.uses[each].role)]
        return replace(self._started(measure, roles), aggregates=[aggregate])

    def _staying(self, attached: Attached, measured: Sequence[str]) -> Attached:
        """For a concept that only WHERE names, a measured concept's own reference or line of `[paths]` wins."""
        router, grouped = paths.router_of(self._graph), self._starts(self._select.group_by)
        return {
            end: route
            for end, route in attached.items()
            if end in grouped or not any(router.refers(each, end) for each in measured)
        }

    def _check_conditions(self, staying: Attached, measured: Sequence[str]) -> None:
        """Asks whose country WHERE means, if the stores that the query lists have one, and the customers it counts."""
        graph, grouped = self._graph, self._starts(self._select.group_by)
        for end, (start, walk) in (each for each in staying.items() if each[0] not in grouped):
            named = [*dict.fromkeys((*measured, *self._starts(list(self._plain))))]
            terminals = next(each for each in connected(graph, named) if end in each)
            for layout in (it for it in paths.router_of(graph).layouts(terminals) if leg(it, start, end) != walk):
                written = next(each.words for each in self._plain if self._routes[each].start == end)
                rival = terminals[0] if terminals[0] != end else start
                raise questions.whose(graph, written, [(start, walk), (rival, leg(layout, rival, end))])

    def _joined(self, mentions: Sequence[Mention], attached: Attached | None = None) -> Measure:
        joins = choose_joins(self._graph, {self._routes[each]: str(each) for each in mentions}, attached)
        return Measure(joins, {each: _use(joins, self._routes[each], each) for each in mentions}, [])

    def _started(self, measure: Measure, measured: Sequence[Role]) -> Measure:
        present = [*map(needed_role, syntax.conjuncts(measure.resolved(self._select.where)))]
        for tree in measure.joins.trees:
            tree.start_from(measured, [role for role in tree.roles if role in present])
        return measure

    def _merged(self, measures: Sequence[Measure]) -> list[Measure]:
        """Aggregates over the same rows share a measure, and so a statement at the source."""
        found: dict[Hashable, Measure] = {}
        for measure in measures:
            repeated = repeated_roles(measure.resolved(measure.aggregates[0]), measure.joins.roots)
            same = found.setdefault((measure.shape, measure.required, frozenset(it.name for it in repeated)), measure)
            if same is not measure:
                roles = {role.name: role for tree in same.joins.trees for role in tree.roles}
                same.uses.update({each: replace(it, role=roles[it.role.name]) for each, it in measure.uses.items()})
                same.aggregates.extend(measure.aggregates)
        return list(found.values())

    def _starts(self, tree: Trees) -> list[str]:
        return list(dict.fromkeys(self._routes[each].start for each in syntax.find(tree, Mention)))

    def _counts(self, roles: Sequence[Role]) -> str:
        """Suggests a count of the objects of each role."""
        graph, counts = self._graph, []
        for concept in dict.fromkeys(role.concept for role in roles):
            # To count a reference, as in OrderDetail.Product.Id, is to count the objects that it leads to.
            names = (*graph.holdings[concept][0].key, *sorted(graph.attributes[concept]))
            own = [name for name in names if name in graph.attributes[concept] and "." not in name]
            counts += [f"count({graph.spelling(concept, name)})" for name in own[:1]]
        return errors.either(counts or ["count(Concept.Attribute)"])


def _use(joins: Joins, route: Route, mention: Mention) -> AttributeRef:
    role = joins.ends[route]
    return AttributeRef(role, Attribute(role.concept, route.attribute, mention.aspect), route.members)


def _vague(aggregate: FunctionCall) -> str:
    return f"{'count(*)' if aggregate.name == 'count_star' else f'{aggregate.name}()'} names no concept."
