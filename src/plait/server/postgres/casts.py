"""Casts, and the conversions that PostgreSQL makes without one."""

import decimal
import re
from dataclasses import replace

from plait import errors
from plait.algebra import types
from plait.server.postgres import identifiers
from plait.server.postgres.context import UNKNOWN, Context, fill, unsupported
from plait.server.postgres.type_names import type_name
from plait.server.types import BY_NAME, JSON, element_of, pg_type
from plait.sql import nodes, syntax
from plait.sql.nodes import Cast, Constant, Node, TypeName

_OPEN_NUMERIC = "DECIMAL(38,20)"
"""For a text or a float that is cast to `numeric` without a precision."""
_TEXTS = ("text", "varchar", "name", "char", "bpchar")
_ARRAY_ITEM = re.compile(
    r'\s*(?:"((?:[^"\\]|\\.)*+)"|((?:[^"\\{},\s]|\\.|\s++(?=[^,}]))++))\s*(?:,(?!\s*$)|$)', re.DOTALL
)
_TRUTH = """
    CASE WHEN lower(trim(a)) IN ('on', 'tr', 'tru', 'ye') THEN true
    WHEN lower(trim(a)) IN ('off', 'of', 'fa', 'fal', 'fals') THEN false ELSE CAST(trim(a) AS BOOLEAN) END
"""
_BYTES = r"""
    CASE WHEN starts_with(a, '\x') THEN unhex(a[3:]) WHEN NOT contains(a, '\') THEN encode(a)
    WHEN a IS NOT NULL THEN error('Write a bytea that has escapes in hexadecimal, such as \x00ff.') END
"""
_MOMENTS = {"now": "now()", "today": "today()", "tomorrow": "today() + 1", "yesterday": "today() - 1"}
_RESPELLINGS = {
    "interval": (r"(-)\s+(?=\d)|\+\s*(?=\d)", r"\1"),
    **dict.fromkeys(("timestamp", "timestamptz"), (r"(:[\d.]+)\s+(?=[-+]\d)", r"\1")),
}
"""Removes the spaces and signs that DuckDB refuses in '1 month - 1 day' and '2024-01-31 10:00:00 +02:00'."""
_FLOAT_TEXT = r"""
    CASE WHEN isnan(a) THEN 'NaN' WHEN isinf(a) THEN CASE WHEN a > 0 THEN 'Infinity' ELSE '-Infinity' END
    WHEN abs(a) >= {0} AND abs(a) < 1e16 THEN regexp_replace(printf('%.{1}e', a), '\.?0*e', 'e')
    ELSE regexp_replace(CAST(a AS VARCHAR), '\.0$', '') END
"""
# After a negative part PostgreSQL shows the sign of a positive one, and only 1 itself is singular.
_INTERVAL_TEXT = r"""
    regexp_replace(regexp_replace(replace(CAST(a AS VARCHAR), 'month', 'mon'), '-1 (year|mon|day)\b', '-1 \1s', 'g'),
    '(-\d+ \w+ )(\d)', '\1+\2', 'g')
"""
_ARRAY_TEXT = r"""
    '{' || array_to_string(list_transform(a, lambda "plait item": CASE WHEN b IS NULL THEN 'NULL'
    WHEN regexp_matches(b, '(?i)^(null)?$|[{},"\\\s]') THEN '"' || regexp_replace(b, '["\\]', '\\\0', 'g') || '"'
    ELSE b END), ',') || '}'
"""


