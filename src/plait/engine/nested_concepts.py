"""Decides which subqueries without FROM are conceptual, where they could also read the columns of a SQL query.

Whatever is valid SQL keeps its meaning, so the binder is asked.
"""

from collections.abc import Callable, Collection, Iterator, Sequence

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts import grammar as conceptual
from plait.frontends.concepts.schema import Schema
from plait.frontends.concepts.translation import Translation
from plait.sql import syntax
from plait.sql.nodes import ColumnRef, Node, QueryNode, SelectNode, Star

Translate = Callable[[Node, Sequence[SelectNode]], Translation]


def translate_nested(query: Node, schema: Schema, translate: Translate, binds: Callable[[str], bool]) -> Translation:
    """Leaves the tree as it is. `translate` takes a query, and those of its doubtful SELECTs that are conceptual."""

    def attempt(places: Collection[int]) -> Translation:
        doubtful = list(_doubtful(tree := syntax.copied(query), schema))
        return translate(tree, [doubtful[place][0] for place in places])

    def can_translate(place: int) -> bool:
        try:
            attempt([place])
        except errors.ProgrammingError:
            return False
        return True

    doubtful = list(_doubtful(query, schema))
    plain = attempt(())
    if not doubtful or binds(plain.sql):
        return plain
    sure = {place for place, (_, is_clear) in enumerate(doubtful) if is_clear}
    chosen = sure | {place for place in range(len(doubtful)) if place not in sure and can_translate(place)}
    for place in sorted(chosen - sure):
        if len(chosen) > 1 and binds(attempt(chosen - {place}).sql):
            chosen.remove(place)
    return attempt(chosen)


def has_doubtful(query: Node, schema: Schema) -> bool:
    return any(_doubtful(query, schema))


def _doubtful(query: Node, schema: Schema) -> Iterator[tuple[SelectNode, bool]]:
    """Each such subquery that uses a known name, with whether it names a concept that no table around it hides."""
    certain = conceptual.conceptual_selects(query)
    for select, tables in conceptual.nested_selects(query) if not conceptual.is_conceptual(query) else [(query, ())]:
        parts = list(syntax.own_nodes(syntax.children(select)))
        names = [each.names for each in syntax.find(select, ColumnRef)]
        names += [[each.table, "*"] for each in parts if isinstance(each, Star)]
        # A path may start from a table that has no concept, so its concept need not be its first word.
        paths = [it for it in ({*map(fold, each[:-1])} for each in names) if not it.isdisjoint(schema.concepts)]
        words = (first for first, *rest in names if not rest)
        is_known = bool(paths) or any(fold(word) in schema.metrics or schema.meanings(word) for word in words)
        if is_known and not any(select is each for each in certain):
            yield select, any(each.isdisjoint(tables) for each in paths)
        for subquery in (each for each in parts if isinstance(each, QueryNode)):
            yield from _doubtful(subquery, schema)
