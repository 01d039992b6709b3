"""Reads and writes the fields of the messages of PostgreSQL's protocol, version 3."""

import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from plait.server.sqlstate import Refusal, violation
from plait.server.types import PgType

INT16, INT32 = struct.Struct("!h"), struct.Struct("!i")
NULL = INT32.pack(-1)
_MOST_COLUMNS = 32_767
_FIELD = struct.Struct("!IhIhih")


class Column(NamedTuple):
    name: str
    type: PgType
    modifier: int = -1


class Fields:
    """The body of a message, or a binary value, read from the front."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if size < 0 or self._at > len(self._body):
            raise violation("The message is shorter than its fields say.")
        return self._body[start : self._at]

    def count(self) -> int:
        return int.from_bytes(self.take(2))

    def integer(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def value(self) -> bytes | None:
        return None if (size := self.integer()) == -1 else self.take(size)

    def text(self) -> str:
        if (end := self._body.find(0, self._at)) < 0:
            raise violation("A text in the message has no end.")
        start, self._at = self._at, end + 1
        return decoded(self._body[start:end])

    def formats(self) -> list[bool]:
        """Whether each is binary."""
        codes = [self.count() for _ in range(self.count())]
        if max(codes, default=0) > 1:
            raise violation(f"A format is 0 for text or 1 for binary, not {max(codes)}.")
        return [code == 1 for code in codes]

    def end(self) -> None:
        if self._at != len(self._body):
            raise violation("The message is longer than its fields say.")


def decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Refusal("22021", f"The text is not UTF-8: it holds the byte 0x{data[error.start]:02x}.") from None


def for_each(formats: Sequence[bool], count: int, what: str) -> Sequence[bool]:
    """A client gives no format, one for all, or one for each."""
    if len(formats) > 1 and len(formats) != count:
        raise violation(f"The message has {len(formats)} formats for {count} {what}.")
    return formats if len(formats) == count else [any(formats)] * count


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + INT32.pack(len(body) + 4) + body


def text(value: str) -> bytes:
    return value.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"


def report(severity: str, code: str, words: str, routine: str = "") -> bytes:
    """An error, or a notice."""
    fields = {b"S": severity, b"V": severity, b"C": code, b"M": words, b"R": routine}
    body = b"".join(key + text(value) for key, value in fields.items() if value)
    return message(b"E" if severity in ("ERROR", "FATAL") else b"N", body + b"\0")


def row_description(columns: Sequence[Column] | None, formats: Sequence[bool] = ()) -> bytes:
    if columns is None:
        return message(b"n")
    if len(columns) > _MOST_COLUMNS:
        raise Refusal("54011", f"The protocol cannot send more than {_MOST_COLUMNS:,} columns.")
    fields = map(_field, columns, for_each(formats, len(columns), "columns"))
    return message(b"T", INT16.pack(len(columns)) + b"".join(fields))


@functools.lru_cache(maxsize=4096)
def _field(column: Column, is_binary: bool) -> bytes:
    return text(column.name) + _FIELD.pack(0, 0, column.type.oid, column.type.size, column.modifier, is_binary)