def rewrite_cast(node: Cast, context: Context) -> Node:
    if node.is_try:
        return node
    value, type_ = node.operand, node.type
    if type_.path in (["list"], ["array"]) and isinstance(item := type_.arguments[0], TypeName):
        return _to_array(node, item, context)
    name, sizes = type_name(type_, context), [syntax.integer_value(each) or 0 for each in type_.arguments]
    if name in identifiers.KINDS:
        return identifiers.cast(value, name, context)
    if name not in BY_NAME:
        return node
    context.expect(value, BY_NAME[name].plait)
    if name in _TEXTS:
        return _to_text(value, name, sizes, context)
    if name == "numeric":
        return _to_numeric(value, sizes, context)
    if name == "bool" and context.class_of(value) in ("text", "unknown"):
        return fill(_TRUTH, syntax.cast(value, types.VARCHAR))
    if name == "bytea" and context.class_of(value) in ("text", "unknown"):
        return fill(_BYTES, value)
    if name == "time" and context.class_of(value) == "timestamptz":
        value = syntax.cast(value, types.TIMESTAMP)
    if isinstance(value, Constant) and name in _RESPELLINGS:
        text = re.sub(*_RESPELLINGS[name], value.text)
        value = value if text == value.text else syntax.text(text)
    if isinstance(value, Constant) and BY_NAME[name].category == "D":
        value = fill(_MOMENTS[word]) if (word := value.text.strip().lower()) in _MOMENTS else value
    # The cast itself is kept, since it has the position of a literal such as DATE '2020-01-01'.
    converted = replace(node, operand=value, type=syntax.find(syntax.cast(value, BY_NAME[name].plait), Cast)[0].type)
    context.may_vary(value)
    if digits := re.match(r"timestamp(?:tz)?\s*\(\s*([0-5])\s*\)", context.spelling(type_)):
        rounded = f"make_timestamp(round(epoch_us(a), {int(digits[1]) - 6}))"
        return fill(rounded if name == "timestamp" else f"timezone('UTC', {rounded})", converted)
    return converted


def _to_array(node: Cast, item: TypeName, context: Context) -> Node:
    name = type_name(item, context)
    if name not in BY_NAME:
        return node
    type_ = f"{BY_NAME[name].plait}[]"
    if name == "numeric" and item.arguments:
        type_ = f"{_decimal([syntax.integer_value(each) or 0 for each in item.arguments])}[]"
    converted = as_array(node.operand, type_)
    return syntax.cast(node.operand, type_) if converted is node.operand else converted


def literal_as(node: Node, type_: str) -> Node:
    """Gives a quoted literal or a NULL the type of a value beside it. A number keeps all its digits."""
    if isinstance(node, Constant) and node.kind == "STRING" and types.is_decimal(type_):
        return exact_number(node.text)
    return as_array(node, type_) if is_array_literal(node) and element_of(type_) else syntax.cast(node, type_)


def is_array_literal(node: Node) -> bool:
    return isinstance(node, Constant) and node.kind == "STRING" and node.text.lstrip().startswith("{")


def as_array(node: Node, type_: str) -> Node:
    """Reads a literal such as '{1,"a b",NULL}'. Any other node stays as it is."""
    if not is_array_literal(node):
        return node
    assert isinstance(node, Constant)
    body, position, items = node.text.strip()[1:-1].strip(), 0, []
    while position < len(body) and (match := _ARRAY_ITEM.match(body, position)):
        text = re.sub(r"\\(.)", r"\1", match[2] or match[1], flags=re.DOTALL)
        items.append(syntax.null() if (match[2] or "").upper() == "NULL" else syntax.text(text))
        position = match.end()
    if position < len(body) or not node.text.rstrip().endswith("}"):
        raise errors.DataError(f"'{node.text[:60]}' is not an array of one dimension, such as '{{1,2}}'.")
    return syntax.cast(nodes.FunctionCall(["list_value"], items), type_.replace(UNKNOWN, types.VARCHAR))


def _to_text(value: Node, name: str, sizes: list[int], context: Context) -> Node:
    text = as_text(value, context)
    text = syntax.cast(text, types.VARCHAR) if text is value else text
    if name == "bpchar" and sizes[:1] > [1]:
        raise unsupported("char(n), which pads its values with spaces,", "Cast to varchar(n) or text.")
    length = sizes[0] if sizes else 1 if name in ("char", "bpchar") else None
    return text if length is None else fill("left(a, b)", text, syntax.integer(length))


