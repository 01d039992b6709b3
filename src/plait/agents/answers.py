"""What each tool answers, as JSON values."""

import decimal
import json
import math
import re
from collections.abc import Mapping
from typing import Any

from plait import embedded, errors
from plait.algebra.tables import fold
from plait.catalog.connection_state import schema_path
from plait.driver import conversion
from plait.driver.user_connection import UserConnection
from plait.engine.browsing import Browser, Relation
from plait.sql.temporary import read_change

Answer = dict[str, Any]
_MOST_TABLES = 500
_LONGEST_VALUE = 2000
"""In characters. A few long values could otherwise fill an agent's context."""
_TIMES = re.compile(
    r"""("[^"]*"|'[^']*')|\b(?:DATE|INTERVAL|TIME(?:STAMP)?(?:TZ)?(?:_[MN]?S| WITH TIME ZONE)?)(?=[,)\[]|$)"""
)
"""These types become text in DuckDB, since Python's have no months, nanoseconds or infinities. Quotes are skipped."""


def tables(connection: UserConnection, source: str | None, containing: str | None) -> Answer:
    def listed(browser: Browser) -> Answer:
        schemas = source and browser.schemas_beside([connection._runner.catalog.source(source).name])
        relations = browser.relations(schemas or None, columns=False)
        found = [it for it in relations if fold(containing or "") in fold(it.name)]
        note = found[_MOST_TABLES:] and f"Only {_MOST_TABLES} of {len(found)} tables are shown. Narrow the list."
        return {"tables": [_summary(it, browser) for it in found[:_MOST_TABLES]], **_present(note=note)}

    return connection.browse(listed)


def describe(connection: UserConnection, table: str) -> Answer:
    def described(browser: Browser) -> Answer:
        it = browser.relation(table)
        columns = [
            {
                "name": column.name,
                "type": column.type,
                "nullable": column.nullable and column.name not in it.primary_key,
            }
            | _present(description=column.comment)
            for column in it.columns
        ]
        keys = [
            {"columns": [*key.columns], "table": _name(key.schema, key.table, browser), "references": [*key.referenced]}
            for key in it.references
        ]
        rest = _present(primary_key=[*it.primary_key], foreign_keys=keys, definition=it.definition)
        return _summary(it, browser) | {"columns": columns} | rest

    return connection.browse(described)


def concepts(connection: UserConnection) -> Answer:
    schema = connection._runner.catalog.concepts.schema

    def concept(name: str) -> Answer:
        attributes = [
            {"name": schema.spelling(name, attribute)}
            | _present(description=schema.description(name, attribute), refers=places[0].term.refers)
            for attribute, places in schema.concepts[name].items()
        ]
        return {
            "name": schema.spelling(name),
            **_present(description=schema.description(name)),
            "attributes": attributes,
        }

    metrics = [
        {"name": metric.name, "value": metric.value} | _present(description=metric.description)
        for metric, *_ in schema.metrics.values()
    ]
    paths = {f"{path.start}.{path.end}": ".".join(path.words) for path in schema.paths}
    return {
        "concepts": [concept(name) for name in sorted(schema.concepts)],
        "metrics": metrics,
        **_present(paths=paths),
    }


def rows(connection: UserConnection, sql: str, most: int) -> Answer:
    with connection.execute(only_query(sql)) as cursor:
        result = cursor._open_result()
        first, typed = result.peek(most + 1), result.describe()
    columns = [{"name": name, "type": type_} for name, type_ in typed]
    texts = (_TIMES.sub(lambda it: it[1] or "VARCHAR", type_) for _, type_ in typed)
    items = [f"c{at}" if it == typed[at][1] else f"CAST(c{at} AS {it})" for at, it in enumerate(texts)]
    with conversion.relation_of(first, typed, connection.timezone) as relation:
        found = relation.project(", ".join(items)).fetchall()
    whole = [[_plain(value) for value in row] for row in found[:most]]
    shown = [[_shortened(value) for value in row] for row in whole]
    notes = [
        *[f"Only the first {most} rows are shown. Aggregate, filter, or page with ORDER BY and OFFSET."]
        * (len(found) > most),
        *[f"Values of more than {_LONGEST_VALUE} characters are cut, and end with [cut]."] * (shown != whole),
    ]
    return {"columns": columns, "rows": shown, "truncated": len(found) > most, **_present(note=" ".join(notes))}


def only_query(sql: str) -> str:
    if change := read_change(sql):
        raise errors.NotSupportedError(f"{change.command} would not outlast this call. Use WITH and full names.")
    return sql


def _summary(it: Relation, browser: Browser) -> Answer:
    named: Answer = {"name": _name(it.schema, it.name, browser), "kind": "view" if it.is_view else "table"}
    return named | _present(description=it.comment, estimated_rows=it.rows and round(it.rows))


def _name(schema: str, table: str, browser: Browser) -> str:
    """As a query writes it."""
    parts = (table,) if schema == browser.own_schema else (*schema_path(schema), table)
    is_plain = {
        part: re.fullmatch(r"[A-Za-z_]\w*", part) and fold(part) not in embedded.reserved_words() for part in parts
    }
    return ".".join(part if is_plain[part] else embedded.quote_name(part) for part in parts)


def _present(**fields: object) -> Answer:
    return {name: value for name, value in fields.items() if value}


def _plain(value: object) -> object:
    """What JSON cannot hold exactly becomes text: decimals, infinities, and integers beyond a double's 53 bits."""
    match value:
        case None | bool() | str():
            return value
        case int() | float():
            return value if (abs(value) < 2**53 if isinstance(value, int) else math.isfinite(value)) else str(value)
        case list() | tuple():
            return [_plain(each) for each in value]
        case Mapping():
            return {str(key): _plain(each) for key, each in value.items()}
        case bytes():
            return f"\\x{value.hex()}"
        case decimal.Decimal():
            return f"{value:f}"
    return str(value)


def _shortened(value: object) -> object:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}[cut]"
