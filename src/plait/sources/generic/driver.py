"""What the generic tier needs from a way of reaching a database."""

import enum
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from plait.algebra.tables import Storage
from plait.sources.generic.facts import Facts
from plait.sources.readers.protocol import Reference

Columns = Sequence[pa.Array | Sequence[Any]]
"""A batch of rows, as Arrow arrays or as the driver's own values."""
HEXADECIMAL = "encode({}, 'hex')"
"""The conversion of a column of bytes that must travel as text."""


class Kind(enum.StrEnum):
    """What a source can be trusted to do with a column."""

    EXACT = enum.auto()
    """It compares the values as DuckDB does."""
    TEXT = enum.auto()
    """It compares them under some collation."""
    LABEL = enum.auto()
    """An enum, which compares as text only after a cast."""
    UUID = enum.auto()
    """Read as text. The source finds those that equal a well-formed one."""
    ROUGH = enum.auto()
    """A timestamp that may be finer than Plait's."""
    PLAIN = enum.auto()
    """It tells only which values are NULL."""
    OPAQUE = enum.auto()
    LOOSE = enum.auto()
    """No stored column has this kind. It marks one in a condition that is meant as the source understands it."""


@dataclass(frozen=True)
class GenericType(Storage):
    """`type` is a `Kind`."""

    spelled: str = ""
    is_padded: bool = False
    length: int | None = None
    conversion: str = "{}"


@dataclass(frozen=True)
class Field:
    name: str
    spelled: str
    """The name as a statement writes it."""
    type: str
    kind: Kind
    nullable: bool = True
    is_padded: bool = False
    length: int | None = None
    learns_scale: bool = False
    conversion: str = "{}"
    comment: str = ""


@dataclass(frozen=True)
class Described:
    spelled: str
    fields: Sequence[Field]
    stored_names: tuple[str, str]
    """The schema and the table, as the database's own catalog has them."""
    is_view: bool = False
    primary_key: Sequence[str] = ()
    foreign_keys: Sequence[Reference] = ()
    indexes: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Spelling:
    """The syntax in which databases differ."""

    quotes: tuple[str, str] = ('"', '"')
    before_alias: str = " AS "
    without_table: str = ""
    limits: tuple[str, ...] = (
        "SELECT {rest} LIMIT {rows}",
        "SELECT {rest} FETCH FIRST {rows} ROWS ONLY",
        "SELECT TOP {rows} {rest}",
    )
    """The ways to cut a result short that are worth trying."""


class Driver:
    """One connection, whose transactions are never committed. Its methods raise whatever its library does."""

    facts: Facts
    spelling: Spelling
    route: str
    """How the database is reached, in words."""

    def tables(self) -> list[tuple[str, str]]:
        """The schema and name of each table and view. The schema is empty for a driver that sees only one."""
        raise NotImplementedError

    def default_schemas(self) -> tuple[str, ...]:
        return ("",)

    def describe(self, schema: str, table: str) -> Described:
        raise NotImplementedError

    def describe_query(self, query: str) -> Sequence[Field]:
        """The columns of a query in parentheses."""
        raise NotImplementedError

    def execute(self, statement: str) -> None:
        raise NotImplementedError

    def batches(self, query: str, *, is_short: bool = False) -> Generator[Columns, None, None]:
        raise NotImplementedError

    def rollback(self) -> None:
        raise NotImplementedError

    def is_lost(self, error: Exception) -> bool:
        """Whether the error has ended the connection."""
        raise NotImplementedError

    def cancel(self) -> None:
        """Called from another thread."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """A short answer."""
        batches = self.batches(query, is_short=True)
        listed = ([it.to_pylist() if isinstance(it, pa.Array) else it for it in batch] for batch in batches)
        return [row for batch in listed for row in zip(*batch, strict=True)]

    def quoted(self, name: str) -> str:
        quote = self.facts.quote
        if self.facts.has_escapes:
            return quote + name.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote
        return quote + name.replace(quote, quote * 2) + quote
