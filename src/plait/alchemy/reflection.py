"""Puts Plait's description of a federation into the forms that SQLAlchemy's inspector takes."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, exc
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.engine.interfaces import (
    ReflectedColumn,
    ReflectedForeignKeyConstraint,
    ReflectedIndex,
    ReflectedPrimaryKeyConstraint,
)
from sqlalchemy.engine.reflection import cache

import plait
from plait.alchemy.compiler import schema_path
from plait.alchemy.datatypes import reflected_type
from plait.tools.reflection import Described, Names, Reflection

_Answer = TypeVar("_Answer")


class ReflectingDialect(DefaultDialect):
    @cache
    def get_schema_names(self, connection: Connection, **kw: Any) -> list[str]:
        return [".".join(path) for path in self._ask(connection, Reflection.schemas)]

    @cache
    def has_schema(self, connection: Connection, schema_name: str, **kw: Any) -> bool:
        return bool(schema_name) and self._ask(connection, lambda it: it.has_schema(schema_path(schema_name)))

    def get_table_names(self, connection: Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return list(self._names(connection, schema, info_cache=kw.get("info_cache")).tables)

    def get_view_names(self, connection: Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return list(self._names(connection, schema, info_cache=kw.get("info_cache")).views)

    def get_temp_table_names(self, connection: Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return [] if schema else self._ask(connection, Reflection.temporary_names)

    @cache
    def has_table(self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any) -> bool:
        self._ensure_has_table_connection(connection)
        return self._ask(connection, lambda it: it.has_table((*schema_path(schema), table_name)))

    def get_view_definition(self, connection: Connection, view_name: str, schema: str | None = None, **kw: Any) -> str:
        path = (*schema_path(schema), view_name)
        if (query := self._ask(connection, lambda it: it.view_query(path))) is not None:
            return query
        if view_name in self.get_view_names(connection, schema, **kw):
            raise NotImplementedError("Plait knows the queries of the federation's own views, not those of a source's.")
        raise exc.NoSuchTableError(".".join(path))

    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[ReflectedColumn]:
        return [
            {"name": it.name, "type": reflected_type(it.type), "nullable": it.nullable, "default": None}
            for it in self._table(connection, table_name, schema, info_cache=kw.get("info_cache")).columns
        ]

    def get_pk_constraint(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> ReflectedPrimaryKeyConstraint:
        table = self._table(connection, table_name, schema, info_cache=kw.get("info_cache"))
        return {"name": None, "constrained_columns": list(table.primary_key)}

    def get_foreign_keys(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[ReflectedForeignKeyConstraint]:
        return [
            {
                "name": None,
                "constrained_columns": list(it.columns),
                "referred_schema": ".".join(it.schema) or None,
                "referred_table": it.table,
                "referred_columns": list(it.referenced),
                "options": {},
            }
            for it in self._table(connection, table_name, schema, info_cache=kw.get("info_cache")).references
        ]

    def get_indexes(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[ReflectedIndex]:
        """Indexes are the business of the sources, but SQLAlchemy reflects no table without asking."""
        self._table(connection, table_name, schema, info_cache=kw.get("info_cache"))
        return []

    @cache
    def _names(self, connection: Connection, schema: str | None, **kw: Any) -> Names:
        return self._ask(connection, lambda it: it.names(schema_path(schema)))

    @cache
    def _table(self, connection: Connection, name: str, schema: str | None, **kw: Any) -> Described:
        path = (*schema_path(schema), name)
        if (table := self._ask(connection, lambda it: it.table(path))) is None:
            raise exc.NoSuchTableError(".".join(path))
        return table

    def _ask(self, connection: Connection, question: Callable[[Reflection], _Answer]) -> _Answer:
        try:
            own = cast(plait.Connection, connection.connection.dbapi_connection)
            return own._use(lambda context: question(Reflection(context)))
        except plait.Error as error:
            raise exc.DBAPIError.instance(None, None, error, plait.Error, dialect=self) from error
