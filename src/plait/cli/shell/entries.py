"""Cuts typed text into statements and commands.

A statement ends at a semicolon outside quotes and comments. A command ends with its line, unless a query begins there.
"""

import re
from dataclasses import dataclass

from plait.frontends.opm.words import words_of

ARGUMENT = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s;])+"""
_COMMAND = re.compile(r"[.\\]([A-Za-z]+|\?)\+?|(?i:(quit|exit|help))(?=[ \t\r;]*(?:\n|\Z))")
_BEFORE_QUERY = {
    # In SQL, `--analyze` would begin a comment.
    "explain": re.compile(rf"(?:[ \t]+(?:(?:-o|--output|--stage)[ \t]+{ARGUMENT}|-{ARGUMENT}))*"),
    "save": re.compile(rf"(?:[ \t]+{ARGUMENT})?"),
}
_LINE = re.compile(r"[^\n]*")


@dataclass(frozen=True)
class Entry:
    start: int
    command: str
    """Empty for a statement."""
    arguments: str
    query: str
    query_start: int
    """The position where the query begins, which is also where the command and its arguments end."""
    is_complete: bool = True

    @property
    def end(self) -> int:
        return self.query_start + len(self.query)


def entries_of(text: str) -> list[Entry]:
    """Splits the text into entries, of which only the last may be incomplete."""
    entries: list[Entry] = []
    position: int | None = 0
    while position is not None:
        position = _read(text, position, entries)
    return entries


def is_complete(text: str) -> bool:
    return all(entry.is_complete for entry in entries_of(text))


def _read(text: str, offset: int, entries: list[Entry]) -> int | None:
    """Adds entries up to the first command, and returns where to tokenize again, since a path may hold `/*`."""
    start = None
    for word in words_of(text[offset:]):
        position = offset + word.start
        if start is None and word.kind != "end" and word.key != ";":
            if found := _COMMAND.match(text, position):
                entries.append(entry := _command(text, found))
                return entry.end if entry.is_complete else None
            start = position
        elif start is not None and (word.kind == "end" or word.key == ";"):
            entries.append(Entry(start, "", "", text[start:position], start, word.key == ";"))
            start = None
    return None


def _command(text: str, found: re.Match[str]) -> Entry:
    name = (found[1] or found[2]).lower()
    arguments = _BEFORE_QUERY.get(name, _LINE).match(text, found.end())
    assert arguments is not None
    rest = text[arguments.end() :]
    if not rest.partition("\n")[0].strip():
        return Entry(found.start(), name, arguments[0].strip().rstrip("; \t"), "", arguments.end())
    end = next(word for word in words_of(rest) if word.key == ";" or word.kind == "end")
    return Entry(found.start(), name, arguments[0].strip(), rest[: end.start], arguments.end(), end.key == ";")
