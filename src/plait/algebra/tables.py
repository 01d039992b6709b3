"""What a source says about its tables."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar

Path = tuple[str, ...]
"""The parts of a dotted name."""

_ASCII_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


def fold(name: str) -> str:
    """A name as DuckDB compares it: only ASCII letters lose their case."""
    return name.lower() if name.isascii() else name.translate(_ASCII_LOWER)


def folded(path: Iterable[str]) -> Path:
    return tuple(map(fold, path))


def distinct_names(names: Iterable[str]) -> list[str]:
    """Number repeated column names as DuckDB does: `id`, `id_1`."""
    taken: dict[str, str] = {}
    numbers = Counter[str]()
    for name in names:
        candidate = name
        while fold(candidate) in taken:
            numbers[name] += 1
            candidate = f"{name}_{numbers[name]}"
        taken[fold(candidate)] = candidate
    return list(taken.values())


@dataclass(frozen=True, order=True)
class TableName:
    source: str
    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(part for part in (self.source, self.schema, self.name) if part)

    @property
    def shown_schema(self) -> str:
        """A source without schemas has `main`, as DuckDB does."""
        return self.schema or "main"


@dataclass(frozen=True, order=True)
class NativeName(TableName):
    """Names the answer to a query in the source's own language. On MongoDB, `name` is the collection that it reads."""

    query: str
    parameters: tuple[tuple[str | None, str], ...] = ()
    """The text and the type of each."""

    def __str__(self) -> str:
        return f"the native query of {self.source}"


@dataclass(frozen=True)
class Storage:
    """How a source keeps a column. Only that source's own code reads `type` and `collation`."""

    table: TableName
    name: str
    type: str
    collation: str = ""
    overridden: bool = False
    """The federation's `types` gave the column another type, so the source cannot compute with it."""
    overridden_by: str = ""
    """The fragmented table that gave it that type instead, if one did."""
    digits: tuple[int, int] | None = None
    """For a decimal whose scale is learned from data: the digits that it needs so far, before and after the point."""
    table_indexes: tuple[tuple[str, ...], ...] = field(default=(), compare=False, kw_only=True)
    """The stored names of the columns of each of the table's indexes, where the source's dialect needs them."""
    has_far_moments: ClassVar[bool] = True
    """Whether the source may hold dates and timestamps outside the years 1 to 9999."""


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    nullable: bool = True
    storage: Storage | None = None
    """None for a column that a subquery computes."""
    comment: str = field(default="", compare=False, repr=False)
    """The source's own, if it keeps any."""

    @property
    def stored_name(self) -> str:
        return (self.storage or self).name

    @property
    def is_overridden(self) -> bool:
        return self.storage is not None and self.storage.overridden


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    table: TableName
    referenced: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Table:
    """A table or view. Compared by identity: the catalog holds one per name until it is refreshed."""

    name: TableName
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    is_view: bool = False
    rows: float | None = None
    """The row count in the source's statistics, where it keeps any."""
    indexes: tuple[tuple[str, ...], ...] = ()
    """The columns of each index that can look up a key, the primary key's included."""
    files: int = 0
    """How many files held it when it was described."""
    layout: object = None
    """Whatever else the session needs to read the table, such as its files. Immutable and picklable."""
    is_open: bool = False
    """Its columns come from a sample, and other rows may have further fields or types. See `catalog.late_fields`."""
    is_starred: bool | None = None
    """For an open table in a query: whether a further field could change the result, as under `*`. None if unknown."""
    comment: str = ""
    definition: str = ""
    """For a view, also a materialized one, its text in the source's own SQL, if the source shows it to this login."""
    parent: TableName | None = None
    """For a partition or an inheritance child, the table whose rows include its own."""

    @functools.cached_property
    def starred(self) -> "Table":
        return replace(self, is_starred=True)

    @functools.cached_property
    def unstarred(self) -> "Table":
        return replace(self, is_starred=False)


@dataclass(frozen=True)
class Listing:
    """The tables of a source, and the schemas in which an unqualified name is looked for, in order."""

    tables: tuple[TableName, ...]
    default_schemas: tuple[str, ...]
    left_out: tuple[tuple[str, str], ...] = ()
    """Names that a user may take for tables, such as that of a file in an unknown format. Each has its reason."""
