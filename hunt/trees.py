"""A query as a tree of texts, and the smaller queries that it can shrink to."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

OPTIONAL = "optional"
ORDER = "order"
"""ORDER BY with every column of the result, perhaps with a LIMIT. Rows that tie are then equal."""
CUT = "cut"
"""A LIMIT that may keep any rows. Only the outermost query has one."""
ROUNDED = "rounded"
"""A floating-point sum whose last digits depend on the plan. It is the outermost query's last column."""
PATTERN, COUNT = "pattern", "count"
"""The constant after LIKE, and the one after LIMIT or OFFSET."""


@dataclass(frozen=True)
class Node:
    sort: str
    """Shrinking may replace a node by a descendant of the same sort, unless the sort is empty."""
    parts: "tuple[Node | str, ...]"
    separator: str = ""
    """If a node has a separator, it is a list. Shrinking may drop its parts until one is left."""
    variants: tuple[str, ...] = ()
    """For a constant that changes between runs of the query, its text in each. `parts` has the first."""

    def __str__(self) -> str:
        return self.separator.join(map(str, self.parts))

    def children(self) -> list["Node"]:
        return [part for part in self.parts if isinstance(part, Node)]

    def descendants(self) -> Iterator["Node"]:
        for child in self.children():
            yield child
            yield from child.descendants()

    def count_variants(self) -> int:
        return max(1, *(len(each.variants) for each in (self, *self.descendants())))

    def variant(self, *numbers: int) -> "Node":
        """The tree with only the variants of these numbers."""
        if not self.variants:
            return self.with_each(lambda child: child.variant(*numbers))
        texts = tuple(self.variants[each] for each in numbers)
        return Node(self.sort, texts[:1], variants=texts if len(texts) > 1 else ())

    def has(self, sort: str) -> bool:
        return any(child.sort == sort for child in self.children())

    def without(self, sort: str) -> "Node":
        return replace(self, parts=tuple(it for it in self.parts if isinstance(it, str) or it.sort != sort))

    def with_each(self, change: Callable[["Node"], "Node"]) -> "Node":
        """A copy in which each child is replaced by `change(child)`."""
        return replace(self, parts=tuple(it if isinstance(it, str) else change(it) for it in self.parts))

    def unqualified(self, alias: str) -> "Node":
        pattern = re.compile(rf"\b{alias}\.(?!\*)")
        parts = (pattern.sub("", it) if isinstance(it, str) else it.unqualified(alias) for it in self.parts)
        return replace(self, parts=tuple(parts))


def node(sort: str, template: str, *children: Node | str) -> Node:
    """The children take the places of `{}`."""
    parts = chain.from_iterable(zip_longest(template.split("{}"), children, fillvalue=""))
    return Node(sort, tuple(part for part in parts if part != ""))


def listed(separator: str, items: Iterable[Node | str], sort: str = "") -> Node:
    return Node(sort, tuple(items), separator)


def smaller(tree: Node) -> Iterator[Node]:
    """Trees that are smaller in one place. Many are not valid queries, which DuckDB will then refuse."""
    yield from (each for each in tree.descendants() if tree.sort == each.sort and tree.sort not in ("", OPTIONAL))
    yield from (Node(tree.sort, (text,)) for text in dict.fromkeys(tree.variants))
    for place, part in enumerate(tree.parts):
        before, after = tree.parts[:place], tree.parts[place + 1 :]
        is_listed = bool(tree.separator) and len(tree.parts) > 1
        if is_listed or (isinstance(part, Node) and part.sort in (OPTIONAL, ORDER, CUT)):
            yield replace(tree, parts=before + after)
        if isinstance(part, Node):
            yield from (replace(tree, parts=(*before, each, *after)) for each in smaller(part))
