"""Reads a path such as `Customer.Nation.Name` as steps through the join graph, and writes one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts import steiner
from plait.frontends.concepts.graph import Edge, Graph
from plait.frontends.concepts.holdings import is_link
from plait.sql import limits


class Step(NamedTuple):
    edge: Edge
    is_forward: bool

    @property
    def end(self) -> str:
        return self.edge.target if self.is_forward else self.edge.concept


@dataclass(frozen=True)
class Route:
    start: str
    steps: tuple[Step, ...]
    attribute: str
    members: tuple[str, ...] = ()
    """The fields to take from the attribute's value, if that is a struct."""


def route(graph: Graph, words: Sequence[str], *, to_object: bool = False) -> Route:
    """Resolves a path. With `to_object`, the last reference is followed even if its column holds the attribute."""
    limits.check_steps(len(words))
    written = ".".join(words)
    if (start := graph.concept(words[0])) is None:
        if fold(words[0]) in graph.schema.concepts:
            name = graph.names[fold(words[0])]
            raise errors.ProgrammingError(f'No attached source holds "{name}"; tables only refer to it.')
        hint = errors.suggestion(words[0], (name for concept, name in graph.names.items() if not is_link(concept)))
        raise errors.ProgrammingError(f'There is no concept "{words[0]}".' + (hint or ' "plait concepts" lists them.'))
    concept, rest, steps = start, list(words[1:]), list[Step]()
    while True:
        name = fold(".".join(rest))
        own = name in graph.attributes[concept]
        edges = [edge for edge in graph.edges if rest and edge[:2] == (concept, fold(rest[0]))]
        further = len(edges) == 1 and fold(".".join(rest[1:])) in graph.attributes[edges[0].target]
        if own and not (further and (to_object or not _holds_key(graph, edges[0], name))):
            return Route(start, tuple(steps), name)
        if len(rest) > 1 and (found := _steps(graph, concept, rest, words[: len(words) - len(rest)])):
            concept, rest, steps = found[-1].end, rest[1:], [*steps, *found]
            continue
        for length in range(len(rest) - 1, 0, -1):
            if _is_struct(graph, concept, name := fold(".".join(rest[:length]))):
                return Route(start, tuple(steps), name, tuple(rest[length:]))
        graph.require(concept)
        if len(rest) > 1 and (other := graph.concept(rest[0])) and other != concept:
            raise errors.ProgrammingError(
                f'In "{written}", nothing connects {graph.names[concept]} with {graph.names[other]}. '
                "Their keys need a common scope, or an [[identity]] table."
            )
        before = words[: len(words) - len(rest)]
        names = [graph.spelling(concept, each).partition(".")[2] for each in sorted(graph.attributes[concept])]
        names += [
            ".".join((graph.roles[edge], *rest[1:])) for edge in graph.edges if edge.concept == concept and rest[1:]
        ]
        nearest = errors.nearest(".".join(rest), names)
        hint = f'Did you mean "{".".join((*before, nearest))}"?' if nearest else '"plait concepts" lists them.'
        raise errors.ProgrammingError(f'There is no attribute "{written}". {hint}')


def word(graph: Graph, step: Step) -> str:
    """The word for a step in a path."""
    edge = step.edge
    if step.is_forward:
        return graph.roles[edge]
    name = graph.names[edge.concept]
    rivals = [each for each in graph.edges if (each.concept, each.target) == (edge.concept, edge.target)]
    is_role = any(each[:2] == (edge.target, fold(name)) for each in graph.edges)
    return name if len(rivals) == 1 and not is_role and edge.concept != edge.target else _by_role(graph, edge)


def _by_role(graph: Graph, edge: Edge) -> str:
    """The word for a step back that keeps its meaning when another reference is annotated."""
    return f"{graph.names[edge.concept]}_{graph.roles[edge]}"


def walks(tree: Iterable[Edge], start: str) -> dict[str, tuple[Step, ...]]:
    """The steps from one concept of a tree to each of the others."""
    found: dict[str, tuple[Step, ...]] = {start: ()}
    pending, edges = [start], sorted(tree)
    for concept in pending:
        for step in (Step(edge, edge.concept == concept) for edge in edges if concept in (edge.concept, edge.target)):
            if step.end not in found:
                found[step.end] = (*found[concept], step)
                pending.append(step.end)
    return found


def best_trees(graph: Graph, terminals: frozenset[str]) -> list[steiner.Tree]:
    """The best join trees: with one root if possible, then with the fewest joins, then with the most link tables."""
    trees = [
        tree
        for concepts, edges in graph.regions
        if terminals <= concepts
        for tree in steiner.smallest_trees(edges, terminals)
    ]

    def cost(tree: steiner.Tree) -> tuple[bool, int, int]:
        return not steiner.is_rooted(tree), len(tree), -len({edge.concept for edge in tree} & graph.pure_links)

    best = min(map(cost, trees), default=None)
    return [tree for tree in dict.fromkeys(trees) if cost(tree) == best]


def _steps(graph: Graph, concept: str, rest: Sequence[str], before: Sequence[str]) -> tuple[Step, ...]:
    """The meaning of one word: a role, a step back, a concept further off, or a role of a table that links them."""
    name = fold(rest[0])
    back = [Step(edge, False) for edge in graph.edges if edge.target == concept]
    readings: list[tuple[Step, ...]] = [(Step(edge, True),) for edge in graph.edges if edge[:2] == (concept, name)]
    readings = readings or [
        (step,) for step in back if name in map(fold, (word(graph, step), _by_role(graph, step.edge)))
    ]
    if not readings and (other := graph.concept(name)) not in (None, concept):
        assert other is not None
        readings = [walks(tree, concept)[other] for tree in best_trees(graph, frozenset((concept, other)))]
    readings = readings or [
        (step, Step(edge, True))
        for step in back
        for edge in graph.edges
        if edge[:2] == (step.end, name) and edge != step.edge
    ]
    choices = [".".join((*before, *(word(graph, step) for step in each), *rest[1:])) for each in readings]
    if len(set(choices)) < len(choices):
        targets = " and ".join(graph.names[each[-1].end] for each in readings)
        raise errors.ProgrammingError(f'"{".".join((*before, rest[0]))}" refers to both {targets}. Rename one role.')
    if len(readings) > 1:
        raise errors.ProgrammingError(f'"{".".join((*before, *rest))}" is ambiguous. Write {errors.either(choices)}.')
    return readings[0] if readings else ()


def _holds_key(graph: Graph, edge: Edge, attribute: str) -> bool:
    """Whether the referring tables hold the attribute themselves, so that the reference need not be followed."""
    if any(len(target.widths) > 1 for _, target in graph.arcs[edge]):
        return False
    return all(attribute in each.fields for each in graph.holdings[edge.concept] if edge.role in each.references)


def _is_struct(graph: Graph, concept: str, attribute: str) -> bool:
    types = [each.type_of(attribute) for each in graph.holders(concept, attribute)]
    return bool(types) and all(each.startswith(("STRUCT", "JSON")) for each in types)
