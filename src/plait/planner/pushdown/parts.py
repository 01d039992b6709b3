"""Divides a block into parts, each of which one source computes in one statement."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from plait.algebra.queries import Expr, Literal, Select, Subquery, walk
from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze.analysis import Analysis
from plait.planner.analyze.express import express_group, joined, relation_of
from plait.planner.analyze.key_graph import ColumnId
from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Block, Group, Input, Query, Tree, nested
from plait.planner.sources import Sources
from plait.sources.dialect import Offer, Pushdown


@dataclass(frozen=True)
class Choice:
    """Work that a source could take on: `join`, `subquery`, `aggregate` or `multiply`."""

    kind: str
    subject: object


Choose = Callable[[Choice], bool]


@dataclass(frozen=True)
class Fetched:
    """In a tree, a column of a part that the source computed."""

    name: str


@dataclass(eq=False)
class Part:
    block: Block
    group: Group
    source: str
    members: list[Input | Group]
    query: Select
    enforced: list[Predicate] = field(default_factory=list)
    """The predicates that its rows are known to meet."""
    columns: dict[ColumnId, str] = field(default_factory=dict)
    """The names under which it gives the columns of its inputs."""
    replaced: dict[int, Tree] = field(default_factory=dict)
    """Where it aggregates, what stands for the block's aggregates and keys, by the identity of their nodes."""

    def inputs(self) -> list[Input]:
        return [
            each for member in self.members for each in ([member] if isinstance(member, Input) else member.inputs())
        ]


