"""Lists collections, and describes one by a sample of its documents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pymongo import MongoClient
from pymongo.client_session import ClientSession
from pymongo.collection import Collection

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.tables import Column, Listing, Table, TableName, fold
from plait.sources.config import SourceConfig
from plait.sources.mongodb import inference, raw
from plait.sources.mongodb.raw import Tag
from plait.sources.mongodb.shapes import Member, Shape, Stored

SAMPLED = 1000
"""So many documents are taken from a large collection's beginning, from its end, and at random."""
WHOLE = 20 * SAMPLED
"""A smaller collection is read whole, since the server would scan it to draw a sample."""
_MOST_BYTES = 16 << 20
"""Of each part of a sample."""
_OWN_DATABASES = ("admin", "config", "local")


@dataclass(frozen=True)
class Layout:
    keeps_collation: bool
    """A view cannot be asked under another collation than its own."""
    is_capped: bool
    indexed: frozenset[str] | None
    """The paths, at any depth, that are part of an index. None if any may be: in a view, or by a wildcard."""


def listing(client: MongoClient[Any], session: ClientSession, config: SourceConfig) -> Listing:
    own = config.address().database
    databases = [own] if own else [each for each in client.list_database_names(session) if each not in _OWN_DATABASES]
    tables = [
        TableName(config.name, database, name)
        for database in databases
        for name in client[database].list_collection_names(session, authorizedCollections=True)
        if not name.startswith("system.")
    ]
    return Listing(tuple(tables), (own,) if own else ())


def exists(client: MongoClient[Any], session: ClientSession, name: TableName) -> bool:
    return bool(client[name.schema].list_collection_names(session, {"name": name.name}, authorizedCollections=True))


def table(
    client: MongoClient[Any], session: ClientSession, config: SourceConfig, name: TableName, *, is_sharded: bool
) -> Table | None:
    database = client[name.schema]
    if (entry := next(database.list_collections(session, filter={"name": name.name}), None)) is None:
        return None
    collection, options, is_view = database[name.name], entry.get("options", {}), entry["type"] != "collection"
    collation = options.get("collation", {}).get("locale", "simple")
    limit = {"maxTimeMS": max(int(config.statement_timeout * 1000), 1)} if config.statement_timeout else {}
    rows = None if is_view else database.command("count", name.name, session=session)["n"]
    sample = b"".join(_sample(collection, session, rows, limit))
    members = _members(sample, name, config, is_view=is_view)
    kept = collation if is_view and collation != "simple" else ""
    columns = tuple(_column(name, member, kept) for member in members)
    # Different shards may hold the same _id, and the texts of different values may be equal.
    is_keyed = not is_sharded and any(each.key == "_id" and each.shape.is_required for each in members)
    listed = [] if is_view else list(collection.list_indexes(session))
    indexes, paths = _indexes(listed, members), frozenset(path for index in listed for path in index["key"])
    are_known = not is_view and not any(path.endswith("$**") for path in paths)
    layout = Layout(bool(kept), bool(options.get("capped")), paths if are_known else None)
    return Table(name, columns, ("_id",) * is_keyed, (), is_view, rows, indexes, layout=layout)


def _sample(collection: Collection[Any], session: ClientSession, rows: int | None, limit: Any) -> Iterator[bytes]:
    """The newest documents are the likeliest to have a new field. A view has no end but after all its work."""
    first: tuple[list[Any], Any] = ([{"$limit": SAMPLED}], {})
    others: list[tuple[list[Any], Any]] = [
        ([{"$limit": SAMPLED}], {"hint": {"$natural": -1}}),
        ([{"$sample": {"size": SAMPLED}}], {"allowDiskUse": True}),
    ]
    is_small = rows is None or rows <= WHOLE
    for stages, options in [([{"$limit": WHOLE}], {}) if is_small else first, *(others if rows else ())]:
        size = 0
        with collection.aggregate_raw_batches(stages, session, **options, **limit) as batches:
            while size < _MOST_BYTES and (batch := next(batches, None)) is not None:
                size += len(batch)
                yield batch
            if is_small and size < _MOST_BYTES and not batches.alive:
                return
        is_small = False


def _members(sample: bytes, name: TableName, config: SourceConfig, *, is_view: bool) -> tuple[Member, ...]:
    empty_document = b"\x05\0\0\0\0"
    documents = raw.documents(sample or empty_document)
    found = inference.members(documents, _declared(name, config.types))
    if found is None:
        raise config.error(
            errors.DataError,
            f"{name.source}.{name.name} has more than {inference.MOST_COLUMNS:,} different fields. Name those to "
            f'read with types = {{ "{name.name}.field" = "VARCHAR" }} under [sources.{name.source}].',
        )
    if not found:
        return (Member("_id", "_id", Shape(types.VARCHAR)),)
    is_required = not is_view and bool(sample) and (documents.fields()[b"_id"].tags != Tag.null).all()
    return tuple(
        replace(each, shape=replace(each.shape, is_required=True))
        if each.key == "_id" and is_required and each.shape.tags and types.is_key(each.shape.type)
        else each
        for each in found
    )


def _declared(name: TableName, overrides: Mapping[str, str]) -> dict[str, str]:
    """A key that names the database wins over one that does not."""
    found = {}
    for prefix in (f"{name.name}.", f"{name.schema}.{name.name}."):
        for key, type_ in overrides.items():
            if fold(key).startswith(fold(prefix)):
                found[fold(key[len(prefix) :])] = key[len(prefix) :], type_
    return dict(found.values())


def _column(table: TableName, member: Member, collation: str) -> Column:
    with embedded.scratch() as cursor:
        type_ = str(cursor.sqltype(member.shape.type))
    return Column(
        member.name, type_, not member.shape.is_required, Stored(table, member.key, "", collation, shape=member.shape)
    )


def _indexes(listed: Sequence[Mapping[str, Any]], members: tuple[Member, ...]) -> tuple[tuple[str, ...], ...]:
    """Those that can look up any value of a column, where text compares byte by byte."""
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
