"""Asks DuckDB for names, types and the values of constants, over tables that have no rows."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.queries import Literal
from plait.algebra.tables import Table
from plait.cancellation import checkpoint
from plait.embedded import quote_name
from plait.sql import syntax
from plait.sql.names import rename
from plait.sql.nodes import BaseTable, Cte, Node
from plait.sql.parameters import Parameters, inlined, used_in

Columns = tuple[tuple[str, str], ...]
"""Names with their types."""


@dataclass(frozen=True)
class Typed:
    """An operand of which only the type is known."""

    type: str


class Binder:
    """One thread at a time binds with it. Any thread may evaluate and convert constants, to check a kept plan."""

    def __init__(self, timezone: str) -> None:
        self.timezone = timezone
        self._cursor = embedded.scratch(timezone=self.timezone)
        self._evaluators: list[embedded.Instance] = []
        """Idle cursors for constants, so that a slow constant holds up no other thread."""
        self._shapes: dict[Columns, str] = {}

    def shape_of(self, table: Table) -> str:
        """The name of an empty table with the same columns."""
        return self._shape(tuple((column.name, column.type) for column in table.columns))

    def _shape(self, columns: Columns) -> str:
        if columns not in self._shapes:
            name = f"plait shape {len(self._shapes)}"
            self._cursor.execute(f"CREATE TEMP TABLE {quote_name(name)} AS {empty_query(columns)}")
            self._shapes[columns] = name
        return self._shapes[columns]

    def bind(self, sql: str, parameters: Parameters, known: Iterable[str] = ()) -> Columns:
        """`known` are columns to suggest for a mistyped one, where DuckDB has none."""
        # DuckDB cannot be interrupted while it binds.
        checkpoint()
        sql, given = inlined(sql, parameters)
        if "rowid" in sql.lower():
            sql = self._without_rowid(sql)
        try:
            relation = self._cursor.sql(sql, params=given or None)
            return tuple(zip(relation.columns, map(str, relation.types), strict=True))
        except (duckdb.Error, TypeError, OverflowError) as error:
            if "max_expression_depth" in (message := embedded.message_of(error)):
                raise errors.TooDeep from None
            raise _mistake(message, known) from None

    def bind_tree(self, query: Node, tables: Callable[[str], Columns | None], parameters: Parameters) -> Columns:
        """The columns of a query over `tables`, which gives the columns of a table by its name."""
        query, own = syntax.copied(query), {cte.name for cte in syntax.find(query, Cte)}
        for table in (each for each in syntax.find(query, BaseTable) if each.name not in own):
            if (columns := tables(table.name)) is None:
                raise errors.ProgrammingError(f'There is no table "{table.name}".')
            rename(table, self._shape(columns))
        return self.bind(syntax.show(query), used_in(query, parameters))

    def bind_part(self, query: Node, tables: Callable[[str], Columns | None], parameters: Parameters) -> Columns | None:
        """As `bind_tree`, for a subquery. None if it does not bind alone, as a correlated one does not."""
        try:
            return self.bind_tree(query, tables, parameters)
        except (errors.ProgrammingError, RecursionError):
            return None

    def parameter_types(self, sql: str) -> dict[str, str]:
        """The types that DuckDB infers for a query's parameters. Empty unless it can infer them all."""
        found = {}

        def note(part: dict[str, Any]) -> dict[str, Any]:
            if part.get("expression_class") == "BOUND_PARAMETER":
                found[part["identifier"]] = _type_name(part["return_type"])
            return part

        checkpoint()
        with contextlib.suppress(duckdb.Error):
            json.loads(self._cursor.execute("SELECT json_serialize_plan(?)", [sql]).fetchall()[0][0], object_hook=note)
        return {name: type_ for name, type_ in found.items() if type_}

    def evaluate(self, select: str, parameters: Iterable[tuple[str, object]]) -> list[Literal] | None:
        """The values of a SELECT of constants. None if one fails: the query itself finds out whether that matters."""
        sql, given = inlined(
            f"SELECT typeof(COLUMNS(*)), CAST(COLUMNS(*) AS VARCHAR) FROM ({select})", dict(parameters)
        )
        if "COLLATE" in select.upper():
            return None
        try:
            (row,) = self._rows(sql, given or None)
        except duckdb.Error:
            return None
        literals = [
            Literal(text, type_) for type_, text in zip(row[: len(row) // 2], row[len(row) // 2 :], strict=True)
        ]
        zoned = [each for each in literals if each.type == types.TIMESTAMPTZ]
        in_utc = self.convert(zoned, types.TIMESTAMPTZ) if zoned else []
        if in_utc is None:
            return None
        by_local = dict(zip(zoned, in_utc, strict=True))
        return [by_local.get(each, each) for each in literals]

    def convert(self, literals: Sequence[Literal], type_: str) -> list[Literal] | None:
        """The literals, which are all of one type, cast to `type_`; None if one cannot be."""
        cast = f"CAST(CAST(v AS {literals[0].type}) AS {type_})"
        try:
            sql = f"SELECT {as_text(cast, type_)} FROM unnest(CAST(? AS VARCHAR[])) AS t(v)"
            rows = self._rows(sql, [[each.text for each in literals]])
        except duckdb.Error:
            return None
        return [Literal(text, type_) for (text,) in rows]

    def close(self) -> None:
        for cursor in (self._cursor, *self._evaluators):
            cursor.close()

    def _without_rowid(self, sql: str) -> str:
        """Puts views in the place of the shapes. They bind more slowly, but have no `rowid`, like fetched tables."""
        for name in (name for name in self._shapes.values() if quote_name(name) in sql):
            view = quote_name(f"{name} view")
            self._cursor.execute(f"CREATE TEMP VIEW IF NOT EXISTS {view} AS FROM {quote_name(name)}")
            sql = sql.replace(quote_name(name), view)
        return sql

    def _rows(self, sql: str, parameters: object = None) -> list[tuple[Any, ...]]:
        try:
            cursor = self._evaluators.pop()
        except IndexError:
            cursor = embedded.scratch(timezone=self.timezone)
        try:
            return cursor.execute(sql, parameters).fetchall()
        finally:
            self._evaluators.append(cursor)


def _type_name(type_: dict[str, Any]) -> str | None:
    """From a type in DuckDB's JSON. None for the types that are best given as text."""
    name, details = type_["id"], type_["type_info"] or {}
    if name == "DECIMAL":
        return types.decimal(details["width"], details["scale"])
    if name == "LIST":
        return f"{_type_name(details['child_type']) or types.VARCHAR}[]"
    return None if details or name in ("UNKNOWN", "NULL", "INVALID", "ANY") else str(name)


def as_text(value: str, type_: str) -> str:
    if type_ == types.TIMESTAMPTZ:
        return f"CAST(timezone('UTC', {value}) AS VARCHAR) || CASE WHEN isfinite({value}) THEN '+00' ELSE '' END"
    return f"CAST({value} AS VARCHAR)"


def empty_query(columns: Iterable[tuple[str, str]]) -> str:
    items = ", ".join(f"CAST(NULL AS {type_}) AS {quote_name(name)}" for name, type_ in columns)
    return f"SELECT {items or 'NULL AS _'} WHERE false"


@functools.lru_cache(maxsize=4096)
def result_type(template: str, operands: tuple[Typed | str, ...]) -> str | None:
    """The type of a format string of SQL over operands. A text is a literal, which DuckDB types by its use."""
    columns = [(f"c{place}", each.type) for place, each in enumerate(operands) if isinstance(each, Typed)]
    texts = [f"c{place}" if isinstance(each, Typed) else f"({each})" for place, each in enumerate(operands)]
    with embedded.scratch() as cursor:
        try:
            return str(cursor.sql(f"SELECT {template.format(*texts)} FROM ({empty_query(columns)})").types[0])
        except duckdb.Error:
            return None


def _mistake(message: str, known: Iterable[str]) -> errors.Error:
    """Shortens DuckDB's error about an unknown name to one sentence and a suggestion."""
    unknown = re.match(r'Referenced column "?(.*?)"? (?:was )?not found (?:in|because the) FROM clause', message)
    aliased = re.match(r'Column "(.*?)" referenced that exists in the SELECT clause', message)
    missing = re.match(r'(?:Table|Values list) "(.*?)" does not have a column named "(.*?)"', message)
    candidates = [name.rpartition(".")[2] for name in re.findall(r'"(.*?)"', message.partition("Candidate")[2])]
    if unknown := unknown or aliased:
        nearest = errors.suggestion(unknown[1], set(known) - {unknown[1]} if aliased else candidates)
        return errors.UnknownColumn(f'There is no column "{unknown[1]}".{nearest}')
    if missing:
        nearest = errors.suggestion(missing[2], candidates or set(known) - {missing[2]})
        return errors.UnknownColumn(f'"{missing[1]}" has no column "{missing[2]}".{nearest}')
    return errors.ProgrammingError(message.partition(" Candidate functions:")[0])
