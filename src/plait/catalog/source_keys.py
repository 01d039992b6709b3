"""Checks the keys of a `[sources.NAME]` table."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import duckdb

from plait import embedded, errors
from plait.catalog import entries
from plait.sources.config import CsvOptions


def _url(value: object, place: str) -> str:
    url = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(url, str) or not url.strip() or "\0" in url:
        raise errors.ProgrammingError(f"{place} must be a URL or a path.")
    return url


def _password(value: object, place: str) -> str | None:
    if value is not None and (not isinstance(value, str) or "\0" in value):
        raise errors.ProgrammingError(f"{place} must be a text in quotes.")
    return value


def _limit(value: object, place: str) -> float | None:
    return None if value is None or (value == 0 and value is not False) else entries.seconds(value, place)


def _forbidden(value: object, place: str) -> frozenset[str]:
    if not isinstance(value, list | tuple | set | frozenset):
        raise entries.wrong(place, 'a list such as ["join"]', value)
    return frozenset(entries.one_of("join", "aggregate", "key_filter")(each, f"each of {place}") for each in value)


def _cost(value: object, place: str) -> dict[str, float]:
    given = entries.checked(value, place, dict.fromkeys(COST_KEYS, entries.positive))
    return {COST_KEYS[key][0]: COST_KEYS[key][1](amount) for key, amount in given.items()}


def _types(value: object, place: str) -> dict[str, str]:
    written = list(_dotted(entries.table(value, place)))
    entries.distinct((column for column, _ in written), "keys")
    types: dict[str, str] = {}
    for column, type_ in written:
        if "." not in column.strip("."):
            raise entries.wrong(f"a key of {place}", 'of the form "table.column"', column)
        if column in types:
            raise errors.ProgrammingError(f'{place} gives "{column}" twice.')
        types[column] = checked_type(type_, f'"{column}" of {place}')
    return types


def checked_type(value: object, place: str) -> str:
    """The type as DuckDB prints it."""
    text = entries.text(value, place)
    with embedded.scratch() as cursor:
        try:
            type_ = cursor.sqltype(text)
        except duckdb.Error:
            type_ = None
        if type_ is None or type_.id == "null":
            names = [row[0].upper() for row in cursor.execute("SELECT type_name FROM duckdb_types()").fetchall()]
            hint = "" if (word := text.partition("(")[0].upper()) in names else errors.suggestion(word, names)
            raise entries.wrong(place, 'a DuckDB type such as "DECIMAL(18, 2)"', text, hint)
        return str(type_)


def _dotted(table: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """TOML reads the unquoted key `invoice.total` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{rest}", leaf) for rest, leaf in _dotted(value))
        else:
            yield key, value


def _delimiter(value: object, place: str) -> str:
    delimiter = "\t" if value == r"\t" else value
    if not isinstance(delimiter, str) or not 1 <= len(delimiter.encode()) <= 4 or set(delimiter) & set('\0\r\n"'):
        raise entries.wrong(place, 'a character such as ";"', value)
    return delimiter


def _encoding(value: object, place: str) -> str:
    name = entries.text(value, place)
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise entries.wrong(place, 'an encoding such as "utf-8", "utf-16" or "cp1252"', name) from None
    return name


def _date_format(value: object, place: str) -> str:
    text = entries.text(value, place)
    with embedded.scratch() as cursor, contextlib.suppress(duckdb.Error):
        cursor.execute(f"SELECT try_strptime('', {embedded.quote_text(text)})").fetchall()
        if "%" in text:
            return text
    raise entries.wrong(place, 'a format such as "%d.%m.%Y"', text)


def _null(value: object, place: str) -> str:
    return "" if value == "" else entries.text(value, place)


def _range(value: object, place: str) -> str:
    text = entries.text(value, place)
    if not re.fullmatch(r"(?i)\$?[A-Z]{1,3}(\$?[1-9]\d{0,6})?:\$?[A-Z]{1,3}(\$?[1-9]\d{0,6})?", text, re.ASCII):
        raise entries.wrong(place, 'a range of cells such as "B4:F20" or "B4:F"', text)
    return text


def _csv(value: object, place: str) -> CsvOptions:
    return CsvOptions(**entries.checked(value, place, _CSV_KEYS))


def _tables(value: object, place: str) -> dict[str, object]:
    tables = entries.table(value, place)
    return {
        name: entries.checked(keys, f'"{name}" of {place}', {"csv": _csv}).get("csv", CsvOptions())
        for name, keys in tables.items()
    }


_CSV_KEYS: dict[str, entries.Check] = {
    "delimiter": _delimiter,
    "decimal": entries.one_of(".", ","),
    "encoding": _encoding,
    "skip_rows": entries.at_least(0),
    "date_format": _date_format,
    "null": _null,
    "header": entries.flag,
    "quote": entries.one_of('"', "'", ""),
    "null_padding": entries.flag,
    "ignore_rows": partial(entries.texts, expected='a list such as ["Total"]'),
    "range": _range,
}
COST_KEYS: dict[str, tuple[str, Callable[[float], float], Callable[[float], float]]] = {
    "startup_ms": ("startup", lambda ms: ms / 1e3, lambda seconds: seconds * 1e3),
    "megabytes_per_second": (
        "byte",
        lambda rate: 1 / (rate * 1e6),
        lambda seconds: 1e-6 / seconds if seconds else math.inf,
    ),
    **{
        f"{kind}_ns": (kind, lambda ns: ns / 1e9, lambda seconds: seconds * 1e9)
        for kind in ("scan", "lookup", "join", "aggregate", "value")
    },
}
"""For each key of `cost`: its field of `Costs`, and the conversions to that and back."""
SOURCE_KEYS: dict[str, entries.Check] = {
    "url": _url,
    "password": _password,
    "schemas": partial(entries.texts, expected='a list such as ["public", "sales"]', may_be_empty=False),
    "native": entries.flag,
    "annotations": entries.path,
    "max_connections": entries.at_least(1),
    "connect_timeout": entries.seconds,
    "statement_timeout": _limit,
    "lock_timeout": _limit,
    "idle_timeout": _limit,
    "forbid": _forbidden,
    "max_scan_rows": entries.at_least(1, below=2**63),
    "cost": _cost,
    "types": _types,
    "csv": _csv,
    "tables": _tables,
}
