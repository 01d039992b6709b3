"""Builds the joins of a query: a tree between the concepts that it names, and a branch for each role in a path."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from plait.algebra.graphs import components, dead_ends
from plait.algebra.tables import distinct_names
from plait.frontends.concepts import questions
from plait.frontends.concepts.graph import Edge, Graph
from plait.frontends.concepts.paths import Route, router_of
from plait.frontends.concepts.routing import Layout, leg
from plait.frontends.concepts.steps import Step, Walk, is_many_to_one, word
from plait.sql import limits

Attached = Mapping[str, tuple[str, Walk]]
"""Concepts whose route is settled already, each with the concept that it starts from."""


@dataclass(eq=False)
class Role:
    """One use of a concept in a query."""

    concept: str
    name: str


@dataclass(frozen=True)
class RoleJoin:
    many: Role
    edge: Edge
    one: Role

    def across(self, role: Role) -> Role | None:
        """The role at the other end of the join, or None if this role is at neither end."""
        return self.one if self.many is role else self.many if self.one is role else None


@dataclass(eq=False)
class JoinTree:
    roles: list[Role]
    joins: list[RoleJoin] = field(default_factory=list)
    steps_back: list[RoleJoin] = field(default_factory=list)
    """The joins that a written path makes from an object to those that refer to it."""
    required: list[Role] = field(default_factory=list)
    """The inner-joined roles, beginning with the one from which the rows start. The others are outer joined."""

    @property
    def roots(self) -> list[Role]:
        """The roles to which nothing refers. One object of each makes a row."""
        return self._roots(set(self.roles))

    def start_from(self, measured: Collection[Role] = (), present: Collection[Role] = ()) -> None:
        """Sets `required`. Rows start from the `measured` roles, or else from all. WHERE needs the `present` ones."""
        core = self._between({*measured} & {*self.roles} or {*self.roles})
        roots, anchors = self._roots(core), (it.one for it in self.steps_back if core >= {it.many, it.one})
        inner = self._between({*roots, *anchors, *present})
        self.required = [*roots, *(role for role in self.roles if role in inner and role not in roots)]
        for role in self.required:
            self.required += [it.many for it in self.joins if it.one is role and it.many not in self.required]

    def outwards(self, start: Role, behind: RoleJoin | None = None) -> Iterator[tuple[RoleJoin, Role]]:
        """Each join that leads away from a role, except through `behind`, with the role that it adds."""
        for role, last in (pending := [(start, behind)]):
            for join in self.joins:
                if join != last and (other := join.across(role)) is not None:
                    pending.append((other, join))
                    yield join, other

    def walks(self, start: Role) -> dict[Role, Walk]:
        found: dict[Role, Walk] = {start: ()}
        for join, role in self.outwards(start):
            found[role] = (*found[join.many if role is join.one else join.one], Step(join.edge, role is join.one))
        return found

    def _roots(self, among: Collection[Role]) -> list[Role]:
        referred = {join.one for join in self.joins if join.many in among}
        return [role for role in self.roles if role in among and role not in referred]

    def _between(self, ends: set[Role]) -> set[Role]:
        return set(self.roles) - dead_ends(((join.many, join.one) for join in self.joins), ends)


@dataclass(frozen=True)
class Joins:
    trees: list[JoinTree]
    """One for each set of connected concepts."""
    named: dict[str, Role]
    """The role of each concept with which a route starts."""
    ends: dict[Route, Role]

    @property
    def roots(self) -> list[Role]:
        return [root for tree in self.trees for root in tree.roots]


def choose_joins(graph: Graph, routes: Mapping[Route, str], attached: Attached | None = None) -> Joins:
    """`routes` has the text of each route, for messages."""
    joins, attached, examples = Joins([], {}, {}), attached or {}, dict[str, str]()
    for route, written in routes.items():
        examples.setdefault(route.start, written.partition(".")[2])
    for terminals in connected(graph, [each for each in examples if each not in attached]):
        layout = _only_layout(graph, {each: examples[each] for each in terminals})
        joins.trees.append(tree := JoinTree([first := Role(terminals[0], graph.names[terminals[0]])]))
        named = {each: _follow(graph, tree, first, leg(layout, terminals[0], each)) for each in terminals}
        named |= {
            it: _follow(graph, tree, named[start], walk) for it, (start, walk) in attached.items() if start in named
        }
        tree.roles = list(dict.fromkeys((*named.values(), *tree.roles)))
        for route in (each for each in routes if each.start in named):
            joins.ends[route] = _follow(graph, tree, named[route.start], route.steps, is_written=True)
            limits.check_joined(sum(len(each.roles) for each in joins.trees))
        joins.named.update(named)
        tree.start_from()
    everyone = [role for tree in joins.trees for role in tree.roles]
    for role, name in zip(everyone, distinct_names(each.name for each in everyone), strict=True):
        role.name = name
        graph.require(role.concept)
    return joins


def connected(graph: Graph, concepts: Sequence[str]) -> list[list[str]]:
    together = ([each for each in concepts if each in region] for region, _ in graph.regions)
    return components(concepts, ((group[0], each) for group in together for each in group))


def attached_to(graph: Graph, grouped: Collection[str], concepts: Sequence[str]) -> Attached:
    """Those of `concepts` to which a `grouped` one leads by many-to-one steps, however the concepts are joined."""
    found: dict[str, tuple[str, Walk]] = {}
    for terminals in connected(graph, concepts):
        layouts = router_of(graph).layouts(terminals)
        for start, end in ((start, end) for start in terminals if start in grouped for end in terminals):
            walks = {leg(layout, start, end) for layout in layouts}
            if len(walks) == 1 and is_many_to_one(walk := walks.pop()) and len(walk) > len(found.get(end, ("", ()))[1]):
                found[end] = start, walk
    return found


def _follow(graph: Graph, tree: JoinTree, role: Role, steps: Iterable[Step], *, is_written: bool = False) -> Role:
    last = None
    for step in steps:
        joins = (join for join in tree.joins if join.edge == step.edge)
        if step.is_forward:
            last = next((join for join in joins if join.many is role), None)
        else:
            # A step back along the join just taken needs a new role, as for the other staff of one's manager.
            last = next((join for join in joins if join.one is role and join is not last), None)
        if last is None:
            name = f"{role.name}.{word(graph, step)}" if is_written else graph.names[step.end]
            tree.roles.append(new := Role(step.end, name))
            tree.joins.append(
                last := RoleJoin(role, step.edge, new) if step.is_forward else RoleJoin(new, step.edge, role)
            )
            tree.steps_back += [last] if is_written and not step.is_forward else []
        role = last.one if step.is_forward else last.many
    return role


def _only_layout(graph: Graph, examples: Mapping[str, str]) -> Layout:
    match router_of(graph).layouts(examples):
        case [layout]:
            return layout
        case []:
            *others, last = (graph.names[each] for each in examples)
            raise questions.partly_connected(f"{', '.join(others)} and {last}")
        case layouts:
            raise questions.which_route(graph, layouts, examples)
