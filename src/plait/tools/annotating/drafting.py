"""Drafts an annotation from a source's names and keys, in the terms that the federation already has."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from plait.algebra.tables import Path, Table, TableName, distinct_names, fold
from plait.frontends.concepts.schema import Schema
from plait.tools.annotating import toml_text
from plait.tools.annotating.words import lemma, singular, term, words


@dataclass(frozen=True)
class _Meaning:
    attribute: str
    refers: str | None = None
    is_guess: bool = False


def draft(source: str, tables: Mapping[Path, Table], schema: Schema) -> str:
    used = (scope for each in schema.annotations.values() for scope in (each.scope, *(it.scope for it in each.tables)))
    scopes = sorted(set(filter(None, used)))
    lines = [
        f"# A draft for source {toml_text.text(source)}. Check each name, and delete what nobody should ask for.",
        "",
        "# Where equal keys mean the same object. Without a scope, nothing joins across sources.",
        *(f"# scope = {toml_text.text(scope)}" for scope in scopes or ["Organization"]),
    ]
    drafter = _Drafter(tables, schema)
    for path, table in sorted(tables.items()):
        lines += ["", *drafter.lines(".".join(map(toml_text.key, path)), table)]
    return "\n".join(lines) + "\n"


class _Drafter:
    def __init__(self, tables: Mapping[Path, Table], schema: Schema) -> None:
        self._schema = schema
        self._tables = {table.name: table for _, table in sorted(tables.items()) if not _only_links(table)}
        # Two tables under one concept would have their rows merged by key, which only a person can know to be right.
        self._concepts = dict(zip(self._tables, distinct_names(map(self._concept, self._tables.values())), strict=True))
        self._keyed = {
            lemma(schema.spelling(name)): schema.spelling(name) for name, it in schema.concepts.items() if "id" in it
        }
        for place in (each for attributes in schema.concepts.values() for each in attributes.get("id", ())):
            # The `c` of `c_custkey` is its table's prefix.
            self._keyed.setdefault(_stem(words(re.sub(r"^[a-zA-Z]{1,2}_", "", place.term.column))), place.term.concept)
        for name, table in self._tables.items():
            if len(table.primary_key) == 1:
                self._keyed[lemma(self._concepts[name])] = self._concepts[name]
                self._keyed.setdefault(_stem(_plain(table, table.primary_key[0])), self._concepts[name])
        self._keyed.pop("", None)

    def lines(self, name: str, table: Table) -> Iterator[str]:
        if table.name not in self._tables:
            yield f"# {name} only links other tables. Joins pass through it by its foreign keys."
            return
        concept, meanings = self._concepts[table.name], self._meanings(table, ())
        if not table.primary_key:
            yield f"[tables.{name}]"
            yield "# It has no primary key. Name the columns that identify a row:"
            yield f"# key = [{toml_text.text(table.columns[0].name) if table.columns else ''}]"
            yield ""
        yield f"[tables.{name}.columns]"
        for column, meaning in meanings.items():
            value = toml_text.text(f"{concept}.{meaning.attribute}")
            if meaning.refers is not None:
                value = f"{{ name = {value}, refers = {toml_text.text(meaning.refers)} }}"
            yield f"{toml_text.key(column)} = {value}{'  # a reference, to judge by its name' * meaning.is_guess}"

    def _concept(self, table: Table) -> str:
        """A known concept with a similar name, or that of a same-named table in another source, or else a new one."""
        own = lemma(table.name.name)
        names = [*map(self._schema.spelling, sorted(self._schema.concepts))]
        tables = (each for annotation in self._schema.annotations.values() for each in annotation.tables)
        elsewhere = [{it.concept for it in each.terms} for each in tables if lemma(each.path[-1]) == own]
        found = [name for name in names if lemma(name) == own] + [each.pop() for each in elsewhere if len(each) == 1]
        parts = words(table.name.name)
        return found[0] if found else term([*parts[:-1], *map(singular, parts[-1:])])

    def _meanings(self, table: Table, within: tuple[TableName, ...]) -> dict[str, _Meaning]:
        found: dict[str, _Meaning] = {}
        for key in sorted(table.foreign_keys, key=lambda each: len(each.columns)):
            target = self._tables.get(key.table)
            if target is None or table.name in within or set(key.referenced) != set(target.primary_key):
                continue
            concept, theirs = self._concepts[key.table], self._meanings(target, (*within, table.name))
            is_only = key.table != table.name and [each.table for each in table.foreign_keys].count(key.table) == 1
            role = concept if is_only else term(words(_stem(_plain(table, key.columns[-1]), "_")))
            if not any(column in found for column in key.columns) and key.columns != table.primary_key:
                for column, referenced in zip(key.columns, key.referenced, strict=True):
                    found[column] = _Meaning(
                        f"{role}.{theirs[referenced].attribute}", None if role == concept else concept
                    )
        meanings = [found.get(column.name) or self._meaning(table, column.name) for column in table.columns]
        names = distinct_names(each.attribute for each in meanings)
        return {
            column.name: each if name == each.attribute else _Meaning(name.replace(".", ""))
            for column, each, name in zip(table.columns, meanings, names, strict=True)
        }

    def _meaning(self, table: Table, column: str) -> _Meaning:
        concept, parts = self._concepts[table.name], _plain(table, column)
        known = {places[0].term.attribute: places for places in self._schema.concepts.get(fold(concept), {}).values()}
        for attribute, places in known.items():
            same = [each.term for each in places if fold(each.term.column) == fold(column) and each.term.value is None]
            if same:
                return _Meaning(attribute, same[0].refers)
        stem = _stem(parts)
        is_key = stem != "".join(parts)
        if is_key and (table.primary_key == (column,) or (not table.primary_key and stem in ("", lemma(concept)))):
            return _Meaning("Id")
        if is_key and (target := self._keyed.get(singular(stem))) not in (None, concept):
            return _Meaning(f"{target}.Id", is_guess=True)
        whole = "".join(parts)
        spellings = [whole, whole.removeprefix(lemma(concept))]
        if found := next((it for each in spellings for it in known if each and lemma(it) == singular(each)), None):
            return _Meaning(found)
        return _Meaning(term(parts[1:] if len(parts) > 1 and singular(parts[0]) == lemma(concept) else parts))


def _plain(table: Table, column: str) -> list[str]:
    """The words of a column's name, without a prefix that every column has."""
    every = [words(each.name) for each in table.columns]
    has_prefix = len(every) > 1 and all(len(each) > 1 and each[0] == every[0][0] for each in every)
    return words(column)[has_prefix:]


def _stem(parts: list[str], separator: str = "") -> str:
    """The words joined, without a final "id" or "key"."""
    whole = separator.join(parts)
    return separator.join(parts[:-1]) if parts[-1:] == ["id"] else re.sub("key$", "", whole)


def _only_links(table: Table) -> bool:
    linking = {column for key in table.foreign_keys for column in key.columns}
    return len(table.foreign_keys) > 1 and linking.issuperset(each.name for each in table.columns)
