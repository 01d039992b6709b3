"""Renames the tables of a fetch, so that two fetches of the same tables can be compared and merged."""

from collections.abc import Mapping
from dataclasses import replace

from plait.algebra.queries import (
    Derived,
    Expr,
    LeftJoin,
    Ref,
    Relation,
    Scan,
    Select,
    Subquery,
    flattened,
    rewritten,
    substitute,
)


def is_flat(query: Select) -> bool:
    """Whether a query reads only plain tables, with no outer join and no subquery."""
    return len(query.levels()) == 1 and all(isinstance(each, Scan) for each in query.relations)


def by_place(query: Select) -> dict[str, str]:
    """Aliases that depend only on the order of the relations."""
    return {alias: str(place) for place, alias in enumerate(_aliases(query))}


def as_in(query: Select, other: Select) -> dict[str, str]:
    """The aliases that another query has for the same relations."""
    return dict(zip(_aliases(query), _aliases(other), strict=True))


def moved(expr: Expr, aliases: Mapping[str, str]) -> Expr:
    def replacement(node: Expr) -> Expr | None:
        if isinstance(node, Subquery):
            return replace(
                node, query=renamed(node.query, aliases), operand=node.operand and moved(node.operand, aliases)
            )
        return Ref(aliases[node.alias], node.column) if isinstance(node, Ref) else None

    return substitute(expr, replacement)


def renamed(query: Select, aliases: Mapping[str, str]) -> Select:
    def relation(each: Relation) -> Relation:
        if isinstance(each, Derived):
            return Derived(renamed(each.query, aliases), aliases[each.alias])
        return replace(each, alias=aliases[each.alias]) if isinstance(each, Scan) else each

    return rewritten(query, lambda expr: moved(expr, aliases), relation)


def _aliases(query: Select) -> list[str]:
    relations = (each for level in query.levels() for each in flattened(level.relations))
    return [each.alias for each in relations if not isinstance(each, LeftJoin)]
