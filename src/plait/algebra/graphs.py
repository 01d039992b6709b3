"""Connected components."""

from collections.abc import Hashable, Iterable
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
