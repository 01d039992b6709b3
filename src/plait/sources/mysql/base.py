"""The part of MySQL's dialect on which the templates of its functions build."""

from plait.algebra.queries import Expr, Ref
from plait.sources.dialect import Dialect


class MySQLBase(Dialect):
    is_mariadb: bool
    _collation: str | None
    """The collation that compares texts byte by byte. A server without one computes with their UTF-8 bytes."""
    _checked: frozenset[Ref] = frozenset()
    """The dates that the statement checks in WHERE, and so nowhere else."""

    def counted_moment(self, moment: Expr) -> str:
        """A moment for a function that counts days, and so gives NULL for a date of zeros by itself."""
        return self.stored(moment) if isinstance(moment, Ref) and moment in self._checked else self.value(moment)

    def bytewise(self, text: str) -> str:
        return f"({text} COLLATE {self._collation})" if self._collation else f"CAST({text} AS BINARY)"

    def characters(self, text: str) -> str:
        """A text's value, for a function that counts characters and not bytes."""
        return text if self._collation else f"(CONVERT({text} USING utf8mb4) COLLATE utf8mb4_bin)"

    def from_characters(self, text: str) -> str:
        """The result of such a function, as a value."""
        return text if self._collation else self.bytewise(text)
