"""MySQL's and MariaDB's spelling of rows for checksums."""

from plait.algebra import types
from plait.algebra.queries import Expr, Ref
from plait.sources.checksums import Spelling
from plait.sources.dialect import Dialect
from plait.sources.mysql import dates
from plait.sources.mysql.base import MySQLBase
from plait.sources.mysql.types import MySQLType


class _MySQLSpelling(Spelling):
    hashed = "CAST(CONV(LEFT(SHA2({}, 256), 15), 16, 10) AS SIGNED)"
    blob = "CONCAT('x', LOWER(HEX({})))"
    microseconds = "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '2000-01-01 00:00:00', {})"
    time = flag = "{}"
    text = "CONCAT({})"
    integer = "CAST({} AS SIGNED)"
    double = "({} * 1e0)"
    quotient = "{} DIV {}"

    def digits(self, dialect: Dialect, number: Expr) -> str:
        text, stored = dialect.value(number), _stored(number)
        if stored and not stored.in_view and "zerofill" not in stored.declared_type:
            return text
        return f"CAST({text} AS DECIMAL(65, {types.digits(number.type)[1]}))"

    def characters(self, dialect: Dialect, value: Expr) -> str:
        assert isinstance(dialect, MySQLBase)
        if isinstance(value, Ref) and (stored := _stored(value)) and stored.type in ("json", "geometry", "other"):
            return dialect.bytewise(f"CONVERT({dialect.transported(value)} USING utf8mb4)")
        return dialect.value(value)

    def date(self, dialect: Dialect, value: Expr) -> str:
        """A day that does not exist has a spelling that no other day has, so it needs no check."""
        return dialect.stored(value) if isinstance(value, Ref) and _stored(value) else dialect.value(value)

    def moment(self, dialect: Dialect, value: Expr) -> str:
        return self.microseconds.format(dialect.value(value))

    def appended(self, value: str, text: str) -> str:
        return f"CONCAT({value}, '{text}')"

    def joined(self, parts: list[str]) -> str:
        """A text longer than `max_allowed_packet` becomes NULL, which a sum would skip. The statement fails instead."""
        return f"COALESCE({super().joined(parts)}, {dates.error_if('RAND() < 2')})"


def _stored(value: Expr) -> MySQLType | None:
    storage = value.column.storage if isinstance(value, Ref) else None
    return storage if isinstance(storage, MySQLType) and not storage.overridden else None


TEMPLATES = _MySQLSpelling().templates()
