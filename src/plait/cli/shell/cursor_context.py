"""Finds what may stand at the cursor of an unfinished query. No parser accepts such text, so this scans its tokens."""

import re
from dataclasses import dataclass, field
from typing import Literal

from plait.algebra.tables import fold
from plait.cli.shell import vocabulary
from plait.frontends.opm.words import Word, words_of

Wanted = Literal["keyword", "table", "value"]
_BEFORE_TABLE = frozenset({"FROM", "JOIN", "DESCRIBE", "SUMMARIZE", "PIVOT", "UNPIVOT", "TABLE"})
_CLAUSES = frozenset({"SELECT", "WITH", "WHERE", "GROUP", "HAVING", "QUALIFY", "ORDER", "LIMIT", "VALUES", "WINDOW"})
_SET_OPERATORS = frozenset({"UNION", "INTERSECT", "EXCEPT"})
_WITH_OWN_FROM = frozenset({"EXTRACT", "SUBSTRING", "TRIM", "OVERLAY"})
_CURSOR = Word("cursor", "", 0, "")


@dataclass(eq=False)
class Scope:
    """A SELECT, or whatever else stands in a pair of parentheses."""

    outer: "Scope | None" = None
    clause: str = ""
    wants_table: bool = False
    is_table: bool = False
    """Whether the parentheses stand in a FROM clause."""
    ranges: list["Range"] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    """The names of its columns, and `*`."""
    named: dict[str, "Scope"] = field(default_factory=dict)
    """The queries of its WITH clause."""
    first_branch: "Scope | None" = None
    last_name: str = ""

    def chain(self) -> list["Scope"]:
        scopes = [self]
        while (outer := scopes[-1].outer) is not None:
            scopes.append(outer)
        return scopes


@dataclass(frozen=True)
class Range:
    """An entry of FROM: a table or a query."""

    alias: str
    path: tuple[str, ...] = ()
    query: Scope | None = None


@dataclass(frozen=True)
class CursorContext:
    wanted: Wanted
    qualifiers: tuple[str, ...]
    typed: str
    """The beginning of the word, with its opening quote."""
    scope: Scope
    is_opm: bool


def context_at(before: str, after: str, sources: frozenset[str]) -> CursorContext | None:
    """Returns None if the cursor is in a string, a comment or a number. `sources` has the case-folded names."""
    # A placeholder letter is added at the cursor, so that the last token is the one being typed.
    *words, last, _ = [_CURSOR, _CURSOR, *words_of(before + "x")]
    is_quoted = last.kind == "open" and last.text[0] == '"'
    if last.end <= len(before) or not (is_quoted or (last.kind == "name" and not last.text[0].isdigit())):
        return None
    typed = last.text[:-1]
    if words[-1].key == "`":
        typed = before[words.pop().start :]
    qualifiers: list[str] = []
    is_opm = False
    while _is_name(words[-2]) and _joins(words[-2], words[-1], sources):
        is_opm |= words.pop().key == ":"
        qualifiers.insert(0, words.pop().value)
    after = re.sub(r'^[^"\n]*"' if is_quoted and after.count('"') % 2 else r"^\w*", "", after)
    reader = _Reader([*words[2:], _CURSOR, *words_of(after)], sources)
    wanted, scope = reader.read()
    return CursorContext(wanted, tuple(qualifiers), typed, scope, is_opm or reader.is_opm)


def _is_name(word: Word) -> bool:
    return word.is_name or (word.kind == "text" and word.text[0] == '"')


def _joins(name: Word, sign: Word, sources: frozenset[str]) -> bool:
    return sign.key == "." or (sign.key == ":" and name.end == sign.start and fold(name.value) in sources)


class _Reader:
    def __init__(self, words: list[Word], sources: frozenset[str]) -> None:
        self._words, self._place, self._sources = words, 0, sources
        self._scope = Scope()
        self.is_opm = False

    def read(self) -> tuple[Wanted, Scope]:
        found: tuple[Wanted, Scope] = "keyword", self._scope
        while (word := self._peek()).kind != "end":
            scope, previous = self._scope, self._peek(-1)
            if scope.wants_table and _is_name(word) and word.key not in vocabulary.reserved():
                self._table()
                continue
            self._place += 1
            if word is _CURSOR:
                found = "table" if scope.wants_table else "keyword" if scope.clause in ("", "FROM") else "value", scope
                scope.wants_table = False
            else:
                self._take(word, previous)
        self._end_item(self._peek(-1))
        return found

    def _peek(self, offset: int = 0) -> Word:
        return self._words[min(self._place + offset, len(self._words) - 1)]

    def _take(self, word: Word, previous: Word) -> None:
        scope, key = self._scope, word.key
        if key == "(":
            is_table, scope.wants_table = scope.wants_table, False
            # A list of columns after the name of a WITH query reads like a SELECT's.
            clause = "CALL" if previous.key in _WITH_OWN_FROM else "SELECT" if scope.clause == "WITH" else "("
            self._scope = Scope(scope, "FROM" if is_table else clause, is_table, is_table)
        elif key == ")" and scope.outer is not None:
            self._end_item(previous)
            self._scope = scope.outer
            self._close(scope.first_branch or scope)
        elif key in _SET_OPERATORS:
            self._end_item(previous)
            self._scope = Scope(scope.outer, named=scope.named, first_branch=scope.first_branch or scope)
        elif key in _BEFORE_TABLE and previous.key != "DISTINCT" and scope.clause != "CALL":
            self._end_item(previous)
            scope.clause, scope.wants_table = "FROM", True
        elif key in _CLAUSES or (key in ("ON", "USING") and scope.clause in ("FROM", "ON")):
            self._end_item(previous)
            scope.clause, scope.wants_table = key if key in _CLAUSES else "ON", False
        elif key == ",":
            self._end_item(previous)
            if scope.clause in ("FROM", "ON"):
                scope.clause, scope.wants_table = "FROM", True
        elif _is_name(word) and key not in ("AS", "NOT", "MATERIALIZED"):
            scope.last_name = word.value

    def _end_item(self, last: Word) -> None:
        is_column = _is_name(last) and last.key not in vocabulary.reserved()
        if self._scope.clause == "SELECT" and (is_column or last.key == "*"):
            self._scope.outputs.append(last.value)

    def _close(self, inner: Scope) -> None:
        scope = self._scope
        if scope.clause == "WITH":
            scope.named.setdefault(scope.last_name, inner)
        elif inner.is_table:
            alias = self._alias()
            scope.ranges += [Range(alias, query=inner)] if alias or inner.outputs else inner.ranges

    def _table(self) -> None:
        alias, first, second = "", self._peek(), self._peek(1)
        # OPM writes `g IN Source:Class`, and DuckDB `alias: table`.
        if second.key == "IN" or (second.key == ":" and not _joins(first, second, self._sources)):
            alias, self._place = first.value, self._place + 2
            if not _is_name(self._peek()):
                return
        path = [self._peek().value]
        while _joins(self._peek(), self._peek(1), self._sources) and _is_name(self._peek(2)):
            self.is_opm |= self._peek(1).key == ":"
            path.append(self._peek(2).value)
            self._place += 2
        self._place += 1
        self._scope.wants_table = False
        self._scope.ranges.append(Range(alias or self._alias() or path[-1], tuple(path)))

    def _alias(self) -> str:
        self._place += self._peek().key == "AS"
        if not _is_name(word := self._peek()) or word.key in vocabulary.reserved():
            return ""
        self._place += 1
        return word.value