class Divider:
    """Remembers what the sources have answered, since the search for the cheapest plan asks again and again."""

    def __init__(self, analysis: Analysis, sources: Sources) -> None:
        self.analysis, self._sources = analysis, sources
        self._pushed: dict[tuple[Predicate, str], Pushdown] = {}
        self._runs: dict[tuple[str, tuple[Input | Group, ...]], bool] = {}

    def offer(self, source: str) -> Offer:
        return self._sources.offer(source)

    def divide(self, block: Block, choose: Choose) -> list[Part]:
        """The parts of one block, as yet without outputs."""
        return list(self._divide(block, block.group, choose))

    def push(self, predicate: Predicate, source: str) -> Pushdown:
        if (predicate, source) not in self._pushed:
            offer, expr = self.offer(source), predicate.expr
            if expr is None or not self.allows(source, expr):
                self._pushed[predicate, source] = Pushdown(None, recheck=True)
            else:
                self._pushed[predicate, source] = offer.dialect.push(expr)
        return self._pushed[predicate, source]

    def allows(self, source: str, expr: Expr) -> bool:
        """Whether the subqueries of an expression may run at this source."""
        queries = [node.query for node in walk(expr) if isinstance(node, Subquery)]
        return all("join" not in self.offer(source).forbid and self._may_hold(source, query) for query in queries)

    def _may_hold(self, source: str, query: Select) -> bool:
        offer, scans = self.offer(source), query.scans()
        return (
            all(scan.table.name.source == source for scan in scans)
            and len(scans) <= (1 if "join" in offer.forbid else offer.dialect.max_tables)
            and ("aggregate" not in offer.forbid or all(level.group is None for level in query.levels()))
        )

    def _can_run(self, source: str, members: list[Input | Group], query: Select) -> bool:
        key = source, tuple(members)
        if key not in self._runs:
            self._runs[key] = self._may_hold(source, query) and (
                self._distributes(members, query) if source == FRAGMENTED else self.offer(source).dialect.can_run(query)
            )
        return self._runs[key]

    def _distributes(self, members: list[Input | Group], query: Select) -> bool:
        """Whether fragmented tables are alike, which all the conditions on them together decide."""
        inputs = {member for member in members if isinstance(member, Input)}
        predicates = self.analysis.predicates[self.analysis.group_of[next(iter(inputs))]]
        where = (
            *query.where,
            *(part for predicate in predicates if predicate.inputs <= inputs for part in predicate.parts),
        )
        return self.offer(FRAGMENTED).dialect.can_run(replace(query, where=where))

    def _divide(self, block: Block, group: Group, choose: Choose) -> Iterator[Part]:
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
                yield from self._divide(block, subgroup, choose)
        # A subquery in FROM that is joined to nothing there has parts of its own.
        parts = [part for part in dict.fromkeys(part_of.values()) if len(part.members) > 1 or part.inputs()[0].table]
        for part in parts:
            self._filter(part, predicates, choose)
        yield from parts

    def _join(self, predicate: Predicate, part_of: dict[Input, Part], choose: Choose) -> None:
        if predicate.subqueries or len(predicate.inputs) < 2 or not predicate.inputs <= part_of.keys():
            return
        parts = list(dict.fromkeys(part for input_, part in part_of.items() if input_ in predicate.inputs))
        first, *others = parts
        if (
            not others
            or any(each.source != first.source for each in others)
            or self.push(predicate, first.source).recheck
        ):
            return
        offer = self.offer(first.source)
        tables = sum(len(part.query.scans()) for part in parts)
        if "join" in offer.forbid or tables > offer.dialect.max_tables:
            return
        if first.source == FRAGMENTED:
            relations = tuple(relation for part in parts for relation in part.query.relations)
            if not self._can_run(FRAGMENTED, [each for part in parts for each in part.members], Select((), relations)):
                return
        if not choose(Choice("join", predicate.inputs)):
            return
        for other in others:
            first.members += other.members
            first.query = Select((), first.query.relations + other.query.relations)
            part_of.update(dict.fromkeys(other.inputs(), first))

    def _join_side(self, side: Group, part_of: dict[Input, Part], choose: Choose) -> bool:
        """Take in the right side of a LEFT, SEMI or ANTI join, all or nothing."""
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
        inputs, where = set(part.inputs()), list(part.query.where)
        for predicate in predicates:
            if not predicate.inputs <= inputs or (predicate.subqueries and (part.block.fixed or not predicate.inputs)):
                continue
            if predicate.expr == Literal("true", "BOOLEAN"):
                part.enforced.append(predicate)
                continue
            pushed = self.push(predicate, part.source)
            if pushed.sent is None or (predicate.subqueries and not self._takes(part, predicate, pushed, choose)):
                continue
            if pushed.sent not in where:
                where.append(pushed.sent)
            if not pushed.recheck and not part.block.fixed:
                part.enforced.append(predicate)
        part.query = replace(part.query, where=tuple(where))

    def _takes(self, part: Part, predicate: Predicate, pushed: Pushdown, choose: Choose) -> bool:
        """Whether a part gets a predicate with subqueries."""
        if pushed.recheck or pushed.sent is None:
            return False
        query = replace(part.query, where=(*part.query.where, pushed.sent))
        is_possible = part.source != FRAGMENTED or self._distributes(part.members, query)
        return is_possible and choose(Choice("subquery", predicate))


def local_predicates(block: Block, parts: list[Part], analysis: Analysis) -> list[Predicate]:
    """The conditions of a block that remain to be checked here."""
    taken = {
        group for part in parts for member in part.members if isinstance(member, Group) for group in member.groups()
    }
    enforced = set() if block.fixed else {predicate for part in parts for predicate in part.enforced}
    predicates = (
        predicate for group in block.group.groups() if group not in taken for predicate in analysis.predicates[group]
    )
    return [predicate for predicate in predicates if predicate.condition is not None and predicate not in enforced]


def local_queries(block: Block, parts: list[Part], local: list[Predicate]) -> list[Query]:
    """The queries directly in a block that no part has taken in."""
    taken = {each for part in parts for each in part.inputs()}
    nodes = [each.node for each in block.group.inputs() if each not in taken]
    return [
        *nested([block.node["cte_map"], nodes, block.results()]),
        *(q for predicate in local for q in predicate.subqueries),
    ]
