"""Keeps a function or an operator on the user's search path from being run in the place of a built-in one.

The server takes the best match for the arguments from all schemas on the path, so `public.length(varchar)` beats
`pg_catalog.length(text)`. A read of stored tables therefore runs with no other schema on the path. A view, a row
security policy, a native query and the indexes of `citext` depend on the path, so they keep it. If it has overloads,
Plait sends nothing that uses their names, and reads such a table in a statement of its own.
"""

import re
from collections.abc import Iterable

from plait.algebra.queries import Expr, Select, free_refs, outer_refs
from plait.algebra.tables import Column, Table
from plait.sources.postgres.schema import Heap, Stamped

_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_NAME = re.compile(r"\w+|[-+*/<>=~!@#%^&|?]+")
_IMPLIED = {
    **dict.fromkeys(("in", "distinct", "nullif", "case"), ("=", "<>")),
    "between": ("<", "<=", ">", ">="),
    "like": ("~~", "!~~"),
    "ilike": ("~~*", "!~~*"),
}
"""The operators that keywords stand for."""


def around(tables: Iterable[Table]) -> tuple[list[str], list[str]]:
    """The statements before and after a read of these tables."""
    if any(map(_keeps_path, tables)):
        return [], []
    return ["SET LOCAL search_path = pg_catalog"], ["SET LOCAL search_path TO DEFAULT"]


def is_safe(expr: Expr, printed: str) -> bool:
    refs = free_refs(expr)
    if not (overloads := next(filter(None, (_overloads(ref.column) for ref in refs)), None)):
        return True
    names = set(_NAME.findall(_QUOTED.sub(" ", printed).lower()))
    used = names.union(*(_IMPLIED.get(name, ()) for name in names))
    return len({ref.alias for ref in refs}) == 1 and overloads.isdisjoint(used)


def may_nest(query: Select) -> bool:
    own = [column for scan in query.scans() for column in scan.table.columns[:1]]
    return not any(map(_overloads, [*own, *(ref.column for ref in outer_refs(query))]))


def _keeps_path(table: Table) -> bool:
    has_citext = any(it.storage and it.storage.type.startswith("citext:") for it in table.columns)
    return not isinstance(table.layout, Heap) or table.layout.has_policy or has_citext


def _overloads(column: Column) -> frozenset[str]:
    return column.storage.overloads if isinstance(column.storage, Stamped) else frozenset()
