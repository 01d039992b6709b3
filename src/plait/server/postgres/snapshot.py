"""The rows of the catalog that describe a federation's tables, as one user sees them at one moment."""

import functools
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import pyarrow as pa

from plait.algebra.tables import fold
from plait.embedded import quote_name
from plait.engine.browsing import Reference, Relation
from plait.server.postgres import builtin
from plait.server.postgres.builtin import OWNER, SYSTEM_SCHEMAS, quoted
from plait.server.postgres.layout import FIRST_VIEW, LAYOUTS, TABLES, lookup
from plait.server.types import PgType, modifier, pg_type

NEEDS_COLUMNS = ("pg_attribute", "pg_description", "descriptions", "pg_views", "view definitions")
"""The tables for which files must be read and views bound."""
_Key = TypeVar("_Key", str, tuple[str, str], tuple[str, str, str])
_FIRST_OID, _KINDS = 16384, 4
_SCHEMA, _RELATION, _INDEX, _CONSTRAINT = range(_KINDS)
_CLASS = TABLES["pg_class"].oid


def _numbered(names: Iterable[_Key], kind: int) -> dict[_Key, int]:
    """An OID comes from its object's name, and so is the same in every session. It fits a signed 32-bit integer."""
    found: dict[int, _Key] = {}
    for name in sorted(names):
        digest = int.from_bytes(hashlib.blake2b(repr(name).encode(), digest_size=8).digest())
        oid = _FIRST_OID + digest % (2**29 - 2**20) * _KINDS + kind
        while oid in found:
            oid += _KINDS
        found[oid] = name
    return {name: oid for oid, name in found.items()}


def namespace_oids(schemas: Iterable[str]) -> dict[str, int]:
    return _numbered(schemas, _SCHEMA) | SYSTEM_SCHEMAS


