"""Finds what each table name in a query means: a CTE, a view of the federation, or a table of a source."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from plait import errors
from plait.algebra.tables import Path, Table, fold
from plait.sql import syntax
from plait.sql.statements import Statement
from plait.sql.syntax import Node

STEP_PREFIX = "step_"
"""Begins the names of a plan's steps, which no CTE may hide."""
MAX_VIEW_USES = 2000


@dataclass(eq=False)
class TableRef:
    node: Node
    path: Path
    aliased: bool
    text: Statement
    """The query or view in whose text it stands."""
    table: Table | None = None
    view: Statement | None = None


@dataclass(frozen=True)
class FromClause:
    tables: list[TableRef] = field(default_factory=list)
    others: set[str] = field(default_factory=set)
    """The folded aliases of its views, CTEs, subqueries and the like."""


@dataclass(frozen=True)
class ColumnRef:
    """A column or a star with a qualifier, and the tables around it, innermost FROM first."""

    node: Node
    scopes: tuple[FromClause, ...]
    text: Statement


@dataclass
class Names:
    """What was found in a tree. Every CTE that is left has a name of its own, and every view has become one."""

    tree: Node
    tables: list[TableRef] = field(default_factory=list)
    views: list[TableRef] = field(default_factory=list)
    columns: list[ColumnRef] = field(default_factory=list)
    scopes: list[FromClause] = field(default_factory=list)


@dataclass(eq=False)
class _Cte:
    entry: Node
    visible: Mapping[str, "_Cte"]
    context: "_Context"
    used: bool = False


@dataclass(frozen=True)
class _Context:
    text: Statement
    scopes: tuple[FromClause, ...] = ()
    views: tuple[str, ...] = ()


def find_names(statement: Statement, view_of: Callable[[Path], Statement | None]) -> Names:
    """Changes the statement's tree in place."""
    finder = _Finder(Names(statement.tree), view_of)
    finder.visit(statement.tree, {}, _Context(statement))
    while finder.unread_views:
        tree, context = finder.unread_views.popleft()
        finder.visit(tree, {}, context)
    # A view is found after the one that uses it, and must be defined before it.
    statement.tree["cte_map"]["map"][:0] = reversed(finder.view_entries)
    return finder.names


def rename(node: Node, name: str) -> None:
    """Point a table node at another name. Its columns stay qualified as before."""
    *schema, written = syntax.path(node)
    kept = schema if [fold(part) for part in schema] == ["recurring"] else []
    node.update(syntax.table(name, node["alias"] or written), catalog_name="", schema_name="".join(kept))
    node["qualified_name"] = {"path": [*kept, name]}


class _Finder:
    """It reads a CTE or a view after the query that uses it, so that a long chain of them needs no deep recursion."""

    def __init__(self, names: Names, view_of: Callable[[Path], Statement | None]) -> None:
        self.names = names
        self.view_entries: list[Node] = []
        self.unread_views: deque[tuple[Node, _Context]] = deque()
        self._view_of = view_of
        self._taken: set[str] = set()
        self._before: dict[str, tuple[str, _Cte | None]] = {}
        """For each recursive CTE, its name as written and the CTE that this meant before, as in its first half."""

    def visit(self, tree: Any, ctes: Mapping[str, _Cte], context: _Context) -> None:
        if syntax.is_query(tree):
            self._query(tree, ctes, context)
        elif tree.get("type") == "BASE_TABLE":
            self._table(tree, ctes, context)
        else:
            if "class" not in tree and tree.get("alias") and context.scopes:
                context.scopes[0].others.add(fold(tree["alias"]))
            if len(tree.get("column_names", ())) > 1 or tree.get("relation_name"):
                self.names.columns.append(ColumnRef(tree, context.scopes, context.text))
            for child in syntax.children(tree):
                self.visit(child, ctes, context)

    def _query(self, query: Node, ctes: Mapping[str, _Cte], context: _Context) -> None:
        own = []
        for entry in query["cte_map"]["map"]:
            cte = _Cte(entry, ctes, context)
            name = fold(entry["key"])
            ctes = {**ctes, name: cte}
            entry["key"] = self._unique(entry["key"])
            if (body := entry["value"]["query_node"])["type"] == "RECURSIVE_CTE_NODE":
                self._before[entry["key"]] = name, cte.visible.get(name)
                body["cte_name"], cte.visible = entry["key"], ctes
            own.append(cte)
        if query["type"] == "SELECT_NODE":
            context = _Context(context.text, (FromClause(), *context.scopes), context.views)
            self.names.scopes.append(context.scopes[0])
        for child in syntax.children({key: value for key, value in query.items() if key != "cte_map"}):
            self.visit(child, self._in_first_half(query, ctes) if child is query.get("left") else ctes, context)
        for cte in reversed(own):
            if cte.used:
                self.visit(cte.entry["value"]["query_node"], cte.visible, cte.context)
        # DuckDB does not look into a CTE that nothing uses, so its tables need not exist.
        query["cte_map"]["map"] = [cte.entry for cte in own if cte.used]

    def _in_first_half(self, query: Node, ctes: Mapping[str, _Cte]) -> Mapping[str, _Cte]:
        name, before = self._before[query["cte_name"]]
        if ctes[name].entry["key"] != query["cte_name"]:
            return ctes
        return {key: cte for key, cte in {**ctes, name: before}.items() if cte is not None}

    def _table(self, node: Node, ctes: Mapping[str, _Cte], context: _Context) -> None:
        path = syntax.path(node)
        if [fold(part) for part in path[:-1]] in ([], ["recurring"]) and (cte := ctes.get(fold(path[-1]))):
            rename(node, cte.entry["key"])
            context.scopes[0].others.add(fold(node["alias"]))
            cte.used = True
            return
        reference = TableRef(node, path, bool(node["alias"]), context.text, view=self._view_of(path))
        if reference.view is None:
            self.names.tables.append(reference)
            context.scopes[0].tables.append(reference)
            return
        name = fold(path[-1])
        if name in context.views:
            circle = " uses ".join((*context.views[context.views.index(name) :], name))
            raise errors.ProgrammingError(
                f'View "{path[-1]}" is defined by itself: {circle}. Name a table with its source, as in source.{name}.'
            )
        self.names.views.append(reference)
        if len(self.names.views) > MAX_VIEW_USES:
            raise errors.ProgrammingError(f"The query uses views more than {MAX_VIEW_USES} times.")
        self.unread_views.append((reference.view.tree, _Context(reference.view, (), (*context.views, name))))
        # As a CTE of the whole query, the view cannot see the columns around the place of its use.
        key = self._unique(path[-1])
        self.view_entries.append(
            {
                "key": key,
                "value": {"aliases": [], "materialized": "CTE_MATERIALIZE_DEFAULT", "query_node": reference.view.tree},
            }
        )
        rename(node, key)
        context.scopes[0].others.add(fold(node["alias"]))

    def _unique(self, name: str) -> str:
        base = f"my_{name}" if fold(name).startswith((STEP_PREFIX, "plait ")) else name
        name, number = base, 1
        while fold(name) in self._taken:
            number += 1
            name = f"{base}_{number}"
        self._taken.add(fold(name))
        return name
