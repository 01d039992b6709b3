"""The user's own text with only its table names replaced, for a query whose tree cannot be printed back."""

from collections.abc import Callable, Iterator

from plait.algebra.tables import Path, Table
from plait.embedded import quote_name
from plait.sql.names import Names, TableRef
from plait.sql.qualifiers import Requalified
from plait.sql.statements import Statement, Token, tokens, without_stand_ins


def original_text(
    statement: Statement, names: Names, requalified: list[Requalified], name_of: Callable[[Table], str]
) -> str:
    words = tokens(statement.text)
    places = {word.start: place for place, word in enumerate(words)}
    edits: dict[int, tuple[int, str]] = {}

    def replace(location: int, parts: int, text: str) -> None:
        first = places[location]
        edits[location] = (words[first + 2 * (parts - 1)].end, text)

    def replace_table(reference: TableRef, text: str) -> None:
        location = reference.node.location
        if location not in places:
            # In `TABLE t` and `SUMMARIZE t`, the tree has no position for the name, and the syntax allows no alias.
            for keyword, place in _after_keywords(words, reference.written):
                start = words[place - (keyword == "TABLE")].start
                end = words[place + 2 * (len(reference.written) - 1)].end
                edits[start] = (end, f"FROM {text} AS {quote_name(reference.node.alias)}")
            return
        if reference.aliased and words[min(places[location] + 1, len(words) - 1)].word == ":":
            location = words[places[location] + 2].start
        alias = "" if reference.aliased else f" AS {quote_name(reference.node.alias)}"
        replace(location, len(reference.written), text + alias)

    for reference in (*names.tables, *names.views):
        if reference.text is not statement:
            continue
        if reference.view is not None:
            replace_table(reference, f"({original_text(reference.view, names, requalified, name_of)})")
        elif reference.table is not None:
            # The schema keeps a CTE of the same name from hiding the table.
            replace_table(reference, f"main.{quote_name(name_of(reference.table))}")
    for change in requalified:
        if change.column.text is statement:
            replace(change.column.node.location, change.parts, quote_name(change.alias))

    data = statement.text.encode()
    for start, (end, text) in sorted(edits.items(), reverse=True):
        data = data[:start] + text.encode() + data[end:]
    return _up_to_last_word(without_stand_ins(data.decode()))


def as_subquery(sql: str) -> str:
    return f"({_up_to_last_word(without_stand_ins(sql))})"


def _after_keywords(words: list[Token], path: Path) -> Iterator[tuple[str, int]]:
    wanted = [each for part in path for each in (part.upper(), ".")][:-1]
    for place, keyword in enumerate(words, 1):
        if keyword.word in ("TABLE", "SUMMARIZE"):
            found = [each.word.strip("\"'").replace('""', '"') for each in words[place : place + len(wanted) + 1]]
            if found[: len(wanted)] == wanted and found[len(wanted) :] != ["."]:
                yield keyword.word, place


def _up_to_last_word(sql: str) -> str:
    """Cuts off a final semicolon or line comment, which would break the query around a view."""
    return sql.encode()[: next(word.end for word in reversed(tokens(sql)) if word.word != ";")].decode()