class Snapshot:
    def __init__(self, relations: Sequence[Relation], search_path: Sequence[str], user: str) -> None:
        """`search_path` has the schemas in which a plain name is looked for before it is in all sources."""
        self._user = user
        self._namespaces = namespace_oids({each.schema for each in relations})
        self._by_name = {(each.schema, each.name): each for each in relations}
        self._oids = _numbered(self._by_name, _RELATION)
        self._indexes = _numbered((name for name, it in self._by_name.items() if it.primary_key), _INDEX)
        self._relations = [(self._oids[name], it) for name, it in self._by_name.items()]
        self._keyed = [(oid, self._oids[name], self._by_name[name]) for name, oid in self._indexes.items()]
        uses = Counter(fold(name) for schema, name in self._by_name if "." not in schema)
        self._plain = {fold(it.name): it for it in relations if "." not in it.schema and uses[fold(it.name)] == 1}
        for schema in reversed(search_path):
            self._plain |= {fold(it.name): it for it in relations if fold(it.schema) == fold(schema)}

    def find(self, path: Sequence[str]) -> int | None:
        """The OID of the table or the index that a name means."""
        *schema, name = path
        objects = [
            *((oid, it, it.name) for oid, it in self._relations),
            *((oid, it, it.primary_key_name) for oid, _, it in self._keyed),
        ]
        found = [
            (own == name, oid)
            for oid, it, own in objects
            if fold(own) == fold(name)
            and (fold(it.schema) == fold(".".join(schema)) if schema else self._is_visible(it))
        ]
        return max(found)[1] if found else None

    def table(self, name: str) -> pa.Table:
        if name in LAYOUTS:
            names, rows, constants = getattr(self, f"_{name}")()
            return LAYOUTS[name].table(names, list(rows), **constants)
        return lookup(dict(getattr(self, f"_{name.replace(' ', '_')}")()))

    def _is_visible(self, it: Relation) -> bool:
        return self._plain.get(fold(it.name)) is it

    def _shown(self, it: Relation, name: str = "") -> str:
        return quoted(name or it.name) if self._is_visible(it) else f"{quoted(it.schema)}.{quoted(name or it.name)}"

    @functools.cached_property
    def _constraints(self) -> list[tuple[int, Relation, str, Reference | None]]:
        found = {(it.schema, it.name, it.primary_key_name): (it, None) for _, _, it in self._keyed} | {
            (it.schema, it.name, name): (it, key)
            for _, it in self._relations
            for name, key in zip(it.reference_names, it.references, strict=True)
            if (key.schema, key.table) in self._by_name
        }
        return [(oid, found[name][0], name[2], found[name][1]) for name, oid in _numbered(found, _CONSTRAINT).items()]

    def _pg_class(self) -> "_Table":
        def rows() -> Iterator[tuple[object, ...]]:
            for name, layout in TABLES.items():
                yield (
                    layout.oid,
                    name,
                    11,
                    "r" if layout.oid < FIRST_VIEW else "v",
                    0,
                    len(layout.letters),
                    -1,
                    False,
                    False,
                    "p",
                )
            # psql shows the foreign keys only of a table with triggers, as PostgreSQL enforces them by triggers.
            referenced = {(key.schema, key.table) for _, it in self._relations for key in it.references}
            for oid, it in self._relations:
                kind = ("v", 0) if it.is_view else ("r", builtin.HEAP)
                has = bool(it.primary_key), bool(it.references) or (it.schema, it.name) in referenced
                size = len(it.columns), -1 if it.rows is None else it.rows
                yield oid, it.name, self._namespaces[it.schema], *kind, *size, *has, "pt"[it.is_temporary]
            for oid, _, it in self._keyed:
                yield (
                    oid,
                    it.primary_key_name,
                    self._namespaces[it.schema],
                    "i",
                    builtin.BTREE,
                    len(it.primary_key),
                    -1,
                    False,
                    False,
                    "p",
                )

        names = "oid relname relnamespace relkind relam relnatts reltuples relhasindex relhastriggers relpersistence"
        access = [f"{quoted(self._user)}=r/{quoted(self._user)}"]
        return names, rows(), {"relowner": OWNER, "relispopulated": True, "relreplident": "d", "relacl": access}

    def _pg_attribute(self) -> "_Table":
        def row(oid: int, place: int, name: str, type_: PgType, digits: int, is_required: bool) -> tuple[object, ...]:
            return (
                oid,
                place,
                name,
                type_.oid,
                digits,
                is_required,
                type_.size,
                int(bool(type_.element)),
                builtin.storage_of(type_),
                builtin.collation_of(type_),
            )

        def rows() -> Iterator[tuple[object, ...]]:
            for layout in TABLES.values():
                yield from (row(layout.oid, place, *each, -1, False) for place, each in enumerate(layout.columns, 1))
            for oid, it in self._relations:
                for place, column in enumerate(it.columns, 1):
                    type_, is_key = (pg_type(column.type), modifier(column.type)), column.name in it.primary_key
                    yield row(oid, place, column.name, *type_, is_key or not column.nullable)
                    if is_key:
                        index = self._indexes[it.schema, it.name]
                        yield row(index, it.primary_key.index(column.name) + 1, column.name, *type_, False)

        names = "attrelid attnum attname atttypid atttypmod attnotnull attlen attndims attstorage attcollation"
        return names, rows(), {"attstattarget": -1, "attcacheoff": -1, "attalign": "i", "attislocal": True}

    def _pg_index(self) -> "_Table":
        rows = (
            (index, oid, count, count, _places(it, it.primary_key), *([[0] * count] * 3))
            for index, oid, it in self._keyed
            for count in [len(it.primary_key)]
        )
        flags = "indisunique indisprimary indimmediate indisvalid indisready indislive"
        names = "indexrelid indrelid indnatts indnkeyatts indkey indcollation indclass indoption"
        return names, rows, dict.fromkeys(flags.split(), True)

    def _pg_constraint(self) -> "_Table":
        def rows() -> Iterator[tuple[object, ...]]:
            for oid, it, name, key in self._constraints:
                own = oid, name, self._namespaces[it.schema], self._oids[it.schema, it.name]
                if key is None:
                    yield *own, "p", self._indexes[it.schema, it.name], 0, *"   ", _places(it, it.primary_key), None
                    continue
                target = key.schema, key.table
                columns = _places(it, key.columns), _places(self._by_name[target], key.referenced)
                yield *own, "f", self._indexes.get(target, 0), self._oids[target], *"aas", *columns

        names = "oid conname connamespace conrelid contype conindid confrelid confupdtype confdeltype confmatchtype"
        return f"{names} conkey confkey", rows(), {"convalidated": True, "conislocal": True, "connoinherit": True}

    def _pg_description(self) -> "_Table":
        return "objoid objsubid description", ((*key, text) for key, text in self._descriptions()), {"classoid": _CLASS}

    def _pg_tables(self) -> "_Table":
        rows = ((it.schema, it.name, bool(it.primary_key)) for _, it in self._relations if not it.is_view)
        return "schemaname tablename hasindexes", rows, {"tableowner": self._user}

    def _pg_views(self) -> "_Table":
        rows = ((it.schema, it.name, it.definition) for _, it in self._relations if it.is_view)
        return "schemaname viewname definition", rows, {"viewowner": self._user}

    def _pg_indexes(self) -> "_Table":
        rows = ((it.schema, it.name, it.primary_key_name, _index_definition(it)) for _, _, it in self._keyed)
        return "schemaname tablename indexname indexdef", rows, {}

    def _pg_stat_user_tables(self) -> "_Table":
        rows = ((oid, it.schema, it.name, round(it.rows or 0)) for oid, it in self._relations if not it.is_view)
        return "relid schemaname relname n_live_tup", rows, {}

    def _descriptions(self) -> Iterator[tuple[tuple[int, int], str]]:
        for oid, it in self._relations:
            comments = [it.comment, *(column.comment for column in it.columns)]
            yield from (((oid, place), text) for place, text in enumerate(comments) if text)

    def _relation_names(self) -> Iterator[tuple[int, str]]:
        yield from ((layout.oid, name) for name, layout in TABLES.items())
        yield from ((oid, self._shown(it)) for oid, it in self._relations)
        yield from ((oid, self._shown(it, it.primary_key_name)) for oid, _, it in self._keyed)

    def _qualified_names(self) -> Iterator[tuple[tuple[int, int], str]]:
        yield from (((oid, 0), name) for oid, name in self._relation_names())
        for oid, it in self._relations:
            for part, quote in enumerate((quoted, quote_name), 1):
                yield (oid, part), f"{quote(it.schema)}.{quote(it.name)}"

    def _visibility(self) -> Iterator[tuple[int, str]]:
        yield from ((layout.oid, "t") for layout in TABLES.values())
        for oid, it in (*self._relations, *((oid, it) for oid, _, it in self._keyed)):
            yield oid, "ft"[self._is_visible(it)]

    def _view_definitions(self) -> Iterator[tuple[int, str]]:
        return ((oid, it.definition) for oid, it in self._relations if it.definition)

    def _index_definitions(self) -> Iterator[tuple[tuple[int, int], str]]:
        for oid, _, it in self._keyed:
            yield from (
                ((oid, place), text) for place, text in enumerate([_index_definition(it), *map(quoted, it.primary_key)])
            )

    def _constraint_definitions(self) -> Iterator[tuple[int, str]]:
        for oid, it, _, key in self._constraints:
            if key is None:
                yield oid, f"PRIMARY KEY {_listed(it.primary_key)}"
            else:
                target = self._shown(self._by_name[key.schema, key.table])
                yield oid, f"FOREIGN KEY {_listed(key.columns)} REFERENCES {target}{_listed(key.referenced)}"


_Table = tuple[str, Iterable[Sequence[object]], dict[str, object]]
"""The arguments of `Layout.table`."""


def describes(name: str) -> bool:
    """Whether a snapshot has the rows of a table."""
    return hasattr(Snapshot, f"_{name.replace(' ', '_')}")


def _places(it: Relation, names: Sequence[str]) -> list[int]:
    places = {fold(column.name): place for place, column in enumerate(it.columns, 1)}
    return [places.get(fold(name), 0) for name in names]


def _listed(names: Sequence[str]) -> str:
    return f"({', '.join(map(quoted, names))})"


def _index_definition(it: Relation) -> str:
    table = f"{quoted(it.schema)}.{quoted(it.name)}"
    return f"CREATE UNIQUE INDEX {quoted(it.primary_key_name)} ON {table} USING btree {_listed(it.primary_key)}"
