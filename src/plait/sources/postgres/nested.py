"""PostgreSQL's templates for JSON and arrays."""

import json
import re

from plait.algebra import types
from plait.algebra.functions.json import JSON, Steps, in_own_spelling, steps_of
from plait.algebra.queries import Call, Expr, Literal, Ref
from plait.sources.dialect import Dialect, Inexact, Templates, require
from plait.sources.json import PLAIN_NUMBER, Extraction, json_templates, repeats_key
from plait.sources.postgres.schema import Stamped
from plait.sources.postgres.types import PostgresType

_IS_JSON_VERSION = 160000
_MOST_HINTED = 20
_ITEMS = {"int2", "int4", "int8", "bool", "uuid", "date", "timestamp", "timestamptz", "text", "varchar"}
"""The kinds of items that compare as in DuckDB."""


def _stored(expr: Expr) -> tuple[Ref, Stamped, PostgresType]:
    if not isinstance(expr, Ref) or not isinstance(storage := expr.column.storage, Stamped) or storage.overridden:
        raise Inexact
    return expr, storage, PostgresType.parse(storage.type)


def _extraction(dialect: Dialect, source: Expr, steps: Steps) -> Extraction:
    """The path is written as people write it, so that an index on that expression serves it."""
    kind, misread = "json", []
    if source.type == JSON:
        ref, _, stored = _stored(source)
        kind, value, document = stored.kind, dialect.stored(ref), dialect.transported(ref)
    else:
        require(dialect.version >= _IS_JSON_VERSION)
        document = dialect.value(source)
        value, misread = f"({document})::json", [f"{document} IS NOT JSON"]
    if kind == "json":
        misread += [f"strpos({document}, {dialect.text(chr(92) + 'u')}) > 0", *repeats_key(document, steps)]
    text = None
    for step in steps:
        if step == 0 and kind == "jsonb":
            # The server takes a scalar for an array of itself.
            value, text = f"nullif({value} -> 0, {value})", None
        else:
            key = step if isinstance(step, int) else dialect.text(step)
            value, text = f"({value} -> {key})", f"({value} ->> {key})"
    text = text or f"({value} #>> '{{}}')"
    is_respelled = (
        f"CASE {kind}_typeof({value}) WHEN 'number' THEN {text} !~ '{PLAIN_NUMBER}' "
        "WHEN 'array' THEN true WHEN 'object' THEN true END"
    )
    return Extraction(document, f"{value}::text", text, is_respelled, " OR ".join(misread) or None)


def containment_hint(dialect: Dialect, condition: Expr) -> str | None:
    """For `=` or IN on a value in a `jsonb` with a GIN index, a weaker condition that the index serves."""
    match condition:
        case Call("=" | "in", (Call("json_text", (Ref() as ref, *_)) as extracted, *sought)) if (
            ref.type == JSON
            and getattr(ref.column.storage, "has_gin", False)
            and in_own_spelling(condition) != condition
        ):
            steps = steps_of(extracted)
            texts = [each.text for each in sought if isinstance(each, Literal) and each.text is not None]
        case _:
            return None
    values = [*map(json.dumps, texts), *(text for text in texts if _is_unquoted(text))]
    for step in reversed(steps):
        values = [f"[{value}]" if isinstance(step, int) else f"{{{json.dumps(step)}: {value}}}" for value in values]
    tests = [f"{dialect.stored(ref)} @> {dialect.text(value)}" for value in values]
    return f"({' OR '.join(tests)})" if 0 < len(tests) <= _MOST_HINTED else None


def _is_unquoted(text: str) -> bool:
    """Whether the text may also come from a boolean or an integer."""
    return text in ("true", "false") or re.fullmatch("-?[1-9][0-9]*", text) is not None


def _array(dialect: Dialect, items: Expr) -> str:
    ref, _, stored = _stored(items)
    require(stored.dimensions == 1 and ref.type.endswith("[]"))
    return dialect.stored(ref)


def _list_contains(dialect: Dialect, call: Call) -> str:
    """Unlike `= ANY`, `@>` is false and not NULL beside a NULL item, and a GIN index serves it."""
    (_, storage, stored), sought = _stored(call.args[0]), call.args[1]
    item, name = call.args[0].type.removesuffix("[]"), "text" if stored.kind in ("bpchar", "enum") else stored.kind
    require(name in _ITEMS and (sought.type == item or _is_within(sought, item)))
    array, value = f"{_array(dialect, call.args[0])}::{name}[]", dialect.value(sought)
    array = f'({array} COLLATE "C")' if storage.collation == "own" else array
    # The extension intarray has an operator of this name for `int4[]`, which fails on a NULL item.
    test = f"({array} {'OPERATOR(pg_catalog.@>)' if name == 'int4' else '@>'} ARRAY[{value}]::{name}[])"
    if isinstance(sought, Literal):
        return test
    return f"CASE WHEN {value} IS NOT NULL THEN {test} WHEN cardinality({array}) = 0 THEN false END"


def dimensions_guard(dialect: Dialect, ref: Ref, complaint: str) -> str | None:
    if not ref.type.endswith("[]") or _stored(ref)[2].dimensions > 1:
        return None
    array = dialect.stored(ref)
    return (
        f"(CASE WHEN array_ndims({array}) > 1 THEN ({dialect.text(complaint)} || {array}::text)::int4 ELSE 0 END <> 1)"
    )


def _is_within(number: Expr, type_: str) -> bool:
    if not (types.is_integer(number.type) and types.is_integer(type_)):
        return False
    low, high = [int(number.text or 0)] * 2 if isinstance(number, Literal) else types.limits(number.type)
    return types.limits(type_)[0] <= low and high <= types.limits(type_)[1]


TEMPLATES: Templates = {
    **json_templates(_extraction),
    "list_contains": _list_contains,
    "list_length": lambda dialect, call: f"cardinality({_array(dialect, call.args[0])})",
    "list_count": lambda dialect, call: f"cardinality(array_remove({_array(dialect, call.args[0])}::text[], NULL))",
}