def as_text(value: Node, context: Context, *, as_printed: bool = False) -> Node:
    """The value's text where DuckDB's would differ, and otherwise the value. A boolean is printed as t or f."""
    if (named := identifiers.as_text(value, context)) is not None:
        return named
    return _text_of(value, context.type_of(value), as_printed)


def printed_items(array: Node, context: Context) -> Node:
    """The array with the text of each item in its place."""
    item = _text_of(syntax.column("plait item"), element_of(context.type_of(array)) or UNKNOWN, as_printed=True)
    return fill('list_transform(a, lambda "plait item": CAST(b AS VARCHAR))', array, item)


def _text_of(value: Node, type_: str, as_printed: bool) -> Node:
    if pg_type(type_) is JSON and type_ != JSON.plait:
        return fill("CAST(to_json(a) AS VARCHAR)", value)
    if (element := element_of(type_)) is not None:
        item = _text_of(syntax.column("plait item"), element, as_printed=True)
        return fill(_ARRAY_TEXT, value, syntax.cast(item, types.VARCHAR))
    if types.is_decimal(type_) and len(set(types.digits(type_))) == 1:
        return fill(r"regexp_replace(CAST(a AS VARCHAR), '^(-?)\.', '\10.')", value)
    template = {
        types.DOUBLE: _FLOAT_TEXT.format("1e15", 15),
        types.FLOAT: _FLOAT_TEXT.format("1e6", 6),
        types.INTERVAL: _INTERVAL_TEXT,
        types.BLOB: r"'\x' || lower(hex(a))",
        types.BOOLEAN: "left(CAST(a AS VARCHAR), 1)" if as_printed else None,
    }.get(type_)
    return fill(template, value) if template else value


def _to_numeric(value: Node, sizes: list[int], context: Context) -> Node:
    if isinstance(value, Constant) and value.kind == "STRING":
        value = exact_number(value.text)
    match context.class_of(value):
        case "float":
            digits = 6 if context.type_of(value) == types.FLOAT else 15
            return float_as_numeric(value, _decimal(sizes) if sizes else _OPEN_NUMERIC, digits)
        case "integer" if not sizes:
            digits = types.digits(context.type_of(value))[0]
            return context.widened(value, types.decimal(max(digits, 19), 0))
        case "numeric" if not sizes:
            return value
    return syntax.cast(value, _decimal(sizes) if sizes else _OPEN_NUMERIC)


def float_as_numeric(value: Node, type_: str, digits: int = 15) -> Node:
    """PostgreSQL keeps 15 digits, or 6 of a `real`, so that 0.1 + 0.2 becomes 0.3."""
    return fill(f"CAST(printf('%.{digits}g', CAST(a AS DOUBLE)) AS {type_})", value)


def exact_number(text: str) -> Node:
    """A decimal, also for a literal with an exponent, which DuckDB would take for a float."""
    try:
        number = decimal.Decimal(text.strip())
    except decimal.InvalidOperation:
        raise errors.DataError(f"'{text[:60]}' is not a number.") from None
    if not isinstance(exponent := number.as_tuple().exponent, int):
        raise unsupported(f"the numeric value {text}", "Cast it to double precision.")
    scale = max(-exponent, 0)
    precision = max(number.adjusted() + 1, 1) + scale
    if precision > types.MAX_PRECISION:
        return syntax.cast(syntax.text(text), types.DOUBLE)
    return syntax.cast(syntax.text(f"{number:f}"), types.decimal(precision, scale))


def _decimal(sizes: list[int]) -> str:
    """Beyond 38 digits, a value that does not fit is an error."""
    return types.decimal(min(sizes[0], types.MAX_PRECISION), sizes[1] if sizes[1:] else 0)
