"""PostgreSQL's functions of text, arrays and JSON that DuckDB lacks, or computes differently."""

import re
from dataclasses import replace
from functools import reduce

from plait import errors
from plait.algebra import types
from plait.server.postgres import patterns
from plait.server.postgres.casts import as_array, as_text, is_array_literal, printed_items
from plait.server.postgres.context import UNKNOWN, Context, Rule, Rules, call, fill, renamed, unsupported
from plait.server.postgres.identifiers import quoted
from plait.server.postgres.layout import VECTOR
from plait.server.postgres.spelling import ARROWS
from plait.sql import syntax
from plait.sql.nodes import Cast, Constant, FunctionCall, Node, Operator, Parameter

_QUOTED_TEXT = r"""
    CASE WHEN contains(CAST(a AS VARCHAR), '\') THEN 'E' ELSE '' END
    || '''' || replace(replace(CAST(a AS VARCHAR), '\', '\\'), '''', '''''') || ''''
"""
_FORMATS = {"s": "coalesce(CAST(a AS VARCHAR), '')", "I": "", "L": f"coalesce({_QUOTED_TEXT}, 'NULL')"}
_JOINED = "CASE WHEN a IS NOT NULL OR b IS NOT NULL THEN list_concat(a, b) END"
_JSON_TIMES = {
    "timestamp": "replace(CAST(a AS VARCHAR), ' ', 'T')",
    "timestamptz": r"regexp_replace(replace(CAST(a AS VARCHAR), ' ', 'T'), '[-+]\d\d$', '\0:00')",
}
_JSON_MEMBER = "CAST(to_json(a::VARCHAR) AS VARCHAR) || ':' || coalesce(CAST(to_json(b) AS VARCHAR), 'null')"
_JSON_OBJECT = """
    CASE WHEN list_count(a) < len(a) THEN error('A key of a JSON object cannot be NULL.')
    ELSE CAST('{' || array_to_string(a, ',') || '}' AS JSON) END
"""
_JSON_TYPE = """
    CASE json_type(a) WHEN 'VARCHAR' THEN 'string' WHEN 'UBIGINT' THEN 'number' WHEN 'BIGINT' THEN 'number'
    WHEN 'DOUBLE' THEN 'number' ELSE lower(json_type(a)) END
"""


def _as_integer(node: FunctionCall, context: Context) -> Node:
    """The type decides whether a sum of the results divides as an integer."""
    if node.name == "octet_length" and node.arguments and context.class_of(node.arguments[0]) != "bytea":
        node.path = ["strlen"]
    return context.widened(node, types.INTEGER)


def _substring(node: FunctionCall, context: Context) -> Node | None:
    """A start before the first character shortens the result, where DuckDB would count from the end."""
    text, start, *length = node.arguments
    may_match = node.name == "substring" and not length
    if may_match and context.class_of(start) in ("text", "unknown") and not context.is_open(start):
        return patterns.matching_part(text, start, context)
    for each in (start, *length):
        context.expect(each, types.INTEGER)
    node.arguments[1:] = [
        syntax.cast(it, types.INTEGER) if context.type_of(it) == UNKNOWN else it for it in (start, *length)
    ]
    if all((syntax.integer_value(each) or 0) > 0 for each in (start, *length)):
        return None
    first = "CASE WHEN b < 1 THEN 1 ELSE b END"
    count = """
        CASE WHEN c < 0 THEN error('The length of a substring cannot be negative.')
        WHEN b + c < 1 THEN 0 WHEN b < 1 THEN b + c - 1 ELSE c END
    """
    return fill(f"substring(a, {first}, {count})" if length else f"substring(a, {first})", *node.arguments)


