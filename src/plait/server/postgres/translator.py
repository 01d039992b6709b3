"""The door through which a session's SQL, which is PostgreSQL's, reaches the engine."""

import functools
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from plait import errors
from plait.engine.doors import DoorContext
from plait.server.messages import Column
from plait.server.portals import described
from plait.server.postgres.catalog import Catalog
from plait.server.postgres.context import Context, Unbound
from plait.server.postgres.rewriting import rewrite_query
from plait.server.postgres.spelling import respelled
from plait.server.settings import Settings
from plait.server.types import BY_NAME, TEXT, pg_type
from plait.sql.binder import Columns
from plait.sql.nodes import QueryNode
from plait.sql.statements import Statement

_LONGEST_KEPT = 20_000
_OIDS = re.compile(r"\$(\d+)\s*::\s*(?:pg_catalog\.)?oid\b(\[\])?", re.IGNORECASE)
_VECTOR = 22
_CHANGE = re.compile(r"(?:create|drop)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Translation:
    sql: str
    is_opm: bool
    parameter_oids: Mapping[int, int]
    """By a parameter's place from 0, where Plait's own type would not tell. asyncpg can send only some arrays."""


class Translator:
    key: Hashable = "postgresql"
    """A rewriting that reads the session's settings is not kept, so all sessions can share plans."""

    def __init__(self, settings: Settings) -> None:
        self._catalog, self._is_opm = Catalog(settings), False
        self._vectors: set[str] | None = None
        """If the latest statement reads the catalog, the names of its columns that hold vectors."""

    def translate(self, sql: str) -> Translation:
        """The text for DuckDB's parser. Its meaning is given to it by `rewrite`."""
        translation = (_translation if len(sql) <= _LONGEST_KEPT else _translation.__wrapped__)(sql)
        self._is_opm, self._vectors = translation.is_opm, None
        if _CHANGE.match(translation.sql):
            self._catalog.forget()
        return translation

    def rewrite(self, statement: Statement, door: DoorContext) -> QueryNode:
        if self._is_opm:
            # It has become Plait's own SQL by now.
            return statement.tree
        context = Context(statement, door, self._catalog)
        try:
            rewrite_query(statement.tree, context, is_outermost=True)
        except Unbound as mistake:
            context.effects.clear()
            return context.finished(mistake.args[0])
        except RecursionError:
            raise errors.TooDeep from None
        self._vectors = context.vectors if context.reads_catalog else None
        return context.finished(statement.tree)

    def described(self, columns: Columns) -> list[Column]:
        """The columns of the latest statement. psqlODBC and asyncpg rely on two types of the catalog's."""
        found = described(columns)
        for place, (name, type_) in enumerate(columns if self._vectors is not None else ()):
            if name in (self._vectors or ()) and type_ == TEXT.plait:
                found[place] = Column(name, replace(TEXT, oid=_VECTOR))
            elif type_ == BY_NAME["_oid"].plait:
                found[place] = Column(name, BY_NAME["_oid"])
        return found

    def type_names(self, type_: str) -> tuple[str, str]:
        carrier = pg_type(type_)
        return "ARRAY" if carrier.element else carrier.sql_name, carrier.name


@functools.lru_cache(maxsize=1024)
def _translation(sql: str) -> Translation:
    oids = {int(match[1]) - 1: BY_NAME["_oid" if match[2] else "oid"].oid for match in _OIDS.finditer(sql)}
    text = respelled(sql)
    return Translation(text or sql, text is None, oids)
