"""Finds the OPM queries in a statement, and puts SQL in their places."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from plait import errors
from plait.frontends.opm import CLASS_COLON
from plait.frontends.opm.parser import parse
from plait.frontends.opm.tree import Item, Path, Query, Range
from plait.frontends.opm.words import Word, words_of

_ATTRIBUTE = re.compile(r"\b(\w++):(\w++)\.")
_LONGEST_NAME = 256
_SET_OPERATORS = ("UNION", "INTERSECT", "EXCEPT")
_AFTER_FROM = frozenset({"WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET", "QUALIFY", "WINDOW", "USING"})

IsSource = Callable[[str], bool]


@dataclass(eq=False)
class _Select:
    """A SELECT in the statement. `start` and `end` are positions in the list of words."""

    start: int
    is_later_branch: bool
    end: int = 0
    is_in_from: bool = False
    classes: list[Sequence[Word]] = field(default_factory=list)
    """The entries of FROM that make it an OPM query, each up to the word after its class."""


def replace_queries(text: str, is_source: IsSource, translate: Callable[[Query], str]) -> str | None:
    """None if no FROM clause has `Source:Class`.

    DuckDB reads `x: t` as the table t under the alias x. It keeps that meaning unless x is a source, no blank stands
    beside the colon, and t is a name that does not begin with a source's. An alias hides t, so with `x:t.a` in the
    text x is a source, if a mistyped one.
    """
    mentioned = set(_ATTRIBUTE.findall(text))
    colons = (each.start() for each in CLASS_COLON.finditer(text))
    if not mentioned and not any(_may_follow_source(text, colon, is_source) for colon in colons):
        return None

    def is_class(words: Sequence[Word]) -> bool:
        source, _, name, after = words
        is_mentioned = (source.value, name.value) in mentioned and after.key != "."
        is_qualified = after.key == "." and is_source(name.value)
        return _is_tight(words) and (is_source(source.value) or is_mentioned) and not is_qualified

    return _replaced(text, *_parsed(text, is_class), translate)


def replace_near_misses(text: str, translate: Callable[[Query], str]) -> str | None:
    """For a text that is not SQL: takes any `x: t` for a class, so that a mistyped source is reported as one."""
    try:
        found = _parsed(text, lambda _: True)
    except errors.ProgrammingError:
        for select in _selects(words_of(text), _is_tight):
            for entry in select.classes:
                _require_source(entry, translate)
        return None
    return _replaced(text, *found, translate)


def _is_tight(words: Sequence[Word]) -> bool:
    source, colon, name, _ = words
    return source.end == colon.start and colon.end == name.start


def _require_source(entry: Sequence[Word], translate: Callable[[Query], str]) -> None:
    """Raises if `x:t` names an unknown source, and cannot be an alias: it follows IN, or x resembles a source."""
    source, _, name, _ = entry[-4:]
    class_ = Range(None, Path(f"{source.text}:{name.text}", source.value, (name.value,)))
    try:
        translate(Query(False, [Item("*", Path("*", None, (), True))], [class_]))
    except errors.ProgrammingError as error:
        if str(error).startswith("There is no source") and (entry[1].key == "IN" or "Did you mean" in str(error)):
            raise error from None


def _may_follow_source(text: str, colon: int, is_source: IsSource) -> bool:
    """A quick test for a source's name before a colon, so that most statements need not be split into words."""
    start = colon
    while start and colon - start < _LONGEST_NAME and (text[start - 1].isalnum() or text[start - 1] in "_$"):
        start -= 1
    return start == colon or is_source(text[start:colon])


def _parsed(text: str, is_class: Callable[[Sequence[Word]], bool]) -> tuple[list[Word], dict[_Select, Query]]:
    """Parses the OPM queries in a text. Each `?` gets its number, since their SQL may reorder the parameters."""
    numbers = count(1)
    words = [each._replace(key=f"${next(numbers)}") if each.text == "?" else each for each in words_of(text)]
    found = sorted((each for each in _selects(words, is_class) if each.classes), key=lambda each: each.start)
    return words, {each: parse(text, words[each.start : each.end + 1]) for each in found}


def _replaced(
    text: str, words: Sequence[Word], queries: Mapping[_Select, Query], translate: Callable[[Query], str]
) -> str | None:
    if not queries:
        return None
    inside = {place for select in queries for place in range(select.start, select.end)}
    edits = [
        (it.start, it.end, f" {it.key} ") for place, it in enumerate(words) if it.text == "?" and place not in inside
    ]
    for select, query in queries.items():
        is_branch = select.is_later_branch or words[select.end].key in _SET_OPERATORS
        sql = f"({translate(query)})" if is_branch else translate(query)
        edits.append((words[select.start].start, words[select.end - 1].end, sql))
    pieces, position = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])


def _selects(words: Sequence[Word], is_class: Callable[[Sequence[Word]], bool]) -> Iterator[_Select]:
    levels: list[_Select | None] = [None]
    """The SELECT that is being read within each pair of open brackets."""
    for place, word in enumerate(words):
        select, key = levels[-1], word.key
        is_closing = key in (")", "]", "}") and len(levels) > 1
        if select is not None and (
            is_closing
            or key in (";", *_SET_OPERATORS)
            # After the last branch, these clauses belong to the whole set operation.
            or (select.is_later_branch and key in ("ORDER", "LIMIT", "OFFSET"))
        ):
            select.end, levels[-1] = place, None
            yield select
        elif select is not None:
            begins_from = key == "FROM" and words[place - 1].key != "DISTINCT"
            select.is_in_from = begins_from or (select.is_in_from and key not in _AFTER_FROM)
            if begins_from or (select.is_in_from and key == ","):
                entry = words[place + 1 : place + 7]
                entry = entry if len(entry) > 1 and entry[1].key == "IN" else entry[:4]
                if _names_class(entry, is_class):
                    select.classes.append(entry)
        elif key == "SELECT":
            before = [each.key for each in words[max(place - 2, 0) : place]]
            is_later = any(each in _SET_OPERATORS for each in before) and before[-1] != "("
            levels[-1] = _Select(place, is_later)
        if is_closing:
            levels.pop()
        elif key in ("(", "[", "{"):
            levels.append(None)
    for select in filter(None, levels):
        select.end = len(words) - 1
        yield select


def _names_class(words: Sequence[Word], is_class: Callable[[Sequence[Word]], bool]) -> bool:
    entry = words[-4:]
    if len(entry) < 4 or not entry[0].is_name or entry[1].key != ":" or entry[3].key == "(":
        return False
    return (entry[2].is_name or entry[2].text.startswith('"')) and is_class(entry)
