"""Lists collections, and describes one by a sample of its documents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pymongo import MongoClient
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.database import Database

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.tables import Column, Listing, NativeName, Table, TableName, fold
from plait.sources.config import SourceConfig
from plait.sources.mongodb import inference, raw
from plait.sources.mongodb.native import stages_of
from plait.sources.mongodb.raw import Tag
from plait.sources.mongodb.shapes import UNKNOWN, Member, MongoType

SAMPLED = 1000
"""So many documents are taken from a large collection's beginning, from its end, and at random."""
WHOLE = 20 * SAMPLED
"""A smaller collection is read whole, since the server would scan it to draw a sample."""
_MOST_BYTES = 16 << 20
"""The most that each of the three parts of a sample may take."""
_OWN_DATABASES = ("admin", "config", "local")
_EMPTY_DOCUMENT = b"\x05\0\0\0\0"
_NAMES_ONLY = {"nameOnly": True, "authorizedCollections": True}


@dataclass(frozen=True)
class Layout:
    collation: str
    """The locale of a view's collation, which no query can set aside. Empty if text can compare byte by byte."""
    indexed: frozenset[str] | None
    """The paths, at any depth, that are part of an index. None if any may be: in a view, or by a wildcard."""
    orders: tuple[tuple[str, ...], ...]
    """The paths of each index that holds all documents in the order of their values."""
    is_partial: bool
    """The collection has too many different fields, so its columns are only those that the user has named."""


def layout_of(table: Table) -> Layout:
    assert isinstance(table.layout, Layout)
    return table.layout


def listing(client: MongoClient[Any], session: ClientSession, config: SourceConfig) -> Listing:
    own = config.address().database
    tables = [
        TableName(config.name, database, entry["name"])
        for database in ([own] if own else _databases(client, session))
        for entry in _listed(client[database], session, "listCollections", **_NAMES_ONLY)
        if not entry["name"].startswith("system.")
    ]
    return Listing(tuple(tables), (own,) if own else ())


def exists(client: MongoClient[Any], session: ClientSession, name: TableName) -> bool:
    return bool(_listed(client[name.schema], session, "listCollections", filter={"name": name.name}, **_NAMES_ONLY))


def table(
    client: MongoClient[Any], session: ClientSession, config: SourceConfig, name: TableName, *, is_sharded: bool
) -> Table | None:
    database = client[name.schema]
    if not (entries := _listed(database, session, "listCollections", filter={"name": name.name})):
        return None
    (entry,), preference = entries, client.read_preference
    collection, options, is_view = database[name.name], entry.get("options", {}), entry["type"] != "collection"
    first = stages_of(name)
    is_view |= isinstance(name, NativeName)
    collation = options.get("collation", {}).get("locale", "simple")
    limit = {"maxTimeMS": max(int(config.statement_timeout * 1000), 1)} if config.statement_timeout else {}
    rows = None if is_view else database.command("count", name.name, read_preference=preference, session=session)["n"]
    sample = b"".join(_sample(collection, session, rows, limit, first))
    documents = raw.documents(sample or _EMPTY_DOCUMENT)
    members = _members(documents, name, config, has_ids=bool(sample) and not is_view)
    # Different shards may hold the same _id, and the texts of different values may be equal.
    is_keyed = not is_sharded and any(each.key == "_id" and each.shape.is_required for each in members)
    listed = [] if is_view else _listed(database, session, "listIndexes", name.name)
    indexes, paths = _indexes(listed, members), frozenset(path for index in listed for path in index["key"])
    are_known = not is_view and not any(path.endswith("$**") for path in paths)
    layout = Layout(
        collation if is_view and collation != "simple" else "",
        paths if are_known else None,
        tuple(tuple(index["key"]) for index in listed if _is_ordered(index)),
        is_partial=len(documents.fields().names()) > inference.MOST_COLUMNS,
    )
    columns = tuple(column(name, member, layout) for member in members)
    return Table(name, columns, ("_id",) * is_keyed, (), is_view, rows, indexes, layout=layout, is_open=True)


def column(table: TableName, member: Member, layout: Layout) -> Column:
    storage = MongoType(table, member.key, "", layout.collation, shape=member.shape)
    return Column(member.name, printed(member.shape.type), not member.shape.is_required, storage)


