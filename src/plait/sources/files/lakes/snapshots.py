"""One state of a Delta or Iceberg table, in terms that suit both formats.

A *value* here is as both formats store it: a date is a count of days since 1970, and a timestamp one of microseconds.
"""

import datetime
import uuid
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from plait.algebra import moments, types
from plait.algebra.ranges import Ranges
from plait.algebra.tables import distinct_names
from plait.embedded import quote_name

Kind = Literal["plain", "struct", "list", "map", "variant"]
NANOSECOND_TYPES = ("TIMESTAMP_NS", "TIMESTAMPTZ_NS")


class Unreadable(Exception):
    """The table's files are damaged, or contradict each other. The message continues "X cannot be read: "."""


class Unsupported(Unreadable):
    """The table needs something that Plait does not have."""


@dataclass(frozen=True)
class Field:
    """A column, or a part of a nested one."""

    name: str
    type: str
    kind: Kind = "plain"
    members: tuple["Field", ...] = ()
    """A struct's fields, a list's element, or a map's key and value."""
    id: int | None = None
    """The field ID by which it is found in a Parquet file, if the table uses those."""
    stored_names: tuple[str, ...] = ()
    """The names by which it is found otherwise."""
    default: Any = None
    """Its value in files that were written before it was added."""


class DeletionVector(NamedTuple):
    """Where the bitmap of a file's deleted rows is: at an offset in another file, or in the metadata itself."""

    place: str | bytes
    offset: int
    size: int
    """Without the length before it and the checksum after it."""
    rows: int


@dataclass(frozen=True, eq=False)
class DataFile:
    path: str
    """A path on the disk, or the URL of an object in a bucket."""
    stamp: Hashable
    """Tells it from another file that once had the same path."""
    rows: int | None
    """Deleted rows count too."""
    constants: Mapping[str, Any]
    """The values of its partition columns, by their names."""
    vector: DeletionVector | None = None
    recorded_path: str = ""
    """The path as Iceberg's metadata and delete files spell it."""
    sequence: int = 0
    scope: int = 0
    """A number for its partition, or 0 if it has none."""


@dataclass(frozen=True, eq=False)
class DeleteFile:
    """An Iceberg file that lists deleted rows, by their positions or by the values of some `keys`."""

    file: DataFile
    keys: tuple[tuple[Field, ...], ...] = ()
    """Each key is a column, followed by the fields that lead to a value within it."""
    target: str | None = None
    """The recorded path of the only data file that it is about, if that is known."""


class Statistics(NamedTuple):
    """What the metadata says about one column of one file. The bounds need not be values of the column."""

    low: Any = None
    high: Any = None
    nulls: int | None = None
    nans: int | None = None
    bucket: tuple[Callable[[Any], int | None], int] | None = None
    """A hash function, and the result that it has for all of the values."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    fields: tuple[Field, ...]
    files: Sequence[DataFile]
    statistics: Callable[[Field], Iterable[Statistics]]
    """A column's statistics in each of the files."""
    deletes: Sequence[DeleteFile] = ()
    extents: dict[str, list[tuple[Ranges, Statistics]]] = field(default_factory=dict)
    """A cache of the values that a column may have in each file."""


class Lake(Protocol):
    def current(self) -> Snapshot:
        """The latest snapshot. It is the same object for as long as the table does not change."""


def nested_type(kind: Kind, members: Sequence[Field]) -> str:
    if kind == "struct":
        pairs = zip(distinct_names(member.name for member in members), members, strict=True)
        return f"STRUCT({', '.join(f'{quote_name(name)} {member.type}' for name, member in pairs)})"
    return f"{members[0].type}[]" if kind == "list" else f"MAP({members[0].type}, {members[1].type})"


def epoch(type_: str) -> int:
    """What to add to the value of a date or a timestamp to get the count that `moments` has for it."""
    return moments.EPOCH // moments.tick(type_)


def text_of(value: Any, type_: str) -> str | None:
    """The text that DuckDB casts to the value."""
    if isinstance(value, datetime.datetime) and type_ in NANOSECOND_TYPES:
        raise Unsupported("a column has a default value in nanoseconds, which pyiceberg would round")
    if isinstance(value, bytes):
        return str(uuid.UUID(bytes=value)) if type_ == types.UUID else "".join(f"\\x{byte:02X}" for byte in value)
    if not isinstance(value, int):
        return None if value is None else str(value)
    if type_ in moments.TYPES:
        return moments.literal(value + epoch(type_), type_).text
    if type_ in NANOSECOND_TYPES:
        seconds, fraction = divmod(value, 10**9)
        zone = "" if type_ == NANOSECOND_TYPES[0] else "+00"
        return f"{text_of(seconds * moments.SECOND, types.TIMESTAMP)}.{fraction:09}{zone}"
    return str((datetime.datetime.min + datetime.timedelta(microseconds=value)).time() if type_ == "TIME" else value)