def _concatenate(node: FunctionCall, context: Context) -> Node | None:
    arrays = [each for each in node.arguments if context.class_of(each) == "array"]
    if arrays and node.name == "||":
        type_ = context.type_of(arrays[0])
        parts = [
            as_array(it, type_) if it in arrays or is_array_literal(it) or it == syntax.null() else fill("[a]", it)
            for it in node.arguments
        ]
        return fill(_JOINED, *parts)
    if node.name == "||" and (classes := set(map(context.class_of, node.arguments))) & {"bytea", "json"}:
        if "json" in classes and "text" not in classes:
            raise unsupported("|| on JSON")
        return None
    node.arguments = [as_text(each, context, as_printed=node.name != "||") for each in node.arguments]
    return node


def _format(node: FunctionCall, context: Context) -> Node | None:
    if not node.arguments:
        return None
    format_, parts, place = context.required(node.arguments[0], "", "The first argument of format"), [], 0
    for match in re.finditer(r"%(?:(\d+)\$)?(.?)|[^%]+", format_, re.DOTALL):
        if match[2] in (None, "%"):
            parts.append(syntax.text(match[2] or match[0]))
            continue
        if match[2] not in _FORMATS:
            raise unsupported(f'"{match[0]}" in format', "It knows %s, %I and %L.")
        if not 0 < (place := int(match[1] or place + 1)) < len(node.arguments):
            raise errors.DataError("format has too few arguments.")
        text = as_text(node.arguments[place], context, as_printed=True)
        parts.append(quoted(text) if match[2] == "I" else fill(_FORMATS[match[2]], text))
    return reduce(lambda left, right: fill("a || b", left, right), parts, syntax.text(""))


def _array_operator(node: FunctionCall, context: Context) -> Node | None:
    if "json" in map(context.class_of, node.arguments):
        if node.name == "&&":
            return None
        raise unsupported(f"{node.name} on JSON", "Compare the values that ->> gives.")
    type_ = next((context.type_of(it) for it in node.arguments if not is_array_literal(it)), "VARCHAR[]")
    node.arguments = [as_array(each, type_) for each in node.arguments]
    if node.name == "&&":
        return node
    # No array contains a NULL. DuckDB would skip it.
    whole, part = node.arguments[:: 1 if node.name == "@>" else -1]
    return fill("list_has_all(a, b) AND (a IS NULL OR list_count(b) = len(b))", whole, part)


def _json(name: str) -> Rule:
    """JSON has its timestamps in ISO 8601."""

    def written(value: Node, context: Context) -> Node:
        return fill(_JSON_TIMES.get(context.class_of(value), "a"), value)

    def rule(node: FunctionCall, context: Context) -> Node:
        node.path, node.arguments = [name], [written(each, context) for each in node.arguments]
        if node.is_distinct:
            node.order_by = [replace(key, expression=written(key.expression, context)) for key in node.order_by]
        return call("to_json", node) if name == "list" else node

    return rule


def _json_object_agg(node: FunctionCall, context: Context) -> Node:
    key, value = node.arguments
    value = fill(_JSON_TIMES.get(context.class_of(value), "a"), value)
    node.path, node.arguments = ["list"], [fill(_JSON_MEMBER, as_text(key, context), value)]
    return fill(_JSON_OBJECT, node)


def _array_to_string(node: FunctionCall, context: Context) -> Node:
    array, *others = node.arguments
    items = 'list_transform(a, lambda "plait item": coalesce("plait item", c))' if others[1:] else "a"
    joined = f"CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN coalesce(array_to_string({items}, b), '') END"
    return fill(joined, printed_items(_flat(array, context), context), *others)


def _split_part(node: FunctionCall, context: Context) -> Node | None:
    """An empty separator leaves the text whole. DuckDB would split it into characters."""
    if isinstance(separator := node.arguments[1], Constant) and separator.text:
        return None
    whole = "CASE WHEN abs(c) = 1 THEN a ELSE left(a, c * 0) END"
    return fill(f"CASE WHEN b = '' THEN {whole} ELSE split_part(a, b, c) END", *node.arguments)