def printed(type_: str) -> str:
    """A type as DuckDB spells it."""
    with embedded.scratch() as cursor:
        return str(cursor.sqltype(type_))


def _databases(client: MongoClient[Any], session: ClientSession) -> list[str]:
    reply = client.admin.command(
        "listDatabases", nameOnly=True, read_preference=client.read_preference, session=session
    )
    return [each["name"] for each in reply["databases"] if each["name"] not in _OWN_DATABASES]


def _listed(database: Database[Any], session: ClientSession, command: str, value: Any = 1, **options: Any) -> list[Any]:
    """The driver's own methods for listing always ask the primary, whatever the read preference."""
    preference = database.read_preference
    return list(database.cursor_command(command, value, preference, session=session, cursor={}, **options))


def _sample(
    collection: Collection[Any], session: ClientSession, rows: int | None, limit: Any, before: list[Any]
) -> Iterator[bytes]:
    """The sampled documents. They include the newest, except for a view, which would have to be read to its end."""
    first: tuple[list[Any], Any] = ([{"$limit": SAMPLED}], {})
    others: list[tuple[list[Any], Any]] = [
        ([{"$limit": SAMPLED}], {"hint": {"$natural": -1}}),
        ([{"$sample": {"size": SAMPLED}}], {}),
    ]
    is_small = rows is None or rows <= WHOLE
    for stages, options in [([{"$limit": WHOLE}], {}) if is_small else first, *(others if rows else ())]:
        size, pipeline = 0, [*before, *stages]
        with collection.aggregate_raw_batches(pipeline, session, allowDiskUse=True, **options, **limit) as batches:
            while size < _MOST_BYTES and (batch := next(batches, None)) is not None:
                size += len(batch)
                yield batch
            if is_small and size < _MOST_BYTES and not batches.alive:
                return
        is_small = False


def _members(documents: raw.Values, name: TableName, config: SourceConfig, *, has_ids: bool) -> tuple[Member, ...]:
    found = inference.members(documents, _declared(name, config.types))
    if found is None:
        raise config.error(
            errors.DataError,
            f"{name.source}.{name.name} has more than {inference.MOST_COLUMNS:,} different fields. Name those to "
            f'read with types = {{ "{name.name}.field" = "VARCHAR" }} under [sources.{name.source}].',
        )
    if not found:
        return (Member("_id", "_id", UNKNOWN),)
    is_required = has_ids and (documents.fields()[b"_id"].tags != Tag.null).all()
    return tuple(
        replace(each, shape=replace(each.shape, is_required=True))
        if each.key == "_id" and is_required and each.shape.tags and types.is_key(each.shape.type)
        else each
        for each in found
    )


def _declared(name: TableName, overrides: Mapping[str, str]) -> dict[str, str]:
    """The overridden types of a collection's fields. A key that names the database wins over one that does not."""
    found = {}
    for prefix in (f"{name.name}.", f"{name.schema}.{name.name}."):
        for key, type_ in overrides.items():
            if fold(key).startswith(fold(prefix)):
                found[fold(key[len(prefix) :])] = key[len(prefix) :], type_
    return dict(found.values())


def _is_ordered(index: Mapping[str, Any]) -> bool:
    is_special = any(isinstance(kind, str) or path.endswith("$**") for path, kind in index["key"].items())
    return not (is_special or index.get("hidden") or index.keys() & {"partialFilterExpression", "collation"})


def _indexes(listed: Sequence[Mapping[str, Any]], members: tuple[Member, ...]) -> tuple[tuple[str, ...], ...]:
    """The columns of the indexes that can look up any value, with text compared byte by byte."""
    by_key, found = {each.key: each for each in members}, []
    for index in listed:
        if "partialFilterExpression" in index or index.get("hidden"):
            continue
        names = []
        for key, kind in index["key"].items():
            member = by_key.get(key)
            is_collated = member and "collation" in index and Tag.string in member.shape.tags
            if member is None or is_collated or (isinstance(kind, str) and kind != "hashed"):
                break
            names.append(member.name)
        found.append(tuple(names))
    return tuple(filter(None, found))
