"""What the text of a view, and of the views and tables under it, says about its columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plait.algebra.tables import fold
from plait.embedded import quote_name, quote_text

Ask = Callable[[str], list[Any]]

_TOKEN = re.compile(r"""--.*|/\*[\s\S]*?\*/|"(?:[^"]|"")*"|`(?:[^`]|``)*`|'(?:[^']|'')*'|\[[^\]]*\]|[\w$]+""")
_ALL_DEFINITIONS = "(SELECT * FROM sqlite_master UNION ALL SELECT * FROM sqlite_temp_master)"
"""A native query is a temporary view."""
_COMPOUNDS = frozenset({"union", "intersect", "except", "values"})


@dataclass(frozen=True)
class Definitions:
    """The CREATE statements, by name. A word that only looks like the name of a table adds that table, to no harm."""

    views: dict[str, str]
    tables: dict[str, str]

    def is_compound(self) -> bool:
        """Whether a column may come from several branches. SQLite reports the declared type of only one."""
        return not _COMPOUNDS.isdisjoint(_words(*self.views.values()))

    def merges_unequal_text(self) -> bool:
        """Whether the view may keep just one of several texts that a collation takes for equal."""
        merges = not {"distinct", *_COMPOUNDS}.isdisjoint(_words(*self.views.values()))
        return merges and "collate" in _words(*self.views.values(), *self.tables.values())

    def declares_blobs(self) -> bool:
        """Since version 3.41, SQLite also reports BLOB for a view's column that has no declared type."""
        return any(re.search("blob|binary|bytea", word) for word in _words(*self.views.values(), *self.tables.values()))

    def on_first_rows(self, rows: int, ask: Ask) -> str:
        """A WITH clause under which the names of the views stand for their queries over only the tables' first rows."""
        parts = [f"{name} AS (SELECT * FROM main.{name} LIMIT {rows})" for name in map(quote_name, self.tables)]
        for name, sql in self.views.items():
            columns = ", ".join(quote_name(field[1]) for field in ask(f"PRAGMA table_info({quote_name(name)})"))
            start = next(token.end() for token in _TOKEN.finditer(sql) if fold(token[0]) == "as")
            parts.append(f"{quote_name(name)} ({columns}) AS ({sql[start:]}\n)")
        return f"WITH {', '.join(parts)} "


def definitions(name: str, ask: Ask) -> Definitions:
    """The definitions of a view and of everything under it. They are empty if the name is that of a table."""
    found = Definitions({}, {})
    asked: set[str] = set()
    wanted = {fold(name)}
    while wanted:
        asked |= wanted
        names = ", ".join(map(quote_text, wanted))
        rows = ask(f"SELECT type, name, sql FROM {_ALL_DEFINITIONS} WHERE name COLLATE NOCASE IN ({names})")
        views = {each: sql for kind, each, sql in rows if kind == "view"}
        found.views.update(views)
        found.tables.update({each: sql for kind, each, sql in rows if kind == "table" and found.views})
        wanted = set(map(_unquoted, _words(*views.values()))) - asked
    return found


def _words(*statements: str) -> set[str]:
    return {fold(token) for sql in statements for token in _TOKEN.findall(sql) if not token.startswith(("--", "/*"))}


def _unquoted(word: str) -> str:
    if word[0] in "\"'`":
        return word[1:-1].replace(word[0] * 2, word[0])
    return word[1:-1] if word[0] == "[" else word
