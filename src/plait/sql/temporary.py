"""Recognises `CREATE TEMP TABLE ... AS` and `DROP TABLE`, for which DuckDB gives no tree."""

import re
from dataclasses import dataclass

from plait import errors
from plait.sql.statements import is_text, tokens

_BEGINNING = re.compile(r"\s*(?:CREATE|DROP|--|/\*)", re.IGNORECASE)
_NAME = r"(?:TEMP \. (?:MAIN \. )?)?(?P<name>[^\W\d][\w$]*)"
_CREATE = re.compile(
    rf"CREATE (?P<replace>OR REPLACE )?(?:LOCAL )?TEMP(?:ORARY)? TABLE (?P<if>IF NOT EXISTS )?(?:{_NAME} AS )?"
)
_DROP = re.compile(rf"DROP TABLE (?P<if>IF EXISTS )?{_NAME}(?: CASCADE| RESTRICT)?(?: ;)* $")


@dataclass(frozen=True)
class Change:
    name: str
    query: str | None
    """The query whose rows fill the table, or None for DROP TABLE."""
    is_optional: bool
    """Whether the statement has IF EXISTS or IF NOT EXISTS."""
    replaces: bool = False


def read_change(sql: str) -> Change | None:
    """The CREATE or DROP of a temporary table that the text holds, or None for any other statement."""
    if not _BEGINNING.match(sql) or not is_text(sql):
        return None
    words, data = tokens(sql)[:16], sql.encode()
    shape = "".join("NAME " if word.word[0] == '"' else re.sub(r"\s", "?", word.word) + " " for word in words)
    if (found := _CREATE.match(shape) or _DROP.match(shape)) is None:
        return None
    if found["name"] is None or (found.re is _CREATE and found.end() == len(shape)):
        raise errors.NotSupportedError("A temporary table is made from a query: CREATE TEMP TABLE name AS SELECT ...")
    word = words[shape[: found.start("name")].count(" ")]
    name = data[word.start : word.end].decode()
    name = name[1:-1].replace('""', '"') if name[0] == '"' else name
    if not name:
        raise errors.ProgrammingError("The name of a table cannot be empty.")
    if found.re is _DROP:
        return Change(name, None, bool(found["if"]))
    return Change(name, data[words[found[0].count(" ")].start :].decode(), bool(found["if"]), bool(found["replace"]))
