"""Chooses the joins of a query: a tree between the concepts that it names, and a branch for each role in a path."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from plait import errors
from plait.algebra.graphs import components, dead_ends
from plait.algebra.tables import distinct_names
from plait.frontends.concepts import steiner
from plait.frontends.concepts.graph import Edge, Graph
from plait.frontends.concepts.paths import Route, Step, best_trees, walks, word
from plait.sql import limits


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
    roles: list[Role] = field(default_factory=list)
    joins: list[RoleJoin] = field(default_factory=list)
    anchors: list[Role] = field(default_factory=list)
    """The roles from which a path steps back to the objects that refer to them."""

    @property
    def roots(self) -> list[Role]:
        """The roles to which nothing refers. One object of each makes a row."""
        referred = {join.one for join in self.joins}
        return [role for role in self.roles if role not in referred]

    def required(self) -> set[Role]:
        """The inner-joined roles: the roots, the anchors and all between them. The others are outer joined."""
        optional = dead_ends(((join.many, join.one) for join in self.joins), {*self.roots, *self.anchors})
        return set(self.roles) - optional


def choose_joins(graph: Graph, routes: Mapping[Route, str]) -> tuple[list[JoinTree], dict[Route, Role]]:
    """A tree for each set of connected concepts, and the role at the end of each route. `routes` has their texts."""
    examples: dict[str, str] = {}
    for route, written in routes.items():
        examples.setdefault(route.start, written.partition(".")[2])
    together = ([each for each in examples if each in concepts] for concepts, _ in graph.regions)
    trees, ends = list[JoinTree](), dict[Route, Role]()
    for terminals in components(examples, ((group[0], each) for group in together for each in group)):
        edges = _only_tree(graph, terminals, examples)
        concepts = dict.fromkeys((*terminals, *(end for edge in sorted(edges) for end in (edge.concept, edge.target))))
        roles = {concept: Role(concept, graph.names[concept]) for concept in concepts}
        joins = [RoleJoin(roles[edge.concept], edge, roles[edge.target]) for edge in sorted(edges)]
        trees.append(tree := JoinTree(list(roles.values()), joins))
        for route in (each for each in routes if each.start in terminals):
            ends[route] = _follow(graph, tree, roles[route.start], route.steps)
            limits.check_joined(sum(len(each.roles) for each in trees))
    everyone = [role for tree in trees for role in tree.roles]
    for role, name in zip(everyone, distinct_names(each.name for each in everyone), strict=True):
        role.name = name
    return trees, ends


def _follow(graph: Graph, tree: JoinTree, role: Role, steps: Iterable[Step]) -> Role:
    last = None
    for step in steps:
        joins = (join for join in tree.joins if join.edge == step.edge)
        if step.is_forward:
            last = next((join for join in joins if join.many is role), None)
        else:
            # A step back along the join just taken needs a new role, as for the other staff of one's manager.
            last = next((join for join in joins if join.one is role and join is not last), None)
        if last is None:
            tree.roles.append(new := Role(step.end, f"{role.name}.{word(graph, step)}"))
            tree.joins.append(
                last := RoleJoin(role, step.edge, new) if step.is_forward else RoleJoin(new, step.edge, role)
            )
            tree.anchors += [] if step.is_forward else [role]
        role = last.one if step.is_forward else last.many
    return role


def _only_tree(graph: Graph, terminals: Sequence[str], examples: Mapping[str, str]) -> steiner.Tree:
    if len(terminals) == 1:
        return frozenset()
    trees = best_trees(graph, frozenset(terminals))
    if len(trees) == 1:
        return trees[0]
    names = [graph.names[each] for each in terminals]
    listed = f"{', '.join(names[:-1])} and {names[-1]}"
    if not trees:
        raise unconnected(listed)
    readings = [_paths(graph, tree, terminals, examples) for tree in trees]
    choices = [
        " with ".join(path for path in reading if not all(path in other for other in readings)) for reading in readings
    ]
    separator = ", or " if any(" with " in each for each in choices) else " or "
    raise errors.ProgrammingError(
        f"{listed} can be joined in several ways that are equally good. Write {separator.join(dict.fromkeys(choices))}."
    )


def unconnected(names: str) -> errors.ProgrammingError:
    return errors.ProgrammingError(
        f"{names} are connected only in part, through keys of different scopes. "
        "Give those keys a common scope, or pair them with an [[identity]] table."
    )


def _paths(graph: Graph, tree: steiner.Tree, terminals: Sequence[str], examples: Mapping[str, str]) -> list[str]:
    """A path for each terminal that spells out this tree, for the error that lists the choices."""
    targets = {edge.target for edge in tree}
    start = min({edge.concept for edge in tree} - targets) if steiner.is_rooted(tree) else terminals[0]
    paths = []
    for terminal, steps in walks(tree, start).items():
        if terminal in terminals and steps:
            cut = max((place + 1 for place, step in enumerate(steps[:-1]) if step.end in terminals), default=0)
            first = graph.names[steps[cut - 1].end if cut else start]
            paths.append(".".join((first, *(word(graph, step) for step in steps[cut:]), examples[terminal])))
    return paths
