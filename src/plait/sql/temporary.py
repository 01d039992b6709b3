"""Recognises the statements that change a connection, for which DuckDB gives no tree: CREATE TEMP, DROP and USE."""

import re
from dataclasses import dataclass

from plait import errors
from plait.sql.statements import Token, is_text, tokens

_BEGINNING = re.compile(r"\s*(?:CREATE|DROP|USE|--|/\*)", re.IGNORECASE)
_WORD = r"[^\W\d][\w$]*"
_NAME = rf"(?:(?:PG_)?TEMP \. (?:MAIN \. )?)?(?P<name>{_WORD})"
_CREATE = re.compile(
    rf"CREATE (?P<replace>OR REPLACE )?(?:LOCAL )?TEMP(?:ORARY)? (?P<kind>TABLE|VIEW) (?P<if>IF NOT EXISTS )?"
    rf"(?:{_NAME} (?P<columns>\( {_WORD}(?: , {_WORD})* \) )?AS )?"
)
_DROP = re.compile(rf"DROP (?P<kind>TABLE|VIEW) (?P<if>IF EXISTS )?{_NAME}(?: CASCADE| RESTRICT)?(?: ;)* $")
_USE = re.compile(rf"USE (?:(?P<name>{_WORD}(?: \. {_WORD})?)(?: ;)* $)?")
_MOST_WORDS = 4000


@dataclass(frozen=True)
class Change:
    command: str
    """CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW or USE."""
    name: str
    query: str = ""
    is_optional: bool = False
    """Whether the statement has IF EXISTS or IF NOT EXISTS."""
    replaces: bool = False
    columns: tuple[str, ...] = ()
    """The names that replace those of the query's first columns."""


def read_change(sql: str) -> Change | None:
    """None for any other statement."""
    if not _BEGINNING.match(sql) or not is_text(sql):
        return None
    words, data = tokens(sql)[:_MOST_WORDS], sql.encode()
    shape = "".join("NAME " if word.word[0] == '"' else re.sub(r"\s", "?", word.word) + " " for word in words)
    if (found := _CREATE.match(shape) or _DROP.match(shape) or _USE.match(shape)) is None:
        return None

    def names(group: str) -> list[str]:
        first = shape[: found.start(group)].count(" ")
        return [_name(it, data) for it in words[first : first + len(found[group].split())] if it.word not in ".,()"]

    if found.re is _USE:
        if found["name"] is None:
            raise errors.InvalidSyntax("USE takes a source, or a source and its schema: USE shop, or USE shop.sales.")
        return Change("USE", ".".join(names("name")))
    kind = found["kind"]
    if found["name"] is None or (found.re is _CREATE and found.end() == len(shape)):
        raise errors.NotSupportedError(
            f"A temporary {kind.lower()} is made from a query: CREATE TEMP {kind} name AS SELECT ..."
        )
    if found.re is _DROP:
        return Change(f"DROP {kind}", names("name")[0], is_optional=bool(found["if"]))
    query, columns = data[words[found[0].count(" ")].start :].decode(), names("columns") if found["columns"] else ()
    return Change(f"CREATE {kind}", names("name")[0], query, bool(found["if"]), bool(found["replace"]), tuple(columns))


def _name(word: Token, data: bytes) -> str:
    name = data[word.start : word.end].decode()
    if name == '""':
        raise errors.ProgrammingError("The name of a table cannot be empty.")
    return name[1:-1].replace('""', '"') if name[0] == '"' else name
