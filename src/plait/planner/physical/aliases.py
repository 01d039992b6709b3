"""Renames the tables of a fetch, so that two fetches of the same tables can be compared and merged."""

from collections.abc import Mapping
from dataclasses import replace

from plait.algebra.queries import Expr, Ref, Scan, Select, rewritten, substitute


def is_flat(query: Select) -> bool:
    """Whether a query reads only plain tables, with no outer join and no subquery. Only such a one can be renamed."""
    return len(query.levels()) == 1 and all(isinstance(each, Scan) for each in query.relations)


def by_place(query: Select) -> dict[str, str]:
    """Aliases that depend only on the order of the tables."""
    return {scan.alias: str(place) for place, scan in enumerate(query.scans())}


def as_in(query: Select, other: Select) -> dict[str, str]:
    """The aliases that another query has for the same tables."""
    return {ours.alias: theirs.alias for ours, theirs in zip(query.scans(), other.scans(), strict=True)}


def moved(expr: Expr, aliases: Mapping[str, str]) -> Expr:
    return substitute(expr, lambda node: Ref(aliases[node.alias], node.column) if isinstance(node, Ref) else None)


def renamed(query: Select, aliases: Mapping[str, str]) -> Select:
    relations = tuple(replace(scan, alias=aliases[scan.alias]) for scan in query.scans())
    return replace(rewritten(query, lambda expr: moved(expr, aliases)), relations=relations)
