"""Gives boxes their places and arrows their routes. An arrow runs straight through a layer, and bends between two."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from plait.explain.svg.layers import Edge, Layered, Size, Vertex, layered
from plait.explain.svg.positions import as_tree, balance, nearest

_BREADTH = 1250
"""The widest picture that a page shows without making its text too small."""
_CORNER, _BETWEEN_PORTS, _LEAST_BEND = 22, 18, 5
_LEAST_GAP, _MOST_GAP = 30, 110

Point = tuple[float, float]
Extent = tuple[float, float]
"""Width and height."""


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Layout(NamedTuple):
    width: float
    height: float
    boxes: list[Rectangle]
    routes: list[list[Point]]
    """The points of each arrow, from its tail to its head."""
    labels: list[Rectangle | None]


def lay_out(boxes: Sequence[Extent], arrows: Sequence[tuple[int, int, Extent | None]], *, is_sideways: bool) -> Layout:
    def size(extent: Extent) -> Size:
        return Size(extent[1], extent[0]) if is_sideways else Size(*extent)

    edges = [Edge(tail, head, label and size(label)) for tail, head, label in arrows]
    graph = layered([*map(size, boxes)], edges, math.inf if is_sideways else _BREADTH)
    if is_sideways:
        as_tree(graph)
    else:
        balance(graph, _BREADTH)
    ends = _ends(graph, is_spread=not is_sideways)
    bands = _bands(graph, ends)
    vertices = [vertex for layer in graph.layers for vertex in layer]
    first = min(each.centre - each.size.breadth / 2 for each in vertices)
    breadth, depth = max(each.centre + each.size.breadth / 2 for each in vertices) - first, bands[-1][1]

    def point(along: float, deep: float) -> Point:
        return (deep, along - first) if is_sideways else (along - first, depth - deep)

    def rectangle(vertex: Vertex) -> Rectangle:
        half, near = vertex.size.breadth / 2, bands[vertex.layer][0]
        (x, y), (right, top) = point(vertex.centre - half, near), point(vertex.centre + half, near + vertex.size.depth)
        return Rectangle(x, min(y, top), right - x, abs(top - y))

    return Layout(
        *((depth, breadth) if is_sideways else (breadth, depth)),
        [*map(rectangle, graph.boxes)],
        [[point(*each) for each in _route(*pair, bands)] for pair in zip(graph.chains, ends, strict=True)],
        [next((rectangle(each) for each in chain[1:-1] if each.size.depth), None) for chain in graph.chains],
    )


def _ends(graph: Layered, *, is_spread: bool) -> list[list[float]]:
    """For each edge, where it meets each of its layers. The edges at one side of a box keep apart, and in order."""
    found = [[vertex.centre for vertex in chain] for chain in graph.chains]
    sides: dict[tuple[Vertex, int], list[tuple[float, int, int]]] = defaultdict(list)
    for number, chain in enumerate(graph.chains if is_spread else ()):
        for end, beside in ((0, 1), (-1, -2)):
            sides[chain[end], chain[beside].layer].append((chain[beside].centre, number, end))
    for (box, _), ports in sides.items():
        ports.sort()
        reach = max(box.size.breadth / 2 - _CORNER, 0)
        step = min(_BETWEEN_PORTS, 2 * reach / len(ports))
        wishes = [(_port(box, graph.chains[number][1 if end == 0 else -2]), 1.0) for _, number, end in ports]
        offsets = [place * step for place in range(len(ports))]
        for (_, number, end), at in zip(
            ports, nearest(wishes, offsets, box.centre - reach, box.centre + reach), strict=True
        ):
            found[number][end] = at
    for along in found if is_spread else ():
        for end, beside in ((0, 1), (-1, -2)):
            if abs(along[end] - along[beside]) < _LEAST_BEND:
                along[end] = along[beside]
    return found


def _port(box: Vertex, other: Vertex) -> float:
    """Where an edge meets a box: at a point that keeps it straight, or else a little towards its other end."""
    low = max(each.centre - max(each.size.breadth / 2 - _CORNER, 0) * each.is_box for each in (box, other))
    high = min(each.centre + max(each.size.breadth / 2 - _CORNER, 0) * each.is_box for each in (box, other))
    if low <= high + 1:
        return (low + high) / 2
    return box.centre + math.copysign(box.size.breadth / 3, other.centre - box.centre)


def _bands(graph: Layered, ends: Sequence[Sequence[float]]) -> list[tuple[float, float]]:
    """Where each layer begins and ends. Edges that go far to the side get more room to bend in."""
    sideways = [0.0] * len(graph.layers)
    for chain, along in zip(graph.chains, ends, strict=True):
        for (one, other), (start, end) in zip(pairwise(chain), pairwise(along), strict=True):
            layer = min(one.layer, other.layer)
            sideways[layer] = max(sideways[layer], abs(end - start))
    bands, near = [], 0.0
    for vertices, distance in zip(graph.layers, sideways, strict=True):
        bands.append((near, far := near + max(vertex.size.depth for vertex in vertices)))
        near = far + min(_LEAST_GAP + distance / 7, _MOST_GAP)
    return bands


def _route(chain: Sequence[Vertex], along: Sequence[float], bands: Sequence[tuple[float, float]]) -> list[Point]:
    if chain[0].layer < chain[-1].layer:
        return _route(chain[::-1], along[::-1], bands)[::-1]
    points = [(along[0], bands[chain[0].layer][0])]
    for vertex, at in zip(chain[1:], along[1:], strict=True):
        near, far = bands[vertex.layer]
        points += [(at, far), (at, near + vertex.size.depth if vertex.is_box else near)]
    return list(dict.fromkeys(points))
