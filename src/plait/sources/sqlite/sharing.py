"""Has SQLite convert a stored value once for each row, where a query uses its column several times.

SQLite evaluates an expression anew wherever it stands, and converting a timestamp takes as long as fetching it.
"""

from collections import Counter
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.algebra.queries import (
    Expr,
    Output,
    Ref,
    Scan,
    Select,
    conjuncts,
    free_refs,
    outer_refs,
    rewritten,
    substitute,
)
from plait.algebra.tables import Column, distinct_names
from plait.sources.sqlite.types import is_bare

_MANY_USES = {types.TIMESTAMP: 2, types.TIMESTAMPTZ: 2}
_MANY_USES_OF_OTHERS = 4


@dataclass(frozen=True)
class Converting(Scan):
    """A table that is read through a subquery, which adds columns with converted values."""

    kept: tuple[Ref, ...] = ()
    converted: tuple[Output, ...] = ()
    where: tuple[Expr, ...] = ()
    hinted: tuple[Expr, ...] = ()
    """The conditions on converted values. They are tested outside, but an index may serve them inside."""


def converting_once(query: Select, *, outermost: bool) -> Select:
    """The same query, with its much-used columns converted in a subquery. Only one of a single table is changed."""
    scan = query.relations[0]
    if len(query.relations) > 1 or not isinstance(scan, Scan):
        return query

    def is_sent_as_stored(output: Output) -> bool:
        return outermost and isinstance(output.value, Ref) and not (query.group and output.value in query.group)

    computed = [each.value for each in query.outputs if not is_sent_as_stored(each)]
    computed += [*query.where, *(query.group or ()), *query.having, *[key.value for key in query.order]]
    uses = [ref for ref in free_refs(*dict.fromkeys(computed)) if _is_converted(ref)]
    if len(uses) < 2:
        return query
    shared = [ref for ref, count in Counter(uses).items() if count >= _MANY_USES.get(ref.type, _MANY_USES_OF_OTHERS)]
    # An index may give the first rows in order, which it could not through a subquery.
    if not shared or outer_refs(query) or (query.group is None and query.order and query.order[0].value not in shared):
        return query
    taken = [each.stored_name for each in scan.table.columns]
    names = distinct_names([*taken, *(ref.column.name for ref in shared)])[len(taken) :]
    new: dict[Expr, Expr] = {
        ref: Ref(ref.alias, Column(name, ref.type)) for ref, name in zip(shared, names, strict=True)
    }

    def changed(expr: Expr) -> Expr:
        return substitute(expr, new.get)

    conditions = [part for each in query.where for part in conjuncts(each)]
    outside = tuple(each for each in conditions if changed(each) != each)
    outputs = tuple(it if is_sent_as_stored(it) else replace(it, value=changed(it.value)) for it in query.outputs)
    rest = replace(rewritten(replace(query, where=outside), changed), outputs=outputs)
    kept = tuple(dict.fromkeys(ref for ref in free_refs(*rest.expressions()) if ref.column.storage))
    inside = tuple(each for each in conditions if each not in outside)
    converted = tuple(map(Output, names, shared))
    return replace(rest, relations=(Converting(scan.table, scan.alias, scan.part, kept, converted, inside, outside),))


def _is_converted(ref: Ref) -> bool:
    return not is_bare(ref.column) and types.family(ref.type) not in (types.Family.TIME, types.Family.OTHER)
