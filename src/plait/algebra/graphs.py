"""Searches in graphs that are given as lists of their edges."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Set
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)


def components(items: Iterable[_Item], pairs: Iterable[tuple[_Item, _Item]]) -> list[list[_Item]]:
    """The groups that the pairs connect. Groups and their members keep the order in which they were first named."""
    leaders = {item: item for item in items}

    def leader(item: _Item) -> _Item:
        while (above := leaders.setdefault(item, item)) != item:
            leaders[item] = leaders[above]
            item = above
        return item

    for one, other in pairs:
        first = leader(one)
        leaders[leader(other)] = first
    groups: dict[_Item, list[_Item]] = {}
    for item in leaders:
        groups.setdefault(leader(item), []).append(item)
    return list(groups.values())


def dead_ends(pairs: Iterable[tuple[_Item, _Item]], kept: Set[_Item]) -> set[_Item]:
    """The items that go if those with a single neighbour are removed again and again, except for the `kept` ones."""
    neighbours = defaultdict(set)
    for one, other in pairs:
        neighbours[one].add(other)
        neighbours[other].add(one)
    dead: set[_Item] = set()
    while leaves := {item for item, others in neighbours.items() if len(others - dead) == 1} - dead - kept:
        dead |= leaves
    return dead
