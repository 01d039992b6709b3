"""MariaDB's UUID columns, and BINARY(16) columns that the federation reads as UUID.

MariaDB sorts its UUIDs by their last groups first. So the server computes with the text of a UUID, in lower case.
"""

from collections.abc import Sequence

from plait.algebra import types
from plait.algebra.queries import Expr, Literal, Ref
from plait.embedded import quote_text
from plait.sources.dialect import Dialect
from plait.sources.mysql.types import MySQLType


def is_binary(ref: Ref) -> bool:
    stored = ref.column.storage
    return isinstance(stored, MySQLType) and (stored.type, stored.length, ref.type) == ("binary", 16, types.UUID)


def is_stored(ref: Ref) -> bool:
    stored = ref.column.storage
    return is_binary(ref) or (stored is not None and stored.type == "uuid" and not stored.overridden)


def text_of(ref: Ref, column: str) -> str:
    if is_binary(ref):
        column = f"LOWER(HEX({column}))"
        for place in (9, 14, 19, 24):
            column = f"INSERT({column}, {place}, 0, '-')"
    return f"CAST({column} AS CHAR CHARACTER SET utf8mb4)"


def hint(dialect: Dialect, op: str, ref: Ref, others: Sequence[Expr]) -> str | None:
    """The same equality on the bare column."""
    match op, others:
        case "=", [Ref() as other] if is_stored(other) and is_binary(other) == is_binary(ref):
            return f"({dialect.stored(ref)} = {dialect.stored(other)})"
        case "=" | "in", _ if all(isinstance(each, Literal) for each in others):
            texts = [each.text for each in others if isinstance(each, Literal) and each.text]
            items = (f"X'{text.replace('-', '')}'" if is_binary(ref) else quote_text(text) for text in texts)
            return f"({dialect.stored(ref)} IN ({', '.join(items) or 'NULL'}))"
    return None
