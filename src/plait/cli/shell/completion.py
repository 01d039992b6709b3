"""Offers the words that may stand at the cursor."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import islice

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from plait.algebra.tables import fold
from plait.catalog.source import Source
from plait.cli.shell import vocabulary
from plait.cli.shell.cursor_context import CursorContext, Range, Scope, context_at
from plait.cli.shell.entries import Entry, entries_of
from plait.cli.shell.names import Names
from plait.cli.shell.session import COMMANDS, command_named
from plait.embedded import quote_name
from plait.wording import visible

Candidate = tuple[str, str]
"""A word, and what it is. A description may follow the kind, after a colon."""
_NEVER_QUOTED = ("keyword", "function")
_CONCEPTUAL = ("concept", "attribute")
_MOST = 500
_DESCRIPTION_WIDTH = 60
_DEEPEST_QUERY = 8


class Completions(Completer):
    def __init__(self, names: Names) -> None:
        self._names = names
        self.last: tuple[Document, CompleteEvent] | None = None
        """The most recent request for completions."""

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        self.last = document, complete_event
        self._names.update()
        text, cursor = document.text, document.cursor_position
        if re.fullmatch(r"[.\\]\w*", begun := text[:cursor].lstrip()):
            return _beginning(begun[1:], ((name, command.summary) for name, command in COMMANDS.items()))
        entry = next((each for each in entries_of(text) if each.start <= cursor <= each.end), None)
        if entry is None:
            return self._in_query(text[:cursor], "", complete_event) if not text.strip() else ()
        if entry.command and cursor <= entry.query_start:
            return self._in_command(entry, text[entry.start : cursor], complete_event)
        return self._in_query(text[entry.query_start : cursor], text[cursor : entry.end], complete_event)

    def _in_command(self, entry: Entry, before: str, event: CompleteEvent) -> Iterable[Completion]:
        command, words = command_named(entry.command), re.split(r"\s+", before)
        if command is None or len(words) < 2:
            return ()
        if command is COMMANDS["describe"]:
            concepts = _beginning(words[1], self._steps(())) if len(words) == 2 else ()
            return [*self._in_query(f"FROM {before.split(None, 1)[-1] if words[1] else ''}", "", event), *concepts]
        if command is COMMANDS["detach"]:
            return _beginning(words[-1], ((source.name, "source") for source in self._names.catalog.sources))
        is_file = command in (COMMANDS["read"], COMMANDS["save"]) or (command is COMMANDS["attach"] and len(words) > 2)
        if is_file or words[-2] == "-o":
            files = PathCompleter(expanduser=True).get_completions(Document(words[-1]), event)
            return files if event.completion_requested else ()
        return _beginning(words[-1], ((choice, "") for choice in command.choices))

    def _in_query(self, before: str, after: str, event: CompleteEvent) -> Iterable[Completion]:
        found = context_at(before, after, frozenset(fold(source.name) for source in self._names.catalog.sources))
        if found is None or not (found.typed or found.qualifiers or event.completion_requested):
            return ()
        prefix, offers = found.typed.lstrip('"`').lower(), dict[str, Completion]()
        for word, kind in islice((it for it in self._offers(found) if it[0].lower().startswith(prefix)), _MOST):
            # A name that holds control characters is not offered.
            if word == visible(word):
                written = _written(word, kind.partition(":")[0], found)
                offers.setdefault(written, Completion(written, -len(found.typed), display_meta=visible(kind)))
        return offers.values()

    def _offers(self, found: CursorContext) -> Iterator[Candidate]:
        is_bare = not found.qualifiers and found.typed[:1] not in ('"', "`")
        if found.wanted == "table":
            yield from self._tables(found)
            return
        if found.wanted == "value":
            yield from self._members(found) if found.qualifiers else self._values(found.scope)
        if is_bare and (found.typed or found.wanted == "keyword"):
            yield from ((word, "keyword") for word in sorted(vocabulary.keywords()))
        if is_bare and found.typed and found.wanted == "value":
            yield from ((name, "function") for name in sorted(self._names.functions()))

    def _tables(self, found: CursorContext) -> Iterator[Candidate]:
        catalog = self._names.catalog
        if found.qualifiers:
            if (source := catalog.attached(found.qualifiers[0])) is not None:
                yield from self._within(source, found.qualifiers[1:])
            return
        yield from ((name, "query") for scope in found.scope.chain() for name in scope.named)
        yield from ((source.name, "source") for source in catalog.sources)
        yield from ((name, "table" if catalog.view(name) is None else "view") for name in catalog.own_names)
        for source in catalog.sources:
            yield from ((name, f"table in {source.name}") for name, kind in self._within(source, ()) if kind == "table")

    def _within(self, source: Source, schemas: tuple[str, ...]) -> Iterator[Candidate]:
        if (contents := self._names.contents(source)) is None or len(schemas) > 1:
            return
        tables = [table for _, namesakes in sorted(contents.tables.items()) for table in namesakes]
        if schemas:
            yield from ((it.name, "table") for it in tables if fold(it.shown_schema) == fold(schemas[0]))
        else:
            yield from ((it.name, "table") for it in tables if it.schema in contents.default_schemas)
            others = {it.schema for it in tables} - set(contents.default_schemas)
            yield from ((schema, "schema") for schema in sorted(others))

    def _values(self, scope: Scope) -> Iterator[Candidate]:
        ranges = _visible_ranges(scope)
        for each in ranges:
            yield from self._columns(each, scope)
        yield from ((each.alias, "table") for each in ranges if each.alias)
        if scope.clause != "SELECT":
            yield from ((name, "column") for name in scope.outputs if name != "*")
        if not ranges:
            yield from self._steps(())
            yield from ((name, self._described("metric", name)) for name in self._names.metrics)

    def _members(self, found: CursorContext) -> Iterator[Candidate]:
        first, *rest = found.qualifiers
        ranges = _visible_ranges(found.scope)
        if not rest and (named := next((it for it in ranges if fold(it.alias) == fold(first)), None)):
            yield from self._columns(named, found.scope)
        elif not ranges and (steps := list(self._steps(found.qualifiers))):
            yield from steps
        elif (source := self._names.catalog.attached(first)) is not None:
            yield from self._within(source, tuple(rest))
            yield from self._names.columns(found.qualifiers) if rest else ()

    def _columns(self, range_: Range, scope: Scope, within: tuple[Scope, ...] = ()) -> Iterator[Candidate]:
        """Within a WITH query, its own name means the table."""
        path = tuple(map(fold, range_.path))
        named = (it for each in scope.chain() for name, it in each.named.items() if (fold(name),) == path)
        if (query := range_.query or next((it for it in named if it not in (*within, scope)), None)) is None:
            yield from self._names.columns(range_.path)
            return
        yield from ((name, "column") for name in query.outputs if name != "*")
        if ("*" in query.outputs or not query.outputs) and len(within) < _DEEPEST_QUERY:
            for each in query.ranges:
                yield from self._columns(each, query, (*within, query))

    def _steps(self, path: tuple[str, ...]) -> Iterator[Candidate]:
        """What may follow in a conceptual name: `Sale.Shop.` goes on with the attributes of Shop."""
        attributes = self._names.attributes
        if not path:
            concepts = dict.fromkeys(each.partition(".")[0] for each in attributes)
            yield from ((name, self._described("concept", name)) for name in concepts)
            return
        prefix = f"{fold(path[0])}."
        for step in map(fold, path[1:]):
            role = f"{prefix}{step}."
            refers = next((it for name, it in attributes.items() if it and fold(name).startswith(role)), step)
            prefix = f"{fold(refers)}."
            if not any(fold(name).startswith(prefix) for name in attributes):
                prefix = role
        following = (name[len(prefix) :].partition(".") for name in attributes if fold(name).startswith(prefix))
        yield from ((it, "concept" if dot else self._described("attribute", prefix + it)) for it, dot, _ in following)

    def _described(self, kind: str, name: str) -> str:
        description = textwrap.shorten(self._names.descriptions.get(fold(name), ""), _DESCRIPTION_WIDTH)
        return f"{kind}: {description}" if description else kind


def _visible_ranges(scope: Scope) -> list[Range]:
    """The FROM entries of this scope and those around it, except the subquery that is being written."""
    scopes = scope.chain()
    return [range_ for each in scopes for range_ in each.ranges if range_.query not in scopes]


def _written(word: str, kind: str, found: CursorContext) -> str:
    if kind in _NEVER_QUOTED:
        return word.lower() if found.typed.islower() else word.upper() if found.typed.isupper() else word
    is_reserved = word.upper() in vocabulary.reserved() and kind not in _CONCEPTUAL
    if re.fullmatch(r"[^\W\d]\w*", word) and not is_reserved and found.typed[:1] not in ('"', "`"):
        return word
    return f"`{word.replace('`', '``')}`" if found.is_opm else quote_name(word)


def _beginning(typed: str, offers: Iterable[Candidate]) -> list[Completion]:
    matching = ((word, kind) for word, kind in offers if word.lower().startswith(typed.lower()))
    return [Completion(word, -len(typed), display_meta=kind) for word, kind in matching]
