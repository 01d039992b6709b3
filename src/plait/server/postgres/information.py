"""The functions that tell about the session, and about the objects in the catalog."""

from importlib.metadata import version

from plait.algebra import types
from plait.server.postgres import builtin, identifiers
from plait.server.postgres.context import UNKNOWN, Context, Rule, Rules, call, fill, unsupported
from plait.server.postgres.identifiers import looked_up
from plait.server.settings import DATABASE, spelled
from plait.server.types import pg_type
from plait.sql import syntax
from plait.sql.nodes import FunctionCall, Node, NoTable

_NOTHING = "CAST(NULL AS VARCHAR)"
_MODIFIER = """
    CASE WHEN b IS NULL OR b < 4 THEN '' WHEN a IN (1700, 1231) THEN printf('(%d,%d)', (b - 4) >> 16, (b - 4) & 65535)
    WHEN a IN (1042, 1043, 1014, 1015) THEN printf('(%d)', b - 4) ELSE '' END
"""
_SIZES = "WHEN abs(a) < {} THEN CAST(round(a / {}) AS HUGEINT) || ' {}'"
_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")
_SIZE = " ".join(_SIZES.format(10240 * 1024**it, 1024**it, unit) for it, unit in enumerate(_UNITS))
_READING = "SELECT|USAGE|CONNECT|EXECUTE|TEMP|TEMPORARY|MEMBER"


def _text(value: str | None) -> Node:
    return syntax.cast(syntax.null() if value is None else syntax.text(value), types.VARCHAR)


def _schemas(context: Context) -> list[str]:
    """The search path. Unlike in PostgreSQL, it may name a schema that does not exist."""
    return [*context.door.search_path] or ["public"]


def _current_schemas(node: FunctionCall, context: Context) -> Node:
    listed = call("list_value", *map(syntax.text, _schemas(context)))
    return fill("CASE WHEN a THEN list_prepend('pg_catalog', b) ELSE b END", node.arguments[0], listed)


def _version(node: FunctionCall, context: Context) -> Node:
    return _text(f"PostgreSQL {context.catalog.settings.get('server_version')} (Plait {version('plait')}), 64-bit")


def _process(node: FunctionCall, context: Context) -> Node:
    context.door.volatile()
    return syntax.integer(context.catalog.settings.process_id)


def _setting(node: FunctionCall, context: Context) -> Node:
    context.door.volatile()
    name, settings = context.required(node.arguments[0], "jit", "The name of a setting"), context.catalog.settings
    may_be_missing = node.arguments[1:] and _is_true(node.arguments[1], context)
    return _text(settings.all().get(spelled(name)) if may_be_missing else settings.get(name))


def _set(node: FunctionCall, context: Context) -> Node:
    """The setting changes while the query is rewritten, so the call must be one that runs exactly once."""
    context.door.volatile()
    if len(context.scopes) > 1 or not isinstance(context.scopes[0].source, NoTable):
        raise unsupported("set_config in a query that reads tables", "Use SET.")
    name, settings = context.required(node.arguments[0], "jit", "The name of a setting"), context.catalog.settings
    value, is_local = context.constant(node.arguments[1], ""), _is_true(node.arguments[2], context)
    if context.door.is_describing:
        return _text("")
    context.effects.append(lambda: settings.set(name, value, is_local))
    return _text(value)


def _is_true(node: Node, context: Context) -> bool:
    return context.required(node, "true", "This argument").lower() in ("true", "t", "on", "yes", "1")


def _lookup(table: str) -> Rule:
    def rule(node: FunctionCall, context: Context) -> Node:
        oid = node.arguments[0]
        if table == "view definitions" and context.class_of(oid) in ("text", "unknown"):
            oid = identifiers.cast(oid, "regclass", context)
        has_part = node.name == "col_description" or (node.name == "pg_get_indexdef" and node.arguments[1:])
        return looked_up(table, oid, context, node.arguments[1] if has_part else None)

    return rule


def _format_type(node: FunctionCall, context: Context) -> Node:
    oid, digits = syntax.cast(node.arguments[0], types.BIGINT), syntax.cast(node.arguments[1], types.INTEGER)
    name = fill(
        "coalesce(a, CASE WHEN b = 0 THEN '-' WHEN b > 0 THEN '???' END)", looked_up("type names", oid, context), oid
    )
    return fill(r"regexp_replace(a, '(\[\])?$', b || '\1')", name, fill(_MODIFIER, oid, digits))


def _type_of(node: FunctionCall, context: Context) -> Node:
    (value,), type_ = node.arguments, context.type_of(node.arguments[0])
    mark = context.mark_of(value)
    name = mark if mark in identifiers.KINDS else "unknown" if type_ == UNKNOWN else pg_type(type_).name
    oid = identifiers.cast(syntax.text(name), "regtype", context)
    # The value stays in the query, which it may make an aggregate.
    return context.marked(fill("CASE WHEN a IS NULL THEN b ELSE b END", value, oid), "regtype")


