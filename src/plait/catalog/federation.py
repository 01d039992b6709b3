"""Reads the federation file, and the sources that are given in its place."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from plait import errors
from plait.algebra.tables import fold
from plait.catalog import entries, patterns
from plait.catalog.annotations import read_annotation
from plait.catalog.annotations.rules import read_rules
from plait.catalog.annotations.unity_sources import read_sources
from plait.catalog.documents import toml_document
from plait.catalog.fragment_file import DeclaredTable, expanded, read_tables
from plait.catalog.link_file import read_links
from plait.catalog.settings import checked_settings
from plait.catalog.source_keys import SOURCE_KEYS
from plait.catalog.users import User, read_users
from plait.frontends.concepts.declarations import Annotation, Rules
from plait.frontends.links import DeclaredReference
from plait.sources.config import SourceConfig
from plait.sources.kinds import Connect

_SECTIONS = ("settings", "sources", "views", "tables", "links", "resolve", "identity", "paths", "metrics", "users")


@dataclass(frozen=True)
class SourceEntry:
    name: str
    written: SourceConfig = field(repr=False)
    """The configuration as it was written, with any `${NAME}` in its URL and password not yet replaced."""
    annotation: Annotation | None = field(default=None, repr=False)
    annotation_file: Path | None = None
    pattern: str = ""
    values: patterns.Values = field(default_factory=dict)
    """For a source that `each` declares, `pattern` is the name as written, and `values` has its variables' values."""
    connect: Connect | None = None
    """Opens the source's sessions, if the wrapper that the URL names is not to be used."""

    def config(self) -> SourceConfig:
        """Reads the environment, so that an unset variable fails only the queries that need this source."""
        url, password = self.written.url, self.written.password
        return replace(self.written, url=self._url(url), password=password and self._expanded(password))

    def _url(self, url: str) -> str:
        # A variable in the user or password is percent-encoded, so that its `@`, `/` and `%` are taken literally.
        if login := re.match(r"([^:/]+://)([^/]*)(@.*)", url, re.DOTALL):
            escaped = self._expanded(login[2], functools.partial(quote, safe=""))
            return self._expanded(login[1]) + escaped + self._expanded(login[3])
        return self._expanded(url)

    def _expanded(self, text: str, escape: Callable[[str], str] = str) -> str:
        return entries.with_variables(text, f'Source "{self.name}"', self.name, escape)


@dataclass(frozen=True)
class Federation:
    settings: Mapping[str, object] = field(default_factory=dict)
    """Only those that the file gives, checked, with absolute paths."""
    sources: tuple[SourceEntry, ...] = ()
    views: Mapping[str, str] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)
    links: tuple[DeclaredReference, ...] = ()
    tables: tuple[DeclaredTable, ...] = ()
    users: Mapping[str, User] = field(default_factory=dict)

    def with_sources(self, added: Sequence[SourceEntry]) -> "Federation":
        """Adds sources, which replace those of the same name, and expands the fragments that name a pattern."""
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
        rules=read_rules(document, str(file)),
        links=read_links(document.get("links", {}), str(file)),
        users=read_users(document.get("users", {}), str(file)),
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
        keys = entries.checked(given, f'source "{name}"', SOURCE_KEYS)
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
