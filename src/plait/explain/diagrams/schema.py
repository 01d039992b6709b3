"""The global schema as a diagram: a box for each concept, and an arrow for each reference."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from plait.algebra.tables import fold
from plait.explain.svg.diagram import Arrow, Box, Diagram, Line, Span, line
from plait.explain.svg.lettering import clipped, left_out, listed
from plait.frontends.concepts.graph import Edge, Graph
from plait.frontends.concepts.holdings import HIDDEN, is_link
from plait.frontends.concepts.schema import Schema
from plait.wording import counted

_MOST_CONCEPTS, _MOST_ARROWS, _MOST_ATTRIBUTES = 48, 96, 24
_MOST_TABLES, _MOST_COLUMNS, _MOST_DOTS = 5, 2, 4
_CELLS = 36


def schema_diagram(graph: Graph) -> Diagram:
    """If there are too many concepts, only those with the most references are drawn."""
    schema, edges = graph.schema, _connecting(graph)
    degrees = Counter(concept for edge in edges for concept in (edge.concept, edge.target))
    concepts = sorted({*schema.concepts, *degrees}, key=lambda concept: (-degrees[concept], concept))
    shown = sorted(concepts[:_MOST_CONCEPTS])
    roles = defaultdict(list)
    for edge in edges:
        if edge.concept in shown and edge.target in shown:
            roles[edge.concept, edge.target].append(graph.roles[edge])
    arrows = [_arrow(graph, *ends, names) for ends, names in roles.items()]
    notes = []
    if others := sorted(graph.names[concept] for concept in concepts[_MOST_CONCEPTS:]):
        notes.append(f"Not drawn are {counted(len(others), 'concept')} with fewer references: {listed(others, 20)}.")
    if len(arrows) > _MOST_ARROWS:
        notes.append(
            f"{counted(len(arrows) - _MOST_ARROWS, 'more reference')} would tangle the picture, and have no arrow."
        )
    if graph.unreachable:
        names = listed(list(graph.unreachable), 10)
        notes.append(f"Could not ask {names} for keys, so references may be missing. See why with: plait check")
    attributes = sum(map(len, schema.concepts.values()))
    counts = ((len(schema.concepts), "concept"), (attributes, "attribute"), (len(schema.annotations), "source"))
    subtitle = f"{', '.join(counted(*each) for each in counts)}. Keys are bold."
    boxes = [_box(graph, concept, [edge for edge in edges if edge.concept == concept]) for concept in shown]
    boxes += [_metrics(schema)] if schema.metrics else []
    return Diagram("Global schema", subtitle, boxes, arrows[:_MOST_ARROWS], notes)


def _connecting(graph: Graph) -> list[Edge]:
    """The graph's edges, without those of link tables that connect nothing."""
    edges = graph.edges
    while True:
        degrees = Counter(end for edge in edges if edge.concept != edge.target for end in (edge.concept, edge.target))
        dead_ends = {end for edge in edges for end in (edge.concept, edge.target) if is_link(end) and degrees[end] < 2}
        if not dead_ends:
            return edges
        edges = [edge for edge in edges if edge.concept not in dead_ends and edge.target not in dead_ends]


def _arrow(graph: Graph, concept: str, target: str, roles: Sequence[str]) -> Arrow:
    """A role that is only its target's name needs no label."""
    is_plain = [*map(fold, roles)] == [fold(graph.names[target])]
    return Arrow(concept, target, "reference", [] if is_plain else [line(listed(roles, 3))])


def _box(graph: Graph, concept: str, edges: Sequence[Edge]) -> Box:
    holdings, attributes = graph.holdings.get(concept, []), graph.schema.concepts.get(concept, {})
    tables = {str(each.site): each.site.source for each in holdings}
    sources = [*tables.values()] or [place.source for places in attributes.values() for place in places]
    where = [Line([Span("● ", place=source), Span(clipped(name, 2 * _CELLS))]) for name, source in tables.items()]
    keys, targets = {name for each in holdings for name in each.key}, {edge.role: edge.target for edge in edges}
    lines = []
    for name, places in attributes.items():
        spelled = Span(clipped(places[0].term.attribute, _CELLS), "strong" if name in keys else "plain")
        target = _leading_to(graph, name.partition(".")[0], targets.get(name.partition(".")[0]))
        found = [(place.term.value or place.term.column, place.source) for place in places]
        lines.append(Line([spelled, *target], list(_columns(found))))
    for edge in edges:
        if not any(name.partition(".")[0] == edge.role for name in attributes):
            role = Span(clipped(graph.roles[edge], _CELLS))
            held = ((it, it.references[edge.role]) for it in holdings if edge.role in it.references)
            found = [(", ".join(it.fields[name].column for name in to.fields), it.site.source) for it, to in held]
            lines.append(Line([role, *_leading_to(graph, edge.role, edge.target)], list(_columns(found))))
    heading = line(clipped(graph.names[concept], _CELLS), "strong", "link table" if is_link(concept) else "")
    sections = [_few(where, _MOST_TABLES, "table"), _few(lines, _MOST_ATTRIBUTES, "attribute")]
    if attributes and (description := graph.schema.description(concept)):
        sections.insert(0, [line(clipped(description, 2 * _CELLS), "faint")])
    described = ((it[0].term.attribute, graph.schema.description(concept, name)) for name, it in attributes.items())
    tip = "\n".join(f"{name}: {description}" for name, description in described if description)
    return Box(concept, heading, sections, list(dict.fromkeys(sources)), is_faint=is_link(concept), tip=tip)


def _metrics(schema: Schema) -> Box:
    metrics = [metric for metric, *_ in schema.metrics.values()]
    lines = [
        Line([Span(clipped(each.name, _CELLS))], [Span(clipped(each.description or each.value, 2 * _CELLS), "faint")])
        for each in metrics
    ]
    tip = "\n".join(f"{each.name} = {each.value}" for each in metrics)
    return Box(f"{HIDDEN} metrics", line("Metrics", "strong"), [_few(lines, _MOST_ATTRIBUTES, "metric")], tip=tip)


def _leading_to(graph: Graph, role: str, target: str | None) -> list[Span]:
    if target is None:
        return []
    return [Span(" →" if role == fold(graph.names[target]) else f" → {clipped(graph.names[target], _CELLS)}", "faint")]


def _columns(found: Sequence[tuple[str, str]]) -> Iterator[Span]:
    """Each name that the attribute has in the sources, with a dot for each source that uses it."""
    sources: dict[str, dict[str, None]] = defaultdict(dict)
    for column, source in found:
        sources[column][source] = None
    for number, (column, holders) in enumerate(list(sources.items())[:_MOST_COLUMNS]):
        yield Span(f"{'  ' * (number > 0)}{clipped(column, _CELLS)} ", "faint")
        if len(holders) > _MOST_DOTS:
            yield Span(f"in {len(holders):,}", "faint")
        else:
            yield from (Span("●", place=source) for source in holders)
    if len(sources) > _MOST_COLUMNS:
        yield Span(f" and {len(sources) - _MOST_COLUMNS:,} more", "faint")


def _few(lines: Sequence[Line], most: int, noun: str) -> Sequence[Line]:
    return lines if len(lines) <= most else [*lines[: most - 1], left_out(len(lines) - most + 1, noun)]
