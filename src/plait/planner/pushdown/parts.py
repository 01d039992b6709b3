"""Divides a block into parts, each of which one source computes in one statement."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from plait.algebra.queries import Expr, Literal, Select, subqueries
from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze.aggregation import only_aggregates
from plait.planner.analyze.analysis import Analysis
from plait.planner.analyze.express import express_group, joined, relation_of
from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Block, Input, JoinGroup, Query, Use, nested, uses
from plait.planner.sources import Sources
from plait.sources.dialect import Offer, Pushdown
from plait.sql import syntax
from plait.sql.nodes import Leaf, Node
from plait.sql.syntax import AnyTrees


@dataclass(frozen=True)
class Choice:
    """Work that may be pushed down or not. Its kind is a word such as `join`, `aggregate`, `rank` or `limit`."""

    kind: str
    subject: object


Choose = Callable[[Choice], bool]


@dataclass(frozen=True)
class Fetched(Leaf):
    """A leaf of a syntax tree that stands for a value that the source computed, such as a partial aggregate."""

    input: Input
    """An input of the part that computes it."""
    name: str


@dataclass(eq=False)
class Part:
    """The piece of a block that one source computes in one statement."""

    block: Block
    group: JoinGroup
    source: str
    members: list[Input | JoinGroup]
    query: Select
    enforced: list[Predicate] = field(default_factory=list)
    """The predicates that the source evaluates exactly, so that they need no recheck."""
    columns: dict[Use, str] = field(default_factory=dict)
    """The output name of each column of its inputs that it returns."""
    replaced: dict[int, Node] = field(default_factory=dict)
    """The replacements for the expressions that it computes, such as aggregates, by the id of their nodes."""
    is_aggregating: bool = False
    """Whether it computes the block's aggregates or DISTINCT early."""

    def inputs(self) -> list[Input]:
        return [each for it in self.members for each in ([it] if isinstance(it, Input) else it.inputs())]


def substituted(tree: AnyTrees, replaced: Mapping[int, Node]) -> AnyTrees:
    """A copy of a tree with the replacements of parts. One part's replacement may hold nodes that another replaces."""
    return syntax.rebuild(
        tree, lambda node: substituted(replaced[id(node)], replaced) if id(node) in replaced else None
    )


