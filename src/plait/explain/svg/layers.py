"""Puts a graph's vertices into layers, and each layer into an order in which few edges cross.

Layer 0 holds the vertices at which the arrows end. An edge that passes a layer gets a vertex of its own there, which
keeps a gap open for it, so no edge runs through a box.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

_SWEEPS = 12
_MOST_EFFORT = 12_000
"""The limit on the number of vertices times the number of sweeps."""


class Size(NamedTuple):
    breadth: float
    """The extent along a layer."""
    depth: float


class Edge(NamedTuple):
    tail: int
    head: int
    label: Size | None = None


@dataclass(eq=False)
class Vertex:
    size: Size
    is_box: bool = False
    layer: int = 0
    tails: list["Vertex"] = field(default_factory=list)
    """The vertex's neighbours in the next layer."""
    heads: list["Vertex"] = field(default_factory=list)
    centre: float = 0


class Layered(NamedTuple):
    layers: list[list[Vertex]]
    boxes: list[Vertex]
    chains: list[list[Vertex]]
    """For each edge, its vertices from its tail to its head."""


def layered(sizes: Sequence[Size], edges: Sequence[Edge], breadth: float) -> Layered:
    """No edge may be a loop. A layer's boxes take no more than about `breadth`."""
    turned = _closing_cycles(len(sizes), edges)
    forward = [Edge(it.head, it.tail, it.label) if place in turned else it for place, it in enumerate(edges)]
    ranks = _ranks(sizes, forward, breadth)
    # Labels have a layer of their own, next to the heads of their edges.
    labelled = sorted({ranks[edge.head] for edge in forward if edge.label})
    boxes = [
        Vertex(size, True, rank + bisect.bisect_left(labelled, rank)) for size, rank in zip(sizes, ranks, strict=True)
    ]
    chains = [_chain(boxes[edge.tail], boxes[edge.head], edge.label) for edge in forward]
    layers = _as_reached(boxes)
    _untangle(layers)
    return Layered(layers, boxes, [chain[::-1] if place in turned else chain for place, chain in enumerate(chains)])


def _closing_cycles(count: int, edges: Sequence[Edge]) -> set[int]:
    """The edges that lead back in a depth-first search."""
    leaving: list[list[int]] = [[] for _ in range(count)]
    for place, edge in enumerate(edges):
        leaving[edge.tail].append(place)
    is_open: dict[int, bool] = {}
    found = set()
    for start in range(count):
        path = [] if start in is_open else [start]
        while path:
            is_open[path[-1]] = bool(rest := leaving[path[-1]])
            if not rest:
                path.pop()
            elif (head := edges[place := rest.pop()].head) not in is_open:
                path.append(head)
            elif is_open[head]:
                found.add(place)
    return found


def _ranks(sizes: Sequence[Size], edges: Sequence[Edge], breadth: float) -> list[int]:
    """The layer of each vertex: as near to the heads of its edges as the breadth of a layer allows."""
    tails: list[list[int]] = [[] for _ in sizes]
    unranked_heads = [0] * len(sizes)
    for edge in edges:
        tails[edge.head].append(edge.tail)
        unranked_heads[edge.tail] += 1
    ends = sorted((each for each, count in enumerate(unranked_heads) if not count), key=lambda each: not tails[each])
    ranks, rank = [0] * len(sizes), 0
    ready: list[int] = []
    while ready or ends:
        # If the layer is too wide, alternate vertices move on to the next, and their edges pass between the rest.
        rows = math.ceil(sum(sizes[each].breadth for each in ready) / breadth)
        taken = sorted(ready, key=lambda each: not tails[each])[:: max(rows, 1)]
        ready = [each for each in ready if each not in taken]
        while ends and (not taken or sum(sizes[each].breadth for each in (*taken, ends[0])) <= breadth):
            taken.append(ends.pop(0))
        for each in taken:
            ranks[each] = rank
            for tail in tails[each]:
                unranked_heads[tail] -= 1
                if not unranked_heads[tail]:
                    ready.append(tail)
        rank += 1
    # A vertex without outgoing edges moves next to its tails, if there is room.
    for each in sorted({edge.head for edge in edges} - {edge.tail for edge in edges}):
        rank = min(ranks[tail] for tail in tails[each]) - 1
        if (
            sum(size.breadth for size, its in zip(sizes, ranks, strict=True) if its == rank) + sizes[each].breadth
            <= breadth
        ):
            ranks[each] = rank
    used = sorted(set(ranks))
    return [bisect.bisect_left(used, rank) for rank in ranks]


def _chain(tail: Vertex, head: Vertex, label: Size | None) -> list[Vertex]:
    between = [Vertex(Size(0, 0), layer=layer) for layer in range(tail.layer - 1, head.layer, -1)]
    if label:
        between[-1].size = label
    chain = [tail, *between, head]
    for one, following in pairwise(chain):
        one.heads.append(following)
        following.tails.append(one)
    return chain


def _as_reached(boxes: Sequence[Vertex]) -> list[list[Vertex]]:
    """Orders each layer depth first, which draws a tree without crossings."""
    layers: list[list[Vertex]] = [[] for _ in range(max(box.layer for box in boxes) + 1)]
    pending, seen = [box for box in reversed(boxes) if not box.heads], set()
    while pending:
        if (vertex := pending.pop()) not in seen:
            seen.add(vertex)
            layers[vertex.layer].append(vertex)
            pending += reversed(vertex.tails)
    return layers


def _untangle(layers: list[list[Vertex]]) -> None:
    """Reduces crossings by the barycentre method, sweeping up and down, and keeps the best order found."""
    places = {vertex: place for layer in layers for place, vertex in enumerate(layer)}
    best, fewest = [list(layer) for layer in layers], _crossings(layers, places)
    for sweep in range(max(min(_SWEEPS, _MOST_EFFORT // len(places)), 2)):
        if not fewest:
            break
        for layer in layers[::-1] if sweep % 2 else layers:
            means = {}
            for vertex in layer:
                if others := vertex.tails if sweep % 2 else vertex.heads:
                    means[vertex] = sum(places[each] for each in others) / len(others)
            # Half of the sweeps break ties the other way, so that both orders are tried.
            moved = iter(sorted(reversed(means) if sweep % 4 > 1 else means, key=means.__getitem__))
            layer[:] = [next(moved) if vertex in means else vertex for vertex in layer]
            places.update((vertex, place) for place, vertex in enumerate(layer))
        for layer in layers:
            _swap_neighbours(layer, places)
        if (count := _crossings(layers, places)) < fewest:
            best, fewest = [list(layer) for layer in layers], count
    layers[:] = best


def _swap_neighbours(layer: list[Vertex], places: dict[Vertex, int]) -> None:
    def crossed(left: Vertex, right: Vertex) -> int:
        sides = ((left.heads, right.heads), (left.tails, right.tails))
        return sum(places[one] > places[other] for ours, theirs in sides for one in ours for other in theirs)

    for place in (*range(len(layer) - 1), *range(len(layer) - 3, -1, -1)):
        left, right = layer[place : place + 2]
        if crossed(right, left) < crossed(left, right):
            layer[place : place + 2] = right, left
            places[right], places[left] = place, place + 1


def _crossings(layers: Sequence[Sequence[Vertex]], places: dict[Vertex, int]) -> int:
    count = 0
    for layer in layers:
        passed: list[int] = []
        for vertex in layer:
            for place in sorted(places[each] for each in vertex.tails):
                count += len(passed) - bisect.bisect_right(passed, place)
                bisect.insort(passed, place)
    return count
