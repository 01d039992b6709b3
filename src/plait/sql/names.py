"""Finds what each table name in a query means: a CTE, a view of the federation, or a table of a source."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from plait import errors
from plait.algebra.tables import Path, Table, fold, folded
from plait.sql import syntax
from plait.sql.nodes import BaseTable, ColumnRef, Cte, FromItem, Node, QueryNode, RecursiveUnion, SelectNode, Show, Star
from plait.sql.statements import Statement

STEP_PREFIX = "step_"
"""Begins the names of a plan's steps, which no CTE may hide."""
MAX_VIEW_USES = 2000


@dataclass(eq=False)
class TableRef:
    node: BaseTable
    path: Path
    """The name with what the search path adds. That of a view has the schema of the federation or the connection."""
    written: Path
    aliased: bool
    text: Statement
    """The query or view whose text names the table."""
    table: Table | None = None
    view: Statement | None = None


@dataclass(frozen=True)
class FromClause:
    tables: list[TableRef] = field(default_factory=list)
    others: set[str] = field(default_factory=set)
    """The folded aliases of the FROM clause's views, CTEs, subqueries and other entries that are not tables."""


@dataclass(frozen=True)
class QualifiedName:
    """A column or a star with a qualifier, and the tables around it, innermost FROM first."""

    node: ColumnRef | Star
    scopes: tuple[FromClause, ...]
    text: Statement


@dataclass
class Names:
    """The names in a tree. By then every CTE has a unique name, and every view has become a CTE."""

    tree: Node
    tables: list[TableRef] = field(default_factory=list)
    views: list[TableRef] = field(default_factory=list)
    columns: list[QualifiedName] = field(default_factory=list)
    scopes: list[FromClause] = field(default_factory=list)


@dataclass(eq=False)
class _Cte:
    entry: Cte
    visible: Mapping[str, "_Cte"]
    context: "_Context"
    used: bool = False


@dataclass(frozen=True)
class _Context:
    text: Statement
    scopes: tuple[FromClause, ...] = ()
    views: tuple[Path, ...] = ()


Resolve = Callable[[Path, Statement], tuple[Path, Statement | None]]
"""Gives the full path of a name that a statement writes, and its query if it is a view."""


def find_names(statement: Statement, resolve: Resolve) -> Names:
    """Finds the tables and qualified columns, and turns views into CTEs. Changes the statement's tree in place."""
    finder = _Finder(Names(statement.tree), resolve)
    finder.visit(statement.tree, {}, _Context(statement))
    while finder.unread_views:
        tree, context = finder.unread_views.popleft()
        finder.visit(tree, {}, context)
    # A view is found after the one that uses it, and must be defined before it.
    _printed_part(statement.tree).ctes[:0] = reversed(finder.view_entries)
    return finder.names


def _printed_part(query: QueryNode) -> QueryNode:
    """DuckDB prints a SUMMARIZE without the CTEs of the SELECT that its parser has put around it."""
    match query:
        case SelectNode(from_table=Show(query=QueryNode() as inner)):
            return _printed_part(inner)
    return query


def rename(node: BaseTable, name: str) -> None:
    """Point a table node at another name. Its columns stay qualified as before."""
    *schema, written = node.path
    kept = schema if [fold(part) for part in schema] == ["recurring"] else []
    node.path, node.alias = [*kept, name], node.alias or written


