import random
from itertools import combinations

import pytest

from plait.algebra.graphs import components
from plait.frontends.concepts.graph import Edge
from plait.frontends.concepts.steiner import smallest_trees


def by_trying_everything(edges, terminals):
    found = {True: [], False: []}
    for size in range(1, len(edges) + 1):
        for tree in combinations(edges, size):
            nodes = {end for edge in tree for end in (edge.concept, edge.target)}
            is_tree = len(nodes) == size + 1 and len(components(nodes, ((it.concept, it.target) for it in tree))) == 1
            if is_tree and terminals <= nodes:
                found[len(nodes - {edge.target for edge in tree}) == 1].append(frozenset(tree))
    best = found[True] or found[False]
    return {tree for tree in best if len(tree) == len(best[0])}


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_trees_and_every_tie(seed):
    rng = random.Random(seed)
    for _ in range(100):
        edges = [Edge(rng.choice("abcdefg"), str(role), rng.choice("abcdefg")) for role in range(rng.randint(4, 9))]
        terminals = frozenset(rng.sample("abcdefg", rng.randint(2, 4)))
        found, right = smallest_trees(edges, terminals), by_trying_everything(edges, terminals)
        assert len(set(found)) == len(found) >= min(len(right), 6)
        assert set(found) <= right


def test_a_wide_snowflake_among_many_other_tables():
    arms = [edge for n in range(40) for edge in (Edge("fact", "r", f"mid{n}"), Edge(f"mid{n}", "r", f"end{n}"))]
    others = [Edge(f"log{n}", role, f"end{(n + len(role)) % 40}") for n in range(200) for role in ("r", "rr")]
    assert smallest_trees(arms + others, frozenset(f"end{n}" for n in range(0, 40, 2))) == [
        frozenset(edge for edge in arms if int(edge.target[3:]) % 2 == 0)
    ]
