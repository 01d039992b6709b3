"""Moves vertices along their layers, so that edges are short and straight. Their order stays."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from plait.explain.svg.layers import Layered, Vertex

_BETWEEN_BOXES, _BETWEEN_EDGES, _BETWEEN_LEAVES = 30, 16, 6
_ROUNDS = 60
_MOST_EFFORT = 40_000
"""The limit on the number of vertices times the number of rounds."""
_PULL = (12, 2, 1)
"""How strongly an edge pulls its ends into line, by how many of them are boxes. Long edges pull hardest."""


def balance(graph: Layered, breadth: float) -> None:
    """Moves the vertices of each layer towards their neighbours, within `breadth` or the widest layer's own."""
    offsets = [[0, *accumulate(_apart(*pair) for pair in pairwise(layer))] for layer in graph.layers]
    rows = list(zip(graph.layers, offsets, strict=True))
    half = max(breadth, *(at[-1] + (layer[0].size.breadth + layer[-1].size.breadth) / 2 for layer, at in rows)) / 2
    for layer, at in rows:
        for vertex, offset in zip(layer, at, strict=True):
            vertex.centre = offset - at[-1] / 2
    for round_ in range(max(min(_ROUNDS, _MOST_EFFORT // sum(map(len, graph.layers))), 2)):
        for layer, at in rows[::-1] if round_ % 2 else rows:
            low, high = layer[0].size.breadth / 2 - half, half - layer[-1].size.breadth / 2
            for vertex, centre in zip(layer, nearest([*map(_wish, layer)], at, low, high), strict=True):
                vertex.centre = centre
    _straighten(graph)


def nearest(wishes: Sequence[tuple[float, float]], offsets: Sequence[float], low: float, high: float) -> list[float]:
    """Positions that are at least as far apart as `offsets`, and nearest to the wished ones, which have weights.

    Less their offsets they must not fall, so neighbours that would are pooled at their mean.
    """
    pools: list[tuple[float, float, int]] = []
    for (wish, weight), offset in zip(wishes, offsets, strict=True):
        mean, count = wish - offset, 1
        while pools and pools[-1][0] > mean:
            other, its_weight, its_count = pools.pop()
            mean = (mean * weight + other * its_weight) / (weight + its_weight)
            weight, count = weight + its_weight, count + its_count
        pools.append((mean, weight, count))
    starts = (min(max(mean, low), high - offsets[-1]) for mean, _, count in pools for _ in range(count))
    return [start + offset for start, offset in zip(starts, offsets, strict=True)]


def _apart(left: Vertex, right: Vertex) -> float:
    gap = _BETWEEN_BOXES if left.is_box or right.is_box else _BETWEEN_EDGES
    return (left.size.breadth + right.size.breadth) / 2 + gap


def _wish(vertex: Vertex) -> tuple[float, float]:
    total, weight = vertex.centre * 0.01, 0.01
    for other in (*vertex.heads, *vertex.tails):
        pull = _PULL[vertex.is_box + other.is_box]
        total, weight = total + pull * other.centre, weight + pull
    return total / weight, weight


def _straighten(graph: Layered) -> None:
    """Puts the vertices of an edge in one line, for as far as their neighbours leave room."""
    before = {right: left for layer in graph.layers for left, right in pairwise(layer)}
    after = {left: right for right, left in before.items()}
    for tail, *between, head in sorted(graph.chains, key=len, reverse=True) * 3:
        runs: list[tuple[list[Vertex], float, float]] = []
        for vertex in between:
            low = before[vertex].centre + _apart(before[vertex], vertex) if vertex in before else -math.inf
            high = after[vertex].centre - _apart(vertex, after[vertex]) if vertex in after else math.inf
            if runs and max(low, runs[-1][1]) <= min(high, runs[-1][2]):
                runs[-1] = [*runs[-1][0], vertex], max(low, runs[-1][1]), min(high, runs[-1][2])
            else:
                runs.append(([vertex], low, high))
        for run, low, high in runs:
            wish = sum(vertex.centre for vertex in run) / len(run)
            for end in (head, tail):
                reach = max(end.size.breadth / 2 - _BETWEEN_BOXES, 0)
                if low <= (within := min(max(wish, end.centre - reach), end.centre + reach)) <= high:
                    wish = within
            for vertex in run:
                vertex.centre = min(max(wish, low), high)


def as_tree(graph: Layered) -> None:
    """Lays out a tree: each vertex is centred on its branches, which are packed as closely as they fit."""
    outlines: dict[Vertex, list[tuple[float, float]]] = {}
    for vertex in (each for layer in reversed(graph.layers) for each in layer):
        outline: list[tuple[float, float]] = []
        for branch in vertex.tails:
            own = outlines.pop(branch)
            needs = (high + _BETWEEN_LEAVES - low for (_, high), (low, _) in zip(outline, own, strict=False))
            branch.centre = shift = max(needs, default=0)
            shared = [(low, high + shift) for (low, _), (_, high) in zip(outline, own, strict=False)]
            outline = [
                *shared,
                *outline[len(own) :],
                *((low + shift, high + shift) for low, high in own[len(shared) :]),
            ]
        middle = vertex.tails[-1].centre / 2 if vertex.tails else 0
        for branch in vertex.tails:
            branch.centre -= middle
        half = vertex.size.breadth / 2
        outlines[vertex] = [(-half, half), *((low - middle, high - middle) for low, high in outline)]
    for vertex in (each for layer in graph.layers[1:] for each in layer):
        vertex.centre += vertex.heads[0].centre