class Divider:
    """Caches the answers of the dialects, because the search for the cheapest plan repeats its questions."""

    def __init__(self, analysis: Analysis, sources: Sources) -> None:
        self.analysis, self._sources = analysis, sources
        self._pushed: dict[tuple[Predicate, str], Pushdown] = {}
        self._runs: dict[tuple[str, tuple[Input | JoinGroup, ...]], bool] = {}

    def offer(self, source: str) -> Offer:
        return self._sources.offer(source)

    def push(self, predicate: Predicate, source: str) -> Pushdown:
        if (predicate, source) not in self._pushed:
            expr, dialect = self.candidate(predicate, source), self.offer(source).dialect
            self._pushed[predicate, source] = Pushdown(None, recheck=True) if expr is None else dialect.push(expr)
        return self._pushed[predicate, source]

    def candidate(self, predicate: Predicate, source: str) -> Expr | None:
        """The predicate in the algebra, unless it has a subquery that may not run at this source."""
        for subquery in subqueries(predicate.expr) if predicate.expr and predicate.subqueries else ():
            if "join" in self.offer(source).forbid or not self._may_hold(source, subquery.query):
                return None
        return predicate.expr

    def _may_hold(self, source: str, query: Select) -> bool:
        offer, scans = self.offer(source), query.scans()
        return (
            all(scan.table.name.source == source for scan in scans)
            and len(scans) <= (1 if "join" in offer.forbid else offer.dialect.max_tables)
            and ("aggregate" not in offer.forbid or all(level.group is None for level in query.levels()))
        )

    def _can_run(self, source: str, members: list[Input | JoinGroup], query: Select) -> bool:
        key = source, tuple(members)
        if key not in self._runs:
            self._runs[key] = self._may_hold(source, query) and (
                self._is_colocated(members, query)
                if source == FRAGMENTED
                else self.offer(source).dialect.can_run(query)
            )
        return self._runs[key]

    def _is_colocated(self, members: list[Input | JoinGroup], query: Select) -> bool:
        """Whether fragmented tables can be joined fragment by fragment. All predicates on them decide that together."""
        inputs = {member for member in members if isinstance(member, Input)}
        predicates = self.analysis.predicates[self.analysis.group_of[next(iter(inputs))]]
        where = (*query.where, *(part for each in predicates if each.inputs <= inputs for part in each.parts))
        return self.offer(FRAGMENTED).dialect.can_run(replace(query, where=where))

    def divide(self, block: Block, group: JoinGroup, choose: Choose) -> Iterator[Part]:
        """The parts of one join group of a block and of the groups within it. They have no outputs yet."""
        predicates = [] if group.kind == "OPAQUE" else self.analysis.predicates[group]
        part_of: dict[Input, Part] = {}
        for input_ in group.own_inputs():
            if (relation := relation_of(input_, self.analysis.express)) is not None:
                query = Select((), (relation,))
                source = query.scans()[0].table.name.source
                if input_.table is not None or self._can_run(source, [input_], query):
                    part_of[input_] = Part(block, group, source, [input_], query)
        may_join = not block.fixed and group.kind != "OPAQUE"
        for predicate in predicates if may_join else ():
            self._join(predicate, part_of, choose)
        for subgroup in group.subgroups():
            if not (may_join and self._join_side(subgroup, part_of, choose)):
                yield from self.divide(block, subgroup, choose)
        # A subquery in FROM that is not joined at the source is divided later, as a block of its own.
        parts = [
            part for part in dict.fromkeys(part_of.values()) if len(part.members) > 1 or _stands_alone(part, choose)
        ]
        for part in parts:
            self._filter(part, predicates, choose)
        yield from parts

    def _join(self, predicate: Predicate, part_of: dict[Input, Part], choose: Choose) -> None:
        if predicate.subqueries or len(predicate.inputs) < 2 or not predicate.inputs <= part_of.keys():
            return
        parts = list(dict.fromkeys(part for input_, part in part_of.items() if input_ in predicate.inputs))
        first, *others = parts
        if not others or any(each.source != first.source for each in others):
            return
        query = Select((), tuple(relation for part in parts for relation in part.query.relations))
        if self.push(predicate, first.source).recheck or not self._may_hold(first.source, query):
            return
        members = [member for part in parts for member in part.members]
        if first.source == FRAGMENTED and not self._can_run(FRAGMENTED, members, query):
            return
        if choose(Choice("join", predicate.inputs)):
            first.members, first.query = members, query
            part_of.update(dict.fromkeys(first.inputs(), first))

    def _join_side(self, side: JoinGroup, part_of: dict[Input, Part], choose: Choose) -> bool:
        """Push the right side of a LEFT, SEMI or ANTI join into the part on its left, wholly or not at all."""
        predicates = [predicate for group in side.groups() for predicate in self.analysis.predicates[group]]
        partners = {each for predicate in predicates for each in predicate.inputs} - set(side.inputs())
        if not partners <= part_of.keys() or len(parts := {part_of[each] for each in partners}) != 1:
            return False
        part = parts.pop()
        if (query := express_group(side, self.analysis.predicates, self.analysis.express)) is None:
            return False
        query = joined(part.query, side.kind, query)
        if not self._can_run(part.source, [*part.members, side], query) or not choose(Choice("join", side)):
            return False
        part.members.append(side)
        part.query = query
        part_of.update(dict.fromkeys(side.inputs(), part))
        return True

    def _filter(self, part: Part, predicates: list[Predicate], choose: Choose) -> None:
        inputs, where = set(part.inputs()), dict.fromkeys(part.query.where)
        for predicate in predicates:
            if not predicate.inputs <= inputs or (predicate.subqueries and (part.block.fixed or not predicate.inputs)):
                continue
            if predicate.expr == Literal("true", "BOOLEAN"):
                part.enforced.append(predicate)
                continue
            pushed = self.push(predicate, part.source)
            if pushed.sent is None or (predicate.subqueries and not self._takes(part, predicate, pushed, choose)):
                continue
            where[pushed.sent] = None
            if not pushed.recheck and not part.block.fixed:
                part.enforced.append(predicate)
        part.query = replace(part.query, where=tuple(where))

    def _takes(self, part: Part, predicate: Predicate, pushed: Pushdown, choose: Choose) -> bool:
        """Whether a predicate with subqueries is pushed into a part."""
        if pushed.recheck or pushed.sent is None:
            return False
        query = replace(part.query, where=(*part.query.where, pushed.sent))
        is_possible = part.source != FRAGMENTED or self._is_colocated(part.members, query)
        return is_possible and choose(Choice("subquery", predicate))


def _stands_alone(part: Part, choose: Choose) -> bool:
    """Whether a single input is fetched as a part.

    A grouped subquery may be, if it is all that an aggregate reads, or if a top-N sorts by its columns first.
    """
    (input_,), block = part.inputs(), part.block
    if input_.table is not None:
        return True
    is_grouped = isinstance(input_.query, Block) and only_aggregates(input_.query)
    if block.fixed or part.group is not block.group or not is_grouped:
        return False
    order = block.node.order_by[:1] if block.node.limit else []
    is_first = {use.input for key in order for use in uses(block.meaning(key.expression))} == {input_}
    is_aggregated = block.group.members == [input_] and only_aggregates(block)
    return (is_first or is_aggregated) and choose(Choice("subquery", input_))


def local_predicates(block: Block, parts: list[Part], analysis: Analysis) -> list[Predicate]:
    """The predicates of a block that Plait must still check."""
    pushed = {
        group for part in parts for each in part.members if isinstance(each, JoinGroup) for group in each.groups()
    }
    enforced = {predicate for part in parts for predicate in part.enforced if not block.fixed}
    predicates = (each for group in block.group.groups() if group not in pushed for each in analysis.predicates[group])
    return [each for each in predicates if each.condition is not None and each not in enforced]


def local_queries(block: Block, parts: list[Part], local: list[Predicate]) -> list[Query]:
    """The subqueries and CTEs directly in a block that were not pushed into one of its parts."""
    taken = {each for part in parts for each in part.inputs()}
    nodes = [each.node for each in block.group.inputs() if each not in taken]
    return [
        *nested([block.node.ctes, nodes, block.results()]),
        *(q for predicate in local for q in predicate.subqueries),
    ]
