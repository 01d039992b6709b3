"""Finds a table's columns in a Parquet file, which may be older than a renaming, a new field or a wider type."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from plait.algebra import types
from plait.algebra.tables import distinct_names, fold
from plait.algebra.types import Family
from plait.embedded import quote_name, quote_text
from plait.sources.files.lakes.snapshots import NANOSECOND_TYPES, Field, Unreadable, text_of

_TIMESTAMPS = (types.TIMESTAMP, types.TIMESTAMPTZ, *NANOSECOND_TYPES)


@dataclass(frozen=True)
class Stored:
    """A column of a file, or a part of one."""

    name: str
    id: int | None
    kind: str
    type: str
    members: tuple["Stored", ...]


def stored(field: pa.Field, type_: DuckDBPyType) -> Stored:
    """Joins two views of a column. Only Arrow's has the field IDs, and DuckDB's has the types that it will read."""
    id_ = (field.metadata or {}).get(b"PARQUET:field_id")
    members: tuple[Stored, ...] = ()
    if type_.id in ("struct", "list", "map"):
        arrow = getattr(field.type, "storage_type", field.type)
        arrow = arrow.field(0).type if type_.id == "map" else arrow
        parts = (arrow.field(at) for at in range(arrow.num_fields))
        members = tuple(stored(part, own) for part, (_, own) in zip(parts, type_.children, strict=True))  # type: ignore[arg-type]
    return Stored(field.name, None if id_ is None else int(id_), type_.id, str(type_), members)


def column(field: Field, held: Sequence[Stored]) -> str:
    """The field as an expression over a file's columns, which have the names `c0`, `c1` and so on."""
    return _members([field], held, [f"c{at}" for at in range(len(held))], 0)[0]


def holds(field: Field, held: Sequence[Stored]) -> bool:
    return _position(field, held) is not None


def constant(value: object, type_: str) -> str:
    return f"CAST({'NULL' if (text := text_of(value, type_)) is None else quote_text(text)} AS {type_})"


def _position(field: Field, held: Sequence[Stored]) -> int | None:
    if field.id is not None and any(each.id is not None for each in held):
        return next((at for at, each in enumerate(held) if each.id == field.id), None)
    names = [each.name for each in held]
    if found := [at for at, name in enumerate(names) if name in field.stored_names]:
        return found[0]
    # Delta's names are case-insensitive, and Iceberg's are not.
    wanted = set(map(fold, field.stored_names)) if field.id is None else ()
    return next((at for at, name in enumerate(names) if fold(name) in wanted), None)


def _members(fields: Sequence[Field], held: Sequence[Stored], values: Sequence[str], depth: int) -> list[str]:
    return [
        constant(field.default, field.type)
        if (at := _position(field, held)) is None
        else _converted(values[at], held[at], field, depth)
        for field in fields
    ]


def _converted(value: str, held: Stored, field: Field, depth: int) -> str:
    """The expression is `value` itself where nothing has changed, so that DuckDB can skip row groups and members."""
    if held.kind == "null":
        return constant(None, field.type)
    if field.kind == "variant" and (
        held.kind == "variant" or {it.name for it in held.members} == {"metadata", "value"}
    ):
        variant = value if held.kind == "variant" else f"variant_bytes_to_variant({value}.metadata || {value}.value)"
        return f"CASE WHEN {value} IS NOT NULL THEN CAST({variant} AS JSON) END"
    if field.kind == "plain" and (converted := _plain(value, held.type, field.type)):
        return converted
    if field.kind != held.kind:
        raise Unreadable(f'its column "{field.name}" is of the type {field.type}, but a file has it as {held.type}')
    item = f"item{depth}"
    if field.kind == "struct":
        raw = [f"struct_extract_at({value}, {at + 1})" for at in range(len(held.members))]
        members = _members(field.members, held.members, raw, depth)
        names = distinct_names(member.name for member in field.members)
        if members == raw and names == [member.name for member in held.members]:
            return value
        pairs = ", ".join(f"{quote_name(name)}: {member}" for name, member in zip(names, members, strict=True))
        return f"CASE WHEN {value} IS NOT NULL THEN {{{pairs}}} END"
    raw = [item] if field.kind == "list" else [f"struct_extract({item}, '{part}')" for part in ("key", "value")]
    members = [_converted(*each, depth + 1) for each in zip(raw, held.members, field.members, strict=True)]
    if members == raw:
        return value
    if field.kind == "list":
        return f"list_transform({value}, lambda {item}: {members[0]})"
    entry = f"{{key: {members[0]}, value: {members[1]}}}"
    return f"map_from_entries(list_transform(map_entries({value}), lambda {item}: {entry}))"


def _plain(value: str, held: str, wanted: str) -> str | None:
    """None unless the formats allow a file to hold the wanted type in this way."""
    if held == wanted:
        return value
    if held in _TIMESTAMPS and wanted in (types.TIMESTAMP, types.TIMESTAMPTZ):
        # Both kinds count from 1970, whatever a file calls them. A cast would shift them by the session's zone.
        return f"{'make_timestamp' if wanted == types.TIMESTAMP else 'make_timestamptz'}(epoch_us({value}))"
    if (held, wanted) in ((types.BLOB, types.VARCHAR), (types.VARCHAR, types.BLOB)):
        return f"{'decode' if held == types.BLOB else 'encode'}({value})"
    if types.family(held) is types.family(wanted) is Family.EXACT:
        is_kept = types.digits(held)[1] <= types.digits(wanted)[1]
    elif wanted == types.DOUBLE:
        is_kept = held in (types.FLOAT, "TINYINT", "SMALLINT", types.INTEGER)
    else:
        is_kept = (held, wanted) in (
            *((each, types.VARCHAR) for each in ("JSON", types.UUID)),
            *((types.DATE, each) for each in (types.TIMESTAMP, "TIMESTAMP_NS")),
            *zip((types.TIMESTAMP, types.TIMESTAMPTZ), NANOSECOND_TYPES, strict=True),
            ("TIME WITH TIME ZONE", types.TIME),
            (types.BLOB, types.UUID),
            (types.UUID, types.BLOB),
        )
    return f"CAST({value} AS {wanted})" if is_kept else None
