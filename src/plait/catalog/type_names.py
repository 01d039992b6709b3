"""Checks the types that a federation names."""

import duckdb

from plait import embedded, errors
from plait.catalog import entries


def checked_type(value: object, place: str) -> str:
    """The type as DuckDB prints it."""
    text = entries.text(value, place)
    with embedded.scratch() as cursor:
        try:
            type_ = cursor.sqltype(text)
        except duckdb.Error:
            type_ = None
        if type_ is None or type_.id == "null":
            names = [row[0].upper() for row in cursor.execute("SELECT type_name FROM duckdb_types()").fetchall()]
            hint = "" if (word := text.partition("(")[0].upper()) in names else errors.suggestion(word, names)
            raise entries.wrong(place, 'a DuckDB type such as "DECIMAL(18, 2)"', text, hint)
        return str(type_)
