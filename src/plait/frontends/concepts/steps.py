"""Steps along references, and the words that a path has for them."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from plait.algebra.tables import fold
from plait.frontends.concepts.graph import Edge, Graph


class Step(NamedTuple):
    edge: Edge
    is_forward: bool

    @property
    def end(self) -> str:
        return self.edge.target if self.is_forward else self.edge.concept

    @property
    def reverse(self) -> "Step":
        return Step(self.edge, not self.is_forward)


Walk: TypeAlias = tuple[Step, ...]


def backwards(walk: Walk) -> Walk:
    return tuple(step.reverse for step in reversed(walk))


def chained(first: Walk, second: Walk) -> Walk:
    """One walk after the other, without the steps by which the second only retraces the first."""
    while first and second and first[-1] == second[0].reverse:
        first, second = first[:-1], second[1:]
    return first + second


def is_many_to_one(walk: Walk) -> bool:
    return all(step.is_forward for step in walk)


def words(graph: Graph, walk: Iterable[Step]) -> list[str]:
    return [word(graph, step) for step in walk]


def word(graph: Graph, step: Step) -> str:
    """The word for a step in a path."""
    edge = step.edge
    if step.is_forward:
        return graph.roles[edge]
    name = graph.names[edge.concept]
    rivals = [each for each in graph.edges if (each.concept, each.target) == (edge.concept, edge.target)]
    is_role = any(each[:2] == (edge.target, fold(name)) for each in graph.edges)
    return name if len(rivals) == 1 and not is_role and edge.concept != edge.target else by_role(graph, edge)


def by_role(graph: Graph, edge: Edge) -> str:
    """The word for a step back that keeps its meaning when another reference is annotated."""
    return f"{graph.names[edge.concept]}_{graph.roles[edge]}"
