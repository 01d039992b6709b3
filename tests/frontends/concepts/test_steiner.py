import random
from itertools import combinations, product

import pytest

import plait
from plait.algebra.graphs import components, dead_ends
from plait.frontends.concepts.steiner import concepts_of, roots, trees


def has_shortcut(tree, arcs):
    chains = set(tree)
    for _ in tree:
        chains |= {(first, last) for (first, middle), (same, last) in product(chains, tree) if middle == same}
    return bool((chains - set(tree)) & arcs)


def by_trying_everything(arcs, terminals, links):
    found = []
    for tree in (frozenset(each) for size in range(1, len(arcs) + 1) for each in combinations(arcs, size)):
        nodes = concepts_of(tree)
        is_tree = len(nodes) == len(tree) + 1 and len(components(nodes, tree)) == 1
        if is_tree and terminals <= nodes and not dead_ends(tree, terminals) and not has_shortcut(tree, arcs):
            found.append(tree)
    found = [tree for tree in found if len(roots(tree)) == min(len(roots(each)) for each in found)]
    passed = {tree: concepts_of(tree) - (links - terminals) for tree in found}
    return {tree for tree in found if not any(other < passed[tree] for other in passed.values())}


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_every_tree_without_a_detour(seed):
    rng = random.Random(seed)
    for _ in range(100):
        arcs = {tuple(rng.sample("abcdefg", 2)) for _ in range(rng.randint(4, 9))}
        terminals, links = rng.sample("abcdefg", rng.randint(2, 4)), set(rng.sample("abcdefg", rng.randint(0, 2)))
        found = trees(arcs, terminals, links)
        assert len(set(found)) == len(found)
        assert set(found) == by_trying_everything(arcs, set(terminals), links)


def test_a_wide_snowflake_among_many_other_tables():
    arms = [arc for n in range(40) for arc in (("fact", f"mid{n}"), (f"mid{n}", f"end{n}"))]
    others = [(f"log{n}", f"end{(n + step) % 40}") for n in range(200) for step in (1, 2)]
    assert trees(arms + others, [f"end{n}" for n in range(0, 40, 2)], set()) == [
        frozenset(arc for arc in arms if int(arc[1][3:]) % 2 == 0)
    ]


def test_routes_beyond_counting_are_refused():
    diamonds = [arc for n in range(30) for side in "ab" for arc in ((f"{n}", f"{n}{side}"), (f"{n}{side}", f"{n + 1}"))]
    with pytest.raises(plait.ProgrammingError, match="too many ways"):
        trees(diamonds, ["0", "30"], set())