def _privilege(node: FunctionCall, context: Context) -> Node:
    """A user may read all that the catalog shows, and change nothing."""
    is_granted = fill(rf"regexp_matches(CAST(a AS VARCHAR), '(?i)(^|,)\s*({_READING})\s*(,|$)')", node.arguments[-1])
    if node.name not in ("has_table_privilege", "has_any_column_privilege", "has_column_privilege"):
        return is_granted
    table = identifiers.cast(node.arguments[-3 if node.name == "has_column_privilege" else -2], "regclass", context)
    return fill("CASE WHEN a IS NOT NULL THEN b END", looked_up("visibility", table, context), is_granted)


def _to_identifier(node: FunctionCall, context: Context) -> Node:
    return identifiers.cast(node.arguments[0], node.name.removeprefix("to_"), context, must_exist=False)


def _user(node: FunctionCall, context: Context) -> Node:
    return _text(context.catalog.settings.user)


RULES: Rules = {
    **dict.fromkeys(("current_user/0", "session_user/0", "user/0", "current_role/0"), _user),
    **dict.fromkeys(("current_database/0", "current_catalog/0"), f"CAST('{DATABASE}' AS VARCHAR)"),
    "current_schema/0": lambda node, context: _text(_schemas(context)[0]),
    "current_schemas/1": _current_schemas,
    "version/0": _version,
    "pg_backend_pid/0": _process,
    "pg_is_in_recovery/0": "false",
    **dict.fromkeys(("current_setting/1", "current_setting/2"), _setting),
    "set_config/3": _set,
    **dict.fromkeys(("pg_client_encoding/0", "getdatabaseencoding/0"), "CAST('UTF8' AS VARCHAR)"),
    "pg_encoding_to_char/1": f"CASE WHEN a = {builtin.UTF8} THEN 'UTF8' ELSE '' END",
    "pg_my_temp_schema/0": "CAST(0 AS UINTEGER)",
    "pg_is_other_temp_schema/1": "a IS NULL AND NULL",
    "pg_typeof/1": _type_of,
    "format_type/2": _format_type,
    **{f"to_{kind}/1": _to_identifier for kind in identifiers.KINDS},
    **{f"pg_get_viewdef/{count}": _lookup("view definitions") for count in (1, 2)},
    **{f"pg_get_constraintdef/{count}": _lookup("constraint definitions") for count in (1, 2)},
    **{f"pg_get_indexdef/{count}": _lookup("index definitions") for count in (1, 3)},
    **dict.fromkeys(("obj_description/1", "obj_description/2", "col_description/2"), _lookup("descriptions")),
    "pg_get_userbyid/1": _lookup("role names"),
    "pg_table_is_visible/1": lambda node, context: fill("a = 't'", looked_up("visibility", node.arguments[0], context)),
    # All types and functions are in pg_catalog.
    **{
        f"pg_{kind}_is_visible/1": "a IS NOT NULL"
        for kind in ("type", "function", "collation", "opclass", "conversion")
    },
    **{
        f"has_{kind}_privilege/{count + (kind == 'column')}": _privilege
        for kind in (
            "table",
            "any_column",
            "column",
            "schema",
            "database",
            "function",
            "sequence",
            "type",
            "tablespace",
        )
        for count in (2, 3)
    },
    **dict.fromkeys(("pg_has_role/2", "pg_has_role/3"), _privilege),
    # A federation has no defaults, sequences, rules, triggers, partitions or routines of its own, and stores no rows.
    **dict.fromkeys(
        """
        pg_get_expr pg_get_serial_sequence pg_get_ruledef pg_get_triggerdef pg_get_partkeydef pg_get_statisticsobjdef
        pg_get_partition_constraintdef pg_get_statisticsobjdef_columns pg_get_function_result pg_get_function_arguments
        pg_get_function_identity_arguments pg_get_functiondef pg_get_function_sqlbody shobj_description
        """.split(),  # noqa: SIM905
        _NOTHING,
    ),
    "pg_tablespace_location/1": "CAST('' AS VARCHAR)",
    "pg_partition_ancestors/1": "unnest(CAST([] AS UINTEGER[]))",
    "pg_relation_is_publishable/1": "false",
    **{
        f"pg_{kind}_size": "CAST(NULL AS BIGINT)"
        for kind in ("table", "relation", "total_relation", "indexes", "database", "tablespace")
    },
    "pg_stat_get_numscans/1": "CAST(0 AS BIGINT)",
    "pg_size_pretty/1": f"CASE {_SIZE} END",
}
