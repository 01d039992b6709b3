"""Shows the way to a user who has written another database's SQL."""

import re

from plait import errors

NATIVE = "native('source', $$SELECT ...$$), which needs native = true on that source"
_FORMAT = " To format a date or a time, write strftime(value, '%Y-%m-%d')."
_OWN_SQL = f" To send a source its own SQL, write FROM {NATIVE}."
_SEARCH = f" Full-text search runs only in the source's own SQL. Write FROM {NATIVE}."
_BY_FUNCTION = {
    **dict.fromkeys(("to_char", "date_format"), _FORMAT),
    **dict.fromkeys(("@@", "to_tsvector", "to_tsquery", "plainto_tsquery", "websearch_to_tsquery"), _SEARCH),
    **dict.fromkeys(("postgres_query", "mysql_query", "sqlite_query", "odbc_query", "dblink", "openquery"), _OWN_SQL),
}
_UNKNOWN_FUNCTION = re.compile(r'[Ff]unction with name "?([^\s"]+)"? does not exist')


def for_table_function(name: str) -> str:
    return _BY_FUNCTION.get(name, "")


def for_stored_function() -> str:
    return f" If it is a source's own function, call it in {NATIVE}."


def hinted(error: errors.Error, sql: str) -> errors.Error:
    """Adds the advice to the error's first line. The other lines show its place in the query."""
    first, newline, rest = str(error).partition("\n")
    if isinstance(error, errors.InvalidSyntax):
        hint = _SEARCH if re.search(r"(?is)\bMATCH\b.*\bAGAINST\b|\s@@\s", sql) else ""
    elif found := _UNKNOWN_FUNCTION.search(first):
        hint = _BY_FUNCTION.get(found[1].lower()) or for_stored_function()
        if hint in _BY_FUNCTION.values():
            first = re.sub(r"\s*Did you mean .*", "", first)
    else:
        hint = ""
    if hint and hint not in str(error):
        error.args = (f"{first}{hint}{newline}{rest}",)
    return error
