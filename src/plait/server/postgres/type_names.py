"""Reads the name of a type as PostgreSQL does."""

from plait.server.postgres.context import Context
from plait.server.types import BY_OID
from plait.sql import syntax
from plait.sql.nodes import TypeName

_ALIASES = {
    **{each.sql_name: each.name for each in BY_OID.values()},
    "int": "int4",
    "float": "float4",
    "double": "float8",
    "decimal": "numeric",
    "dec": "numeric",
    "timestamp_s": "timestamp",
    "timestamp_ms": "timestamp",
}


def canonical(name: str) -> str:
    """The name in `pg_type`."""
    return _ALIASES.get(name, name)


def type_name(type_: TypeName, context: Context) -> str:
    """DuckDB's parser merges some types that PostgreSQL keeps apart, so this also looks at the query's text."""
    name, spelling = type_.path[-1].lower(), context.spelling(type_)
    if name == "float" and not spelling.startswith(("real", "float4")):
        return "float4" if type_.arguments and (syntax.integer_value(type_.arguments[0]) or 0) <= 24 else "float8"
    if name in ("varchar", "char") and spelling.startswith(("char", "nchar")) and "varying" not in spelling:
        return "bpchar"
    return canonical(name)
