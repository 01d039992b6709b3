"""Sets the text of a query in lines, whatever its dialect. It changes only white space, and says what it leaves out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise

from plait.explain.svg.diagram import Line, Span, Style
from plait.explain.svg.lettering import clipped, filled, left_out, line_cells

_WIDTHS = (56, 72, 92)
_MOST_LINES = 32
_MOST_CHARACTERS = _WIDTHS[-1] * _MOST_LINES
_TOKEN_CELLS = 120
_KEPT_ITEMS, _MOST_ITEMS = 5, 12
_DEEPEST, _HANG = 5, 2

_TEXT = r"'[^']*+(?:''[^']*+)*+'"
_VALUE = rf"""(?:(?:[A-Za-z_]\w*+ ?)?{_TEXT}(?:::\w++)?|CAST\({_TEXT} AS \w++\)|-?\d[\d.]*+|NULL|"[^"]*+"(?![.:]))"""
_ITEM = re.compile(rf"(?:{_VALUE}|\({_VALUE}(?:, ?{_VALUE})*+\))(?:, ?)?")
_LIST = re.compile(rf"(?:{_ITEM.pattern}(?<=[, ])){{{_MOST_ITEMS},}}+{_ITEM.pattern}")
_PACKED_ITEM = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^,"])++')
_TOKEN = re.compile(rf"""(\s*+)({_TEXT}|"[^"]*+"|`[^`]*+`|\w++|.)""", re.DOTALL)

_JOINS = frozenset({"LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL", "ASOF", "SEMI", "ANTI", "POSITIONAL", "JOIN"})
_CLAUSES = _JOINS | {"SELECT", "FROM", "WHERE", "GROUP", "HAVING", "QUALIFY", "ORDER", "LIMIT"}
_CLAUSES |= {"UNION", "INTERSECT", "EXCEPT"}
_KEYWORDS = _CLAUSES | {"WITH", "AS", "ON", "USING", "BY", "AND", "OR", "NOT", "IN", "IS", "NULL", "LIKE", "BETWEEN"}
_KEYWORDS |= {"CASE", "WHEN", "THEN", "ELSE", "END", "EXISTS", "DISTINCT", "ALL", "ANY", "DESC", "ASC", "OVER"}
_KEYWORDS |= {"OUTER", "CAST", "COLLATE", "OFFSET", "VALUES", "ESCAPE", "FILTER"}


@dataclass
class _Clause:
    depth: int
    words: list[list[Span]] = field(default_factory=list)


def query_lines(text: str) -> list[Line]:
    """Breaks a query into lines, which are wider for a longer query."""
    clauses, unread = _clauses(text)
    for width in _WIDTHS:
        wrapped = (each for clause in clauses for each in _wrapped(clause, width))
        if len(lines := list(wrapped)) <= width // 5:
            break
    unread += sum(len(span.text) for each in lines[_MOST_LINES:] for span in each.left)
    return [*lines[:_MOST_LINES], left_out(unread, "character")] if unread else lines


def _wrapped(clause: _Clause, width: int) -> Iterator[Line]:
    """An item of a list, or a condition with its AND, stays on one line if it fits on one."""
    indent, phrases = 2 * min(clause.depth, _DEEPEST), [clause.words[:1]]
    for before, word in pairwise(clause.words):
        is_join = word[0].text in _JOINS and before[-1].text not in _JOINS
        if is_join or word[0].text in ("AND", "OR", "ON") or before[-1].text.endswith(","):
            phrases.append([])
        phrases[-1].append(word)
    words: list[list[Span]] = []
    for phrase in filter(None, phrases):
        whole = [span for word in phrase for span in (Span(" "), *word)][1:]
        words += [whole] if line_cells(Line(whole)) <= width - indent - _HANG else phrase
    return filled(words, width, indent, _HANG)


def _clauses(text: str) -> tuple[list[_Clause], int]:
    """The clauses of the text, and the number of characters that were not read."""
    clauses, size, before = [_Clause(0)], 0, ""
    is_query = [True]
    """For each open parenthesis, whether it holds a query. In any other, FROM begins no clause."""
    has_left = False
    """A subquery has ended within the last clause, so what follows is not part of it."""
    for is_spaced, span, end in _tokens(text):
        word = span.text
        if word == "(":
            is_query.append(False)
        elif word == ")" and len(is_query) > 1:
            has_left |= is_query.pop()
        elif word == "SELECT":
            is_query[-1] = True
        continues = before in ("DISTINCT", "OUTER", "NOT") or (before in _JOINS and word in _JOINS)
        if word in _CLAUSES and is_query[-1] and not continues and not text.startswith("(", end):
            # A subquery's parenthesis goes with it.
            opening = [clauses[-1].words.pop()] if clauses[-1].words and before == "(" and not is_spaced else []
            clauses.append(_Clause(sum(is_query) - 1, opening))
            has_left = False
        elif has_left and word in ("AND", "OR"):
            clauses.append(_Clause(sum(is_query)))
            has_left = False
        if is_spaced or not clauses[-1].words:
            clauses[-1].words.append([])
        clauses[-1].words[-1].append(span)
        before = word
        if (size := size + len(word) + is_spaced) > _MOST_CHARACTERS:
            return clauses, len(text) - end
    return clauses, 0


def _tokens(text: str) -> Iterator[tuple[bool, Span, int]]:
    """The tokens, each with whether a space precedes it and with the position of its end."""
    position, stop = 0, len(text.rstrip())
    while found := _TOKEN.match(text, position, stop):
        word, position = found[2], found.end()
        # A long list may be sent as one text, such as '{1,2,3}'.
        packed = _PACKED_ITEM.findall(word, 2, len(word) - 2) if word[:2] in ("'[", "'{") else []
        if len(packed) > _MOST_ITEMS:
            word = word[:2] + ",".join(packed[:_KEPT_ITEMS])
        yield bool(found[1]), Span(clipped(word, _TOKEN_CELLS), _style(word)), position
        if len(packed) > _MOST_ITEMS:
            yield True, Span(f"… {len(packed) - _KEPT_ITEMS:,} more", "faint"), position
            yield False, Span(found[2][-2:], "value"), position
        if word in ("(", "[", "VALUES") and (items := _LIST.match(text, position + (word == "VALUES"))):
            each, position = _ITEM.finditer(text, *items.span()), items.end()
            for place, item in enumerate(islice(each, _KEPT_ITEMS)):
                yield place > 0 or word == "VALUES", Span(clipped(item[0].rstrip(), _TOKEN_CELLS), "value"), position
            yield True, Span(f"… {sum(1 for _ in each):,} more", "faint"), position


def _style(word: str) -> Style:
    return "keyword" if word in _KEYWORDS else "value" if word[0] == "'" or word[0].isdigit() else "plain"
