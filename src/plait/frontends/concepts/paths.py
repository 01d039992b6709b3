"""Reads a path such as `Customer.Nation.Name` as steps through the join graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts import questions
from plait.frontends.concepts.declarations import DefaultPath
from plait.frontends.concepts.graph import Edge, Graph
from plait.frontends.concepts.holdings import is_link
from plait.frontends.concepts.routing import Default, Router, leg
from plait.frontends.concepts.steps import Step, Walk, by_role, word, words
from plait.sql import limits


@dataclass(frozen=True)
class Route:
    start: str
    steps: Walk
    attribute: str
    members: tuple[str, ...] = ()
    """The fields to take from the attribute's value, if that is a struct."""


def route(graph: Graph, path: Sequence[str], *, to_object: bool = False) -> Route:
    """Resolves a path. With `to_object`, the last reference is followed even if its column holds the attribute."""
    limits.check_steps(len(path))
    written = ".".join(path)
    start = _concept(graph, path[0])
    concept, rest, steps = start, list(path[1:]), list[Step]()
    while True:
        name = fold(".".join(rest))
        own = name in graph.attributes[concept]
        edges = [edge for edge in graph.edges if rest and edge[:2] == (concept, fold(rest[0]))]
        further = len(edges) == 1 and fold(".".join(rest[1:])) in graph.attributes[edges[0].target]
        if own and not (further and (to_object or not _holds_key(graph, edges[0], name))):
            return Route(start, tuple(steps), name)
        if len(rest) > 1 and (found := _steps(router_of(graph), concept, rest, path[: len(path) - len(rest)])):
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
        before = path[: len(path) - len(rest)]
        names = [graph.spelling(concept, each).partition(".")[2] for each in sorted(graph.attributes[concept])]
        names += [
            ".".join((graph.roles[edge], *rest[1:])) for edge in graph.edges if edge.concept == concept and rest[1:]
        ]
        nearest = errors.nearest(".".join(rest), names)
        hint = f'Did you mean "{".".join((*before, nearest))}"?' if nearest else '"plait concepts" lists them.'
        raise errors.ProgrammingError(f'There is no attribute "{written}". {hint}')


def router_of(graph: Graph) -> Router:
    """The graph's router, which follows the lines of `[paths]`."""
    if not isinstance(graph.router, Router):
        defaults, faults = [], {}
        for path in graph.schema.paths:
            if (start := graph.concept(path.start)) and (end := graph.concept(path.end)):
                try:
                    defaults.append(Default(start, end, default_walk(graph, path)))
                except errors.ProgrammingError as error:
                    faults[start, end] = error
        graph.router = Router(graph, defaults, faults)
    return graph.router


def default_walk(graph: Graph, path: DefaultPath) -> Walk:
    """The steps of a line of `[paths]`. Other lines do not fill its gaps, so none can depend on itself."""
    router, walk = Router(graph), Walk()
    try:
        limits.check_steps(len(path.words))
        concept, end = _concept(graph, path.start), _concept(graph, path.end)
        is_whole = fold(path.words[0]) == concept and not any(it[:2] == (concept, concept) for it in graph.edges)
        written = [path.start, *path.words[is_whole:]]
        for place in range(1, len(written)):
            if not (steps := _steps(router, concept, written[place:], written[:place])):
                roles = (graph.roles[edge] for edge in graph.edges if edge.concept == concept)
                hint = errors.suggestion(written[place], roles)
                raise errors.ProgrammingError(f'Nothing leads from {graph.names[concept]} to "{written[place]}".{hint}')
            concept, walk = steps[-1].end, walk + steps
        if concept != end:
            raise errors.ProgrammingError(f"It ends at {graph.names[concept]}, not at {graph.names[end]}.")
        if end == graph.concept(path.start):
            raise errors.ProgrammingError("It must name two different concepts.")
    except errors.ProgrammingError as error:
        raise errors.ProgrammingError(f"{path} cannot be followed. {error}") from None
    return walk


def _concept(graph: Graph, name: str) -> str:
    if (concept := graph.concept(name)) is not None:
        return concept
    if fold(name) in graph.schema.concepts:
        name = graph.names[fold(name)]
        raise errors.ProgrammingError(f'No attached source holds "{name}"; tables only refer to it.')
    hint = errors.suggestion(name, (spelled for concept, spelled in graph.names.items() if not is_link(concept)))
    raise errors.ProgrammingError(f'There is no concept "{name}".' + (hint or ' "plait concepts" lists them.'))


def _steps(router: Router, concept: str, rest: Sequence[str], before: Sequence[str]) -> Walk:
    """The meaning of one word: a role, a step back, a concept further off, or a role of a table that links them."""
    graph, name = router.graph, fold(rest[0])

    def spelled(walk: Walk) -> str:
        return ".".join((*before, *words(graph, walk), *rest[1:]))

    back = [Step(edge, False) for edge in graph.edges if edge.target == concept]
    readings: list[Walk] = [(Step(edge, True),) for edge in graph.edges if edge[:2] == (concept, name)]
    readings = readings or [
        (step,) for step in back if name in map(fold, (word(graph, step), by_role(graph, step.edge)))
    ]
    if not readings and (other := graph.concept(name)) not in (None, concept):
        assert other is not None
        readings = [leg(layout, concept, other) for layout in router.layouts((concept, other))]
        if len(readings) > 1 and len({*map(spelled, readings)}) == len(readings):
            raise questions.listing(graph, concept, {each: spelled(each) for each in readings})
    readings = readings or [
        (step, Step(edge, True))
        for step in back
        for edge in graph.edges
        if edge[:2] == (step.end, name) and edge != step.edge
    ]
    choices = [*map(spelled, readings)]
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