def _to_hex(node: FunctionCall, context: Context) -> Node:
    is_short = context.type_of(node.arguments[0]) == types.INTEGER
    return fill("right(lower(to_hex(a)), 8)" if is_short else "lower(to_hex(a))", *node.arguments)


def _bounds(node: FunctionCall, context: Context) -> Node:
    """An empty array has none. The vectors of the catalog count from 0."""
    first = int(context.mark_of(node.arguments[0]) != VECTOR)
    if node.name == "generate_subscripts":
        return fill(f"unnest(CAST(generate_series({first}, len(a) - {1 - first}) AS INTEGER[]))", *node.arguments)
    result = {"array_lower": str(first), "array_upper": f"len(a) - {1 - first}", "array_length": "len(a)"}[node.name]
    if syntax.integer_value(node.arguments[1]) != 1 and context.type_of(node.arguments[0]).endswith("][]"):
        raise unsupported("the second dimension of an array")
    return fill(f"CAST(CASE WHEN len(a) > 0 AND b = 1 THEN {result} END AS INTEGER)", *node.arguments)


def _flat(array: Node, context: Context) -> Node:
    depth = context.type_of(array).count("][")
    return fill(f"{'flatten(' * depth}a{')' * depth}", array)


def _series(node: FunctionCall, context: Context) -> Node:
    for each in node.arguments[:2]:
        context.expect(
            each, next((it for it in map(context.type_of, node.arguments[:2]) if it != UNKNOWN), types.BIGINT)
        )
    kinds = set(map(context.type_of, node.arguments))
    if types.DATE in kinds:
        type_ = types.TIMESTAMP if types.TIMESTAMP in kinds else types.TIMESTAMPTZ
        node.arguments[:2] = [syntax.cast(each, type_) for each in node.arguments[:2]]
    rows = call("unnest", node)
    return context.widened(rows, types.INTEGER) if kinds == {types.INTEGER} else rows


def _json_path(node: FunctionCall, context: Context) -> Node | None:
    """A key is never a path, as it is in DuckDB if it begins with `$` or `/`."""
    if not node.arguments:
        return None
    (value, *keys), name = node.arguments, node.name
    result = "json_extract_string" if name.endswith((">>", "_text")) else "json_extract"
    if name in ("->", "->>"):
        if (context.constant(keys[0], "") or "")[:1] not in ("$", "/"):
            return call(result, value, keys[0])
    elif name in ARROWS.values():
        keys = _items(keys[0], context)
    texts = [context.required(each, "", "A JSON path").replace("~", "~0").replace("/", "~1") for each in keys]
    if any(re.fullmatch(r"-\d+", each) for each in texts):
        raise unsupported("a negative index in a JSON path", "Use the operator ->.")
    return call(result, value, syntax.text("".join(f"/{each}" for each in texts) or "$"))


def _items(array: Node, context: Context) -> list[Node]:
    match array:
        case Operator("ARRAY", items) | FunctionCall(["list_value"], items):
            return items
        case Cast(inner) if not isinstance(inner, Parameter):
            return _items(inner, context)
    text = syntax.text(context.required(array, "{}", "A JSON path"))
    if not is_array_literal(text):
        raise unsupported("this JSON path", "Write it as '{a,b}' or as ARRAY['a', 'b'].")
    return _items(as_array(text, "VARCHAR[]"), context)


def _coded(node: FunctionCall, context: Context) -> Node:
    templates = {
        "hex": ("lower(hex(a))", "unhex(a)"),
        "base64": (
            r"regexp_replace(to_base64(a), '(.{76})', '\1' || chr(10), 'g')",
            "from_base64(replace(a, chr(10), ''))",
        ),
    }
    if (format_ := context.required(node.arguments[1], "hex", f"The format of {node.name}").lower()) not in templates:
        raise unsupported(f'the format "{format_}" of {node.name}', "It knows hex and base64.")
    return fill(templates[format_][node.name == "decode"], node.arguments[0])


