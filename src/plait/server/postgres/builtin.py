"""The rows of the catalog that are the same in every federation: types, access methods and the like."""

import functools
import re

import pyarrow as pa

from plait import embedded
from plait.server.postgres.layout import LAYOUTS, lookup
from plait.server.settings import DATABASE
from plait.server.types import BY_OID, PgType

OWNER, OWN_DATABASE, HEAP, BTREE, TABLESPACE, COLLATION = 10, 16383, 2, 403, 1663, 100
"""Each session sees one role, its own user, and that role owns everything."""
SYSTEM_SCHEMAS = {"pg_catalog": 11, "information_schema": 13000}
UTF8 = 6

_UNTRAVELLED = (
    PgType(22, "int2vector", "int2vector", -1, "A", ""),
    PgType(24, "regproc", "regproc", 4, "N", ""),
    PgType(30, "oidvector", "oidvector", -1, "A", ""),
    PgType(705, "unknown", "unknown", -2, "X", ""),
    PgType(2205, "regclass", "regclass", 4, "N", ""),
    PgType(2206, "regtype", "regtype", 4, "N", ""),
    PgType(2249, "record", "record", -1, "P", ""),
    PgType(2278, "void", "void", 4, "P", ""),
    PgType(4089, "regnamespace", "regnamespace", 4, "N", ""),
    PgType(4096, "regrole", "regrole", 4, "N", ""),
)
TYPES = BY_OID | {each.oid: each for each in _UNTRAVELLED}


def _functions_of(type_: PgType) -> list[str]:
    """Clients tell an array by the names of the functions that read and write a type."""
    stem = "array" if type_.element else type_.name
    has_bar = re.fullmatch("array|date|time.*|interval|numeric|jsonb?|uuid|(var)?bit|record|void", stem)
    return [f"{stem}{'_' if has_bar else ''}{each}" for each in ("in", "out", "recv", "send")]


FUNCTIONS = {
    name: oid for oid, name in enumerate(sorted({it for each in TYPES.values() for it in _functions_of(each)}), 9000)
}


def collation_of(type_: PgType) -> int:
    return COLLATION if (type_.element or type_).category == "S" else 0


def storage_of(type_: PgType) -> str:
    return "x" if type_.size == -1 else "p"


def quoted(name: str) -> str:
    """As `quote_ident` gives it."""
    is_plain = re.fullmatch("[a-z_][a-z0-9_]*", name) and name not in reserved()
    return name if is_plain else embedded.quote_name(name)


@functools.cache
def _keywords() -> list[tuple[str, str]]:
    with embedded.scratch() as cursor:
        return cursor.execute(
            "SELECT keyword_name, min(keyword_category) FROM duckdb_keywords() GROUP BY 1 ORDER BY 1"
        ).fetchall()


@functools.cache
def reserved() -> frozenset[str]:
    """PostgreSQL also reserves the names that call a function without parentheses."""
    return embedded.reserved_words() | {"user", "current_user", "current_date", "current_time", "current_timestamp"}


def _types() -> pa.Table:
    names = "oid typname typlen typbyval typtype typcategory typelem typarray typstorage typcollation"
    rows = [
        (
            *(it.oid, it.name, it.size, 0 < it.size <= 8, "p" if it.category in "PX" else "b", it.category),
            *(it.element.oid if it.element else 0, it.array_oid, storage_of(it), collation_of(it)),
            *(FUNCTIONS[name] for name in _functions_of(it)),
        )
        for it in TYPES.values()
    ]
    constants = {"typisdefined": True, "typdelim": ",", "typalign": "i", "typtypmod": -1}
    return LAYOUTS["pg_type"].table(
        f"{names} typinput typoutput typreceive typsend", rows, typnamespace=11, typowner=OWNER, **constants
    )


@functools.cache
def table(name: str) -> pa.Table | None:
    """None if the table's rows depend on the federation or the session, or if it has none."""
    match name:
        case "pg_type":
            return _types()
        case "type names":
            return lookup({oid: each.sql_name for oid, each in TYPES.items()})
        case "function names":
            return lookup({oid: name for name, oid in FUNCTIONS.items()})
        case "pg_proc":
            return LAYOUTS[name].table(
                "proname oid", [*FUNCTIONS.items()], pronamespace=11, proowner=OWNER, prokind="f"
            )
        case "pg_am":
            return LAYOUTS[name].table("oid amname amtype", [(HEAP, "heap", "t"), (BTREE, "btree", "i")])
        case "pg_tablespace":
            return LAYOUTS[name].table("oid spcname spcowner", [(TABLESPACE, "pg_default", OWNER)])
        case "pg_collation":
            rows = [(COLLATION, "default", "d"), (950, "C", "c"), (951, "POSIX", "c")]
            constants = {"collnamespace": 11, "collowner": OWNER, "collisdeterministic": True, "collencoding": -1}
            return LAYOUTS[name].table("oid collname collprovider", rows, **constants)
        case "pg_database":
            names = (
                "oid datname datdba encoding datlocprovider datallowconn datconnlimit dattablespace datcollate datctype"
            )
            return LAYOUTS[name].table(
                names, [(OWN_DATABASE, DATABASE, OWNER, UTF8, "c", True, -1, TABLESPACE, "C", "C.UTF-8")]
            )
        case "pg_get_keywords":
            return LAYOUTS[name].table(
                "word catcode catdesc", [(word, kind[0].upper(), kind) for word, kind in _keywords()]
            )
        case "character_sets":
            names = "character_set_name character_repertoire form_of_use default_collate_catalog"
            return LAYOUTS[name].table(names, [("UTF8", "UCS", "UTF8", DATABASE)])
    return None
