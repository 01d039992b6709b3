"""Reads the federation file, and the sources that are given in its place."""

import functools
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import duckdb

from plait import embedded, errors
from plait.algebra.tables import fold
from plait.catalog import entries, patterns
from plait.catalog.annotations import read_annotation
from plait.catalog.annotations.rules import read_rules
from plait.catalog.annotations.unity_sources import read_sources
from plait.catalog.documents import toml_document
from plait.catalog.fragment_file import DeclaredTable, expanded, read_tables
from plait.catalog.link_file import read_links
from plait.catalog.settings import checked_settings
from plait.catalog.type_names import checked_type
from plait.sources.config import CsvOptions, SourceConfig
from plait.sources.kinds import Connect
from plait.unify.concepts.declarations import Annotation, Rules
from plait.unify.links import Link

_SECTIONS = ("settings", "sources", "views", "tables", "links", "resolve", "identity")
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


@dataclass(frozen=True)
class SourceEntry:
    name: str
    written: SourceConfig = field(repr=False)
    """With `${NAME}` still standing in its URL and password."""
    annotation: Annotation | None = field(default=None, repr=False)
    annotation_file: Path | None = None
    pattern: str = ""
    values: patterns.Values = field(default_factory=dict)
    """For one of the sources that `each` declares, the name as it was written, and what was put into it."""
    connect: Connect | None = None
    """In the place of the wrapper that the URL names."""

    def config(self) -> SourceConfig:
        """Reads the environment, so that an unset variable fails only the queries that need this source."""
        url, password = self.written.url, self.written.password
        return replace(self.written, url=self._url(url), password=password and self._expanded(password))

    def _url(self, url: str) -> str:
        # What a variable gives to the login is a value, in which `@`, `/` and `%` have no meaning.
        if login := re.match(r"([^:/]+://)([^/]*)(@.*)", url, re.DOTALL):
            escaped = _VARIABLE.sub(lambda variable: quote(self._value(variable), safe=""), login[2])
            return self._expanded(login[1]) + escaped + self._expanded(login[3])
        return self._expanded(url)

    def _expanded(self, text: str) -> str:
        return _VARIABLE.sub(self._value, text)

    def _value(self, variable: re.Match[str]) -> str:
        if (value := os.environ.get(variable[1])) is None:
            raise errors.OperationalError(
                f'Source "{self.name}" needs the environment variable {variable[1]}, which is not set.', self.name
            )
        return value


@dataclass(frozen=True)
class Federation:
    settings: Mapping[str, object] = field(default_factory=dict)
    """Only those that the file gives, checked, with absolute paths."""
    sources: tuple[SourceEntry, ...] = ()
    views: Mapping[str, str] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)
    links: tuple[Link, ...] = ()
    tables: tuple[DeclaredTable, ...] = ()

    def with_sources(self, added: Sequence[SourceEntry]) -> "Federation":
        """They replace their namesakes. Patterns among the fragments are expanded too."""
        names, replaced = {fold(each.name) for each in added}, {fold(each.pattern) for each in added if each.pattern}
        kept = [each for each in self.sources if fold(each.pattern) not in replaced]
        known = defaultdict(list)
        for entry in (*kept, *added):
            known[fold(entry.pattern)].append(entry.values)
        sources = (*(each for each in kept if fold(each.name) not in names), *added)
        return replace(self, sources=sources, tables=tuple(expanded(table, known) for table in self.tables))


