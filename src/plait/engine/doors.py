"""Lets a door, such as the server, rewrite the statements that come through it, and add tables to the catalog."""

import copy
import functools
from collections.abc import Hashable
from dataclasses import replace
from typing import Protocol

import pyarrow as pa

from plait import errors
from plait.engine.attempt import Attempt
from plait.engine.binding import bind, browser_of
from plait.engine.browsing import Browser
from plait.engine.describing import described
from plait.engine.translating import read_as_sql
from plait.engine.virtual import provided
from plait.sql import syntax
from plait.sql.binder import Columns
from plait.sql.conditions import Wanted
from plait.sql.nodes import BaseTable, Cast, Constant, Node, QueryNode
from plait.sql.parameters import Parameters, identifiers, named, used_in
from plait.sql.statements import Statement, check_tree


class Door(Protocol):
    @property
    def key(self) -> Hashable:
        """All that `rewrite` depends on, beside the user, the time zone and the search path. Equal keys share plans."""

    def rewrite(self, statement: Statement, context: "DoorContext") -> QueryNode:
        """Called only if no kept plan fits, and never for a view of the federation.

        A literal that stays in the tree may have another value when the plan is reused. So if the rewriting depends on
        a literal's value, a copy must take its place.
        """

    def type_names(self, type_: str) -> tuple[str, str]:
        """The `data_type` and `udt_name` that `information_schema.columns` shows for one of DuckDB's types."""


class DoorContext:
    """What a door may ask while it rewrites one statement."""

    def __init__(self, attempt: Attempt, statement: Statement) -> None:
        self._attempt, self._catalog = attempt, attempt.catalog
        self.user, self.search_path = self._catalog.connection.user, self._catalog.search_path
        self.timezone, self.is_describing = self._catalog.settings.timezone, attempt.declared is not None
        self._parameters = {} if self.is_describing else named(identifiers(statement.tree), attempt.parameters)

    def volatile(self) -> None:
        """Say that the rewriting may differ next time, so that its plan is not kept."""
        self._catalog.notes.is_volatile = True

    @property
    def parameters(self) -> Parameters:
        self.volatile()
        return self._parameters

    @functools.cached_property
    def browser(self) -> Browser:
        self.volatile()
        return browser_of(self._attempt)

    def provide(self, name: str, rows: pa.Table) -> list[str]:
        """The path of a table with these rows, for this statement. Giving the same object again costs nothing."""
        return list(provided(name, rows, self._catalog))

    def wanted(self, table: BaseTable, tree: Node) -> Wanted:
        return Wanted(table, tree, self.parameters)

    def columns(self, query: Node) -> Columns | None:
        """The columns of a part of the statement. None if it does not bind alone."""
        attempt = replace(self._attempt, warn=lambda _: None)
        try:
            statement = read_as_sql(syntax.show(query), attempt.catalog, attempt.cancellation, attempt.warn)
            return _columns(statement, self._parameters, attempt)
        except errors.ProgrammingError:
            return None


def read(sql: str, attempt: Attempt) -> Statement:
    """Reads the user's own text, in any language, as the connection's door wants it."""

    def rewrite(statement: Statement) -> Statement:
        assert door is not None
        if statement.has_open_pivot:
            check_tree(statement.tree)
            return statement
        return _rewritten(statement, door, DoorContext(attempt, statement))

    def binds(statement: Statement) -> bool:
        try:
            names = statement.identifiers or identifiers(statement.tree)
            parameters = named(names, attempt.parameters) if attempt.declared is None else {}
            _columns(copy.deepcopy(statement), parameters, attempt)
        except errors.ProgrammingError:
            return False
        return True

    catalog, door = attempt.catalog, attempt.catalog.connection.door
    with attempt.cancellation.at_checkpoints():
        return read_as_sql(sql, catalog, attempt.cancellation, attempt.warn, binds, rewrite if door else None)


def _columns(statement: Statement, parameters: Parameters, attempt: Attempt) -> Columns | None:
    with attempt.binder() as binder:
        if attempt.declared is not None:
            return described(statement, attempt, binder).columns
        return bind(statement, used_in(statement.tree, parameters), attempt, binder).columns


def _rewritten(statement: Statement, door: Door, context: DoorContext) -> Statement:
    names, literals = frozenset(identifiers(statement.tree)), syntax.find(statement.tree, Constant)
    tree, own = door.rewrite(statement, context), set(map(id, literals))
    # A literal becomes a slot by its position in the text. Those that the door has added have theirs from other texts.
    for node in syntax.walk(tree):
        if isinstance(literal := node.operand if isinstance(node, Cast) else node, Constant) and id(literal) not in own:
            assert isinstance(node, Cast | Constant)
            node.length = 0
    check_tree(tree)
    return replace(statement, tree=tree, identifiers=names)
