"""Translates a conceptual query without the sources that are down, where that only takes objects away."""

from collections.abc import Collection, Sequence

from plait import errors
from plait.algebra.tables import Path, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.concepts import Concepts
from plait.frontends.concepts import steiner
from plait.frontends.concepts.declarations import TableEntry
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.paths import route
from plait.frontends.concepts.schema import Schema
from plait.frontends.concepts.steps import Walk
from plait.frontends.concepts.translation import Translation, translate
from plait.sql import partial
from plait.sql.names import Names
from plait.sql.nodes import Node, SelectNode


def translate_reachable(
    query: Node, catalog: Catalog, cancellation: Cancellation, nested: Sequence[SelectNode] = ()
) -> Translation:
    """Raises the outage if the query needs an attribute or a join that only a missing source has."""
    concepts, outages, annotations = catalog.concepts, catalog.outages, catalog.concepts.schema.annotations
    down = sorted(annotations.keys() & outages.down.keys()) if outages.allows_partial else []
    if not down:
        return translate(query, concepts.schema, lambda paths: concepts.graph(_starts(paths), cancellation), nested)
    rest = Concepts({fold(source.name): source for source in catalog.sources}, concepts.rules)
    rest.schema = Schema({name: each for name, each in annotations.items() if name not in down}, concepts.rules)
    linked = {fold(path[0]) for link in catalog.links for path in (link.table, *link.to)}

    def graph_of(paths: Collection[Path]) -> Graph:
        graph = rest.graph(named := _starts(paths), cancellation)
        # The graph has no edge for a link whose tables could not be described.
        is_unlinked = len(named) > 1 and not linked.isdisjoint(map(fold, down))
        if is_unlinked or not _joins_alike(graph, concepts.graph(named, cancellation), paths):
            raise outages.down[down[0]]
        return graph

    held = {source: {it for table in annotations[source].tables for it in _concepts(table)} for source in down}
    for name, annotation in rest.schema.annotations.items():
        for table in annotation.tables:
            outages.thinned[name, fold(table.path[-1])] = [it for it in down if held[it] & _concepts(table)]
    try:
        return translate(query, rest.schema, graph_of, nested)
    except errors.ProgrammingError:
        raise outages.down[down[0]] from None


def leave_out_concepts(names: Names, catalog: Catalog) -> None:
    """Notes the sources that are down and would have added objects to the concepts that the query reads."""
    outages = catalog.outages
    places = partial.places(names.tree) if outages.thinned else {}
    for each in names.tables:
        if each.table and (lost := outages.thinned.get((each.table.name.source, fold(each.table.name.name)))):
            if not all(place.is_safe for place in places[id(each.node)]):
                raise outages.indispensable(lost[0])
            outages.leave_out(lost, is_aggregated=any(place.is_aggregated for place in places[id(each.node)]))


def _concepts(table: TableEntry) -> set[str]:
    return {fold(term.concept) for term in table.terms}


def _starts(paths: Collection[Path]) -> set[str]:
    return {fold(path[0]) for path in paths}


def _joins_alike(graph: Graph, whole: Graph, paths: Collection[Path]) -> bool:
    """Whether the joins are the same without the missing sources. A path could otherwise take another route."""
    arcs = {edge: (edge.concept, edge.target) for edge in whole.edges}
    needed = set(steiner.between(arcs.values(), starts)) if len(starts := _starts(paths)) > 1 else set()
    return {edge for edge, arc in arcs.items() if arc in needed} <= set(graph.edges) and all(
        steps == _steps(whole, path) for path in paths if (steps := _steps(graph, path))
    )


def _steps(graph: Graph, path: Path) -> Walk:
    return route(graph, path, to_object=True).steps