def read_federation(path: str | os.PathLike[str]) -> Federation:
    file = entries.path(path, "the federation file")
    document, folder = _document(file), file.absolute().parent
    entries.known_keys(document, _SECTIONS, "section", str(file))
    settings, sources, views = (
        entries.table(document.get(section, {}), f"[{section}] in {file}")
        for section in ("settings", "sources", "views")
    )
    entries.distinct(sources, "sources")
    entries.distinct(views, "views")
    tables = read_tables(document.get("tables", {}), str(file))
    if both := [table.name for table in tables if fold(table.name) in map(fold, views)]:
        raise errors.ProgrammingError(f'"{both[0]}" is both a view and a table in {file}. Rename one.')
    return Federation(
        settings=checked_settings(settings, folder),
        sources=tuple(entry for name, value in sources.items() for entry in source_entries(name, value, folder)),
        tables=tuple(tables),
        views={
            entries.text(name, "the name of a view"): entries.text(query, f'the query of view "{name}"')
            for name, query in views.items()
        },
        rules=read_rules(document.get("resolve", {}), document.get("identity", []), str(file)),
        links=read_links(document.get("links", {}), str(file)),
    )


def source_entries(name: str, value: object, folder: Path) -> list[SourceEntry]:
    """One source, or one for each combination of the values of `each`."""
    if not isinstance(value, Mapping) or "each" not in value:
        return [source_entry(name, value, folder)]
    found = []
    for values in patterns.combinations(name, value["each"]):
        keys = {key: each for key, each in value.items() if key != "each"}
        for key in ("url", "password", "annotations"):
            if isinstance(text := keys.get(key), str):
                is_url = key == "url" and "://" in text
                keys[key] = patterns.filled(text, values, functools.partial(quote, safe=":") if is_url else str)
        found.append(replace(source_entry(patterns.filled(name, values), keys, folder), pattern=name, values=values))
    return found


def source_entry(name: str, value: object, folder: Path) -> SourceEntry:
    """`value` is a URL, a path, or the keys of a `[sources.NAME]` table. Relative paths start from `folder`."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\x00-\x1f.:/@]+", name):
        raise entries.wrong("the name of a source", 'a text without ".", ":", "/" or "@"', name)
    given = {"url": value} if isinstance(value, str | os.PathLike) else value
    try:
        if not isinstance(given, Mapping):
            raise entries.wrong(f'source "{name}"', 'a URL, or a table with the key "url"', value)
        keys: dict[str, Any] = entries.checked(given, f'source "{name}"', _SOURCE_KEYS)
        if "url" not in keys:
            raise errors.ProgrammingError(f'Source "{name}" has no "url".')
        file = (folder / keys.pop("annotations")).absolute() if "annotations" in keys else None
        annotation = file and read_annotation(file)
    except errors.Error as error:
        error.source = name
        raise
    config = SourceConfig(name, folder=folder.absolute(), table_csv=keys.pop("tables", {}), **keys)
    return SourceEntry(name, config, annotation, file)


def _document(file: Path) -> dict[str, object]:
    if re.search(r":/|password=", str(file)) and not os.path.exists(file):
        raise errors.ProgrammingError(
            'A URL was given as the federation file. Name it as a source: sources={"NAME": URL}, or -s NAME=URL.'
        )
    return {"sources": read_sources(file)} if file.suffix.lower() == ".xml" else toml_document(file, "federation file")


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
    given: dict[str, Any] = entries.checked(value, place, dict.fromkeys(COST_KEYS, entries.positive))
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
    with embedded.open_instance(threads=1) as instance:
        try:
            instance.execute(f"SELECT try_strptime('', {embedded.quote_text(text)})").fetchall()
        except duckdb.Error:
            pass
        else:
            if "%" in text:
                return text
    raise entries.wrong(place, 'a format such as "%d.%m.%Y"', text)


def _null(value: object, place: str) -> str:
    return "" if value == "" else entries.text(value, place)


def _labels(value: object, place: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise entries.wrong(place, 'a list such as ["Total"]', value)
    return tuple(entries.text(each, f"each of {place}") for each in value)


def _csv(value: object, place: str) -> CsvOptions:
    options: dict[str, Any] = entries.checked(value, place, _CSV_KEYS)
    return CsvOptions(**options)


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
    "ignore_rows": _labels,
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
_SOURCE_KEYS: dict[str, entries.Check] = {
    "url": _url,
    "password": _password,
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