RULES: Rules = {
    **dict.fromkeys(["length", "char_length", "character_length", "octet_length", "strpos", "position"], _as_integer),
    **dict.fromkeys(("substring/2", "substring/3", "substr/2", "substr/3"), _substring),
    **dict.fromkeys(("||/2", "concat", "concat_ws"), _concatenate),
    **dict.fromkeys(("encode/2", "decode/2"), _coded),
    "btrim": renamed("trim"),
    # DuckDB would also remove the no-break space and the other spaces of Unicode.
    **{f"{name}/1": f"{name.removeprefix('b')}(a, ' ')" for name in ("trim", "btrim", "ltrim", "rtrim")},
    "lpad/2": "lpad(a, b, ' ')",
    "rpad/2": "rpad(a, b, ' ')",
    # DuckDB would keep a combining mark after its letter.
    "reverse/1": "array_to_string(list_reverse(string_split(a, '')), '')",
    "to_hex/1": _to_hex,
    "split_part/3": _split_part,
    "sha256/1": "unhex(sha256(a))",
    "initcap/1": r"""
        array_to_string(list_transform(regexp_extract_all(a, '[\pL\pN]+|[^\pL\pN]+'),
        lambda "plait word": upper("plait word"[1]) || lower("plait word"[2:])), '')
    """,
    "format": _format,
    "quote_ident/1": lambda node, context: quoted(node.arguments[0]),
    "quote_literal/1": _QUOTED_TEXT,
    "quote_nullable/1": _FORMATS["L"],
    "parse_ident/1": """
        list_transform(regexp_extract_all(a, '"(?:[^"]|"")+"|[^." ]+'), lambda "plait name":
        CASE WHEN "plait name"[1] = '"' THEN replace("plait name"[2:-2], '""', '"') ELSE lower("plait name") END)
    """,
    "every/1": renamed("bool_and"),
    # Arrays
    **dict.fromkeys(("@>/2", "<@/2", "&&/2"), _array_operator),
    **dict.fromkeys(("array_lower/2", "array_upper/2", "array_length/2", "generate_subscripts/2"), _bounds),
    **dict.fromkeys(("generate_series/2", "generate_series/3"), _series),
    "cardinality/1": lambda node, context: fill("CAST(len(a) AS INTEGER)", _flat(node.arguments[0], context)),
    "array_cat/2": lambda node, context: fill(
        _JOINED, node.arguments[0], as_array(node.arguments[1], context.type_of(node.arguments[0]))
    ),
    "array_remove/2": 'list_filter(a, lambda "plait item": "plait item" IS DISTINCT FROM b)',
    **dict.fromkeys(("array_to_string/2", "array_to_string/3"), _array_to_string),
    "string_to_array/2": """
        CASE WHEN a = '' THEN [] WHEN b = '' AND a IS NOT NULL THEN [a] ELSE string_split(a, coalesce(b, '')) END
    """,
    "_pg_expandarray/1": """
        unnest(list_transform(a, lambda "plait item", "plait n": {'x': "plait item", 'n': CAST("plait n" AS INTEGER)}))
    """,
    # JSON
    **dict.fromkeys((f"{each}/2" for each in ("->>", *ARROWS.values())), _json_path),
}
for _kind in ("json", "jsonb"):
    RULES |= {
        f"{_kind}_extract_path": _json_path,
        f"{_kind}_extract_path_text": _json_path,
        f"{_kind}_build_object": _json("json_object"),
        f"{_kind}_build_array": _json("json_array"),
        f"{_kind}_agg/1": _json("list"),
        f"{_kind}_object_agg/2": _json_object_agg,
        f"{_kind}_array_length/1": "CAST(json_array_length(a) AS INTEGER)",
        f"{_kind}_array_elements/1": "unnest(json_extract(a, '$[*]'))",
        f"{_kind}_array_elements_text/1": "unnest(json_extract_string(a, '$[*]'))",
        f"{_kind}_typeof/1": _JSON_TYPE,
        f"to_{_kind}/1": _json("to_json"),
    }
