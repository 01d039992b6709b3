"""Checks the lines of `[paths]` and the metrics, without a query."""

from collections.abc import Iterator

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts import paths
from plait.frontends.concepts.declarations import Metric
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.mentions import read_question
from plait.frontends.concepts.routing import leg
from plait.frontends.concepts.schema import Schema
from plait.frontends.concepts.steps import words
from plait.frontends.concepts.translation import translate
from plait.sql import syntax
from plait.sql.nodes import SelectNode


def faults(graph: Graph) -> Iterator[tuple[str, bool]]:
    """Each complaint, with whether a query would fail for it."""
    for path in graph.schema.paths:
        try:
            walk = paths.default_walk(graph, path)
            start, end = graph.concept(path.start) or "", walk[-1].end
            taken = [leg(each, start, end) for each in paths.router_of(graph).layouts((start, end))]
        except errors.Error as error:
            yield str(error), True
            continue
        if len(taken) > 1:
            yield f"{path} has a rival in another annotation. Keep one, or put the line in the federation file.", True
        elif taken and taken != [walk]:
            yield f"{path} is not used: the direct reference {'.'.join(words(graph, taken[0]))} wins.", False
    for metric, *_ in graph.schema.metrics.values():
        try:
            translate(_selected(metric), graph.schema, lambda _: graph)
        except errors.Error as error:
            yield str(error) if str(metric) in str(error) else f"{metric} cannot be computed. {error}", True


def require_concepts(metric: Metric, schema: Schema) -> None:
    """Raises if one of a metric's names starts with a concept that the schema lacks."""
    concepts, pending = set[str](), [_selected(metric)]
    for select in pending:
        question = read_question(select, schema)
        concepts |= {fold(each.words[0]) for each in question.mentions()}
        pending += [each for each in question.subqueries if isinstance(each, SelectNode)]
    if missing := concepts - schema.concepts.keys():
        raise errors.ProgrammingError(f'{metric} names "{min(missing)}", which is no concept.')


def _selected(metric: Metric) -> SelectNode:
    return SelectNode([syntax.column(metric.name)])
