"""`regclass` and its like: OIDs that are written and shown as the names of their objects."""

import re

from plait.algebra import types
from plait.algebra.tables import fold
from plait.server import lexer
from plait.server.postgres import builtin
from plait.server.postgres.context import Context, fill
from plait.server.postgres.layout import TABLES, VECTOR
from plait.server.postgres.type_names import canonical
from plait.server.sqlstate import Refusal
from plait.sql import syntax
from plait.sql.nodes import Node, SelectNode, SubqueryExpression

KINDS = {
    "regclass": ("relation names", "42P01", "table"),
    "regtype": ("type names", "42704", "type"),
    "regproc": ("function names", "42883", "function"),
    "regnamespace": ("schema names", "3F000", "schema"),
    "regrole": ("role names", "42704", "role"),
}
"""For each type: the table of its names, and the code and the word for an unknown one."""
_OID = "UINTEGER"
_TYPES = {each.name: each for each in builtin.TYPES.values()}


def looked_up(table: str, oid: Node, context: Context, part: Node | None = None) -> Node:
    """The text that a table of the catalog has for an OID, or NULL."""
    context.expect(oid, types.BIGINT)
    condition = fill('"plait oid" = CAST(a AS BIGINT) AND "plait part" = b', oid, part or syntax.integer(0))
    return SubqueryExpression("SCALAR", SelectNode([fill('min("plait text")')], context.table(table), condition))


def cast(value: Node, kind: str, context: Context, *, must_exist: bool = True) -> Node:
    if context.class_of(value) not in ("text", "unknown"):
        return context.marked(syntax.cast(value, _OID), kind)
    context.expect(value, types.VARCHAR)
    if (text := context.constant(value, "0")) is None:
        return context.marked(_by_name(value, kind, context), kind)
    oid = int(text) if re.fullmatch("[0-9]{1,10}", text) else _find(text, kind, context)
    if oid is None and must_exist:
        raise Refusal(KINDS[kind][1], f'There is no {KINDS[kind][2]} "{text}".')
    return context.marked(syntax.cast(syntax.null() if oid is None else syntax.integer(oid), _OID), kind)


def _by_name(name: Node, kind: str, context: Context) -> Node:
    """For a computed name, which is spelled as `quote_ident` or `format('%I.%I')` would."""
    table = "qualified names" if kind == "regclass" else KINDS[kind][0]
    found = SelectNode([fill('min("plait oid")')], context.table(table), fill('"plait text" = a', name))
    checked = f"coalesce(a, CASE WHEN b IS NOT NULL THEN error('There is no {KINDS[kind][2]} ' || b || '.') END)"
    return fill(checked, SubqueryExpression("SCALAR", found), name)


def _find(text: str, kind: str, context: Context) -> int | None:
    path = [each.value for each in lexer.tokens(text) if each.kind in ("word", "name")] or [""]
    is_system = path[:-1] in ([], ["pg_catalog"])
    match kind:
        case "regtype":
            name = canonical(" ".join(fold(each) for each in path if each != "pg_catalog"))
            type_ = _TYPES.get(name)
            return (type_.array_oid if text.rstrip().endswith("]") else type_.oid) if type_ else None
        case "regproc":
            return builtin.FUNCTIONS.get(path[-1]) if is_system else None
        case "regrole":
            return builtin.OWNER if path == [context.catalog.settings.user] else None
        case "regclass" if is_system and path[-1] in TABLES:
            return TABLES[path[-1]].oid
    context.door.volatile()
    if context.door.is_describing:
        return 0
    if kind == "regnamespace":
        return context.catalog.namespaces(context.door).get(".".join(path))
    return context.catalog.snapshot(context.door).find(path)


def as_text(value: Node, context: Context) -> Node | None:
    """None for a value of any other type."""
    if (mark := context.mark_of(value)) == VECTOR:
        return fill("array_to_string(a, ' ')", value)
    if mark not in KINDS:
        return None
    name = looked_up(KINDS[mark][0], value, context)
    return fill("coalesce(a, CASE WHEN b = 0 THEN '-' ELSE CAST(b AS VARCHAR) END)", name, value)


def quoted(name: Node) -> Node:
    """`quote_ident`"""
    template = """
        CASE WHEN regexp_full_match(a, '[a-z_][a-z0-9_]*') AND NOT contains(b, ' ' || a || ' ') THEN a
        ELSE '"' || replace(a, '"', '""') || '"' END
    """
    return fill(template, syntax.cast(name, types.VARCHAR), syntax.text(f" {' '.join(sorted(builtin.reserved()))} "))