class _Finder:
    """Visits a CTE or a view after the query that uses it, so that a long chain of them needs no deep recursion."""

    def __init__(self, names: Names, resolve: Resolve) -> None:
        self.names = names
        self.view_entries: list[Cte] = []
        self.unread_views: deque[tuple[Node, _Context]] = deque()
        self._resolve = resolve
        self._taken: set[str] = set()
        self._before: dict[str, tuple[str, _Cte | None]] = {}
        """For each recursive CTE: its written name, and the outer CTE that this name means in its first branch."""

    def visit(self, tree: Node, ctes: Mapping[str, _Cte], context: _Context) -> None:
        for node in syntax.own_nodes(tree):
            if isinstance(node, QueryNode):
                self._query(node, ctes, context)
            elif isinstance(node, BaseTable):
                self._table(node, ctes, context)
            elif isinstance(node, FromItem) and node.alias and context.scopes:
                context.scopes[0].others.add(fold(node.alias))
            elif (isinstance(node, ColumnRef) and len(node.names) > 1) or (isinstance(node, Star) and node.table):
                self.names.columns.append(QualifiedName(node, context.scopes, context.text))

    def _query(self, query: QueryNode, ctes: Mapping[str, _Cte], context: _Context) -> None:
        own = []
        for entry in query.ctes:
            cte = _Cte(entry, ctes, context)
            name = fold(entry.name)
            ctes = {**ctes, name: cte}
            entry.name = self._unique(entry.name)
            if isinstance(body := entry.query, RecursiveUnion):
                self._before[entry.name] = name, cte.visible.get(name)
                body.name, cte.visible = entry.name, ctes
            own.append(cte)
        if isinstance(query, SelectNode):
            context = _Context(context.text, (FromClause(), *context.scopes), context.views)
            self.names.scopes.append(context.scopes[0])
        for child in syntax.clauses(query):
            if isinstance(query, RecursiveUnion) and child is query.branches[0]:
                self.visit(child, self._in_first_half(query, ctes), context)
            else:
                self.visit(child, ctes, context)
        for cte in reversed(own):
            if cte.used:
                self.visit(cte.entry.query, cte.visible, cte.context)
        # DuckDB does not look into a CTE that nothing uses, so its tables need not exist.
        query.ctes = [cte.entry for cte in own if cte.used]

    def _in_first_half(self, query: RecursiveUnion, ctes: Mapping[str, _Cte]) -> Mapping[str, _Cte]:
        name, before = self._before[query.name]
        if ctes[name].entry.name != query.name:
            return ctes
        return {key: cte for key, cte in {**ctes, name: before}.items() if cte is not None}

    def _table(self, node: BaseTable, ctes: Mapping[str, _Cte], context: _Context) -> None:
        path = tuple(node.path)
        if [fold(part) for part in path[:-1]] in ([], ["recurring"]) and (cte := ctes.get(fold(path[-1]))):
            rename(node, cte.entry.name)
            context.scopes[0].others.add(fold(node.alias))
            cte.used = True
            return
        full, view = self._resolve(path, context.text)
        reference = TableRef(node, full, path, bool(node.alias), context.text, view=view)
        if reference.view is None:
            self.names.tables.append(reference)
            context.scopes[0].tables.append(reference)
            return
        name = fold(path[-1])
        if (full := folded(full)) in context.views:
            circle = " uses ".join(each[-1] for each in (*context.views[context.views.index(full) :], full))
            raise errors.ProgrammingError(
                f'View "{path[-1]}" is defined by itself: {circle}. Name a table with its source, as in source.{name}.'
            )
        self.names.views.append(reference)
        if len(self.names.views) > MAX_VIEW_USES:
            raise errors.ProgrammingError(f"The query uses views more than {MAX_VIEW_USES} times.")
        self.unread_views.append((reference.view.tree, _Context(reference.view, (), (*context.views, full))))
        # As a CTE of the whole query, the view cannot see the columns around the place of its use.
        key = self._unique(path[-1])
        self.view_entries.append(Cte(key, reference.view.tree))
        rename(node, key)
        context.scopes[0].others.add(fold(node.alias))

    def _unique(self, name: str) -> str:
        base = f"my_{name}" if fold(name).startswith((STEP_PREFIX, "plait ")) else name
        name, number = base, 1
        while fold(name) in self._taken:
            number += 1
            name = f"{base}_{number}"
        self._taken.add(fold(name))
        return name
