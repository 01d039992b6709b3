"""What a third party implements to add a kind of source. `plait.extension` exports it."""

import abc
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa


@dataclass(frozen=True)
class Entry:
    """What the federation says about a source."""

    name: str
    url: str = field(repr=False)
    password: str | None = field(repr=False)
    """From the key `password`, which wins over one in the URL."""
    folder: Path
    """What relative paths start from."""
    connect_timeout: float


class Reference(NamedTuple):
    """A foreign key."""

    columns: Sequence[str]
    table: str
    referenced: Sequence[str]


@dataclass(frozen=True)
class Description:
    schema: pa.Schema
    filterable: Collection[str] = ()
    """The columns on which `scan` wants filters."""
    primary_key: Sequence[str] = ()
    foreign_keys: Sequence[Reference] = ()
    rows: float | None = None
    """An estimate."""
    comment: str = ""
    column_comments: Mapping[str, str] = field(default_factory=dict)


class Filter(NamedTuple):
    """A condition that every wanted row meets. The value is of the column's type, and a list of such for `in`."""

    column: str
    op: Literal["in", "<", "<=", ">", ">="]
    value: Any


class Reader(abc.ABC):
    """One connection to a source. One thread uses it at a time, though not always the same one."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    @abc.abstractmethod
    def tables(self) -> Iterable[str]: ...

    @abc.abstractmethod
    def describe(self, table: str) -> Description: ...

    @abc.abstractmethod
    def scan(self, table: str, columns: Sequence[str], filters: Sequence[Filter]) -> Iterable[pa.RecordBatch]:
        """Batches with at least these columns, and at least the rows that meet all the filters.

        A column may come as text instead of in its type. Plait checks every condition again.
        """

    def cancel(self) -> None:  # noqa: B027
        """From another thread: make a call that is waiting for the source return or raise."""

    def close(self) -> None:  # noqa: B027
        pass
