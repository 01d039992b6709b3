"""Parameters whose values are spelled in the query's text, so that the text is all that a case needs to keep.

`$int_31` is a parameter of that name, whose value is the integer with the text "1" (31 in hexadecimal). `$p=int_31`
gives that value to the parameter `$p`, and `?=int_31` to a positional one.
"""

import datetime
import re
import uuid
from collections.abc import Callable
from decimal import Decimal

from plait.algebra.types import blob_bytes

_READERS: dict[str, Callable[[str], object]] = {
    "int": int,
    "decimal": Decimal,
    "double": float,
    "real": float,
    **dict.fromkeys(("text", "label", "numeral", "uuidtext", "datetext"), str),
    "uuid": uuid.UUID,
    "time": datetime.time.fromisoformat,
    "span": lambda text: datetime.timedelta(int(text.removesuffix(" days"))),
    "blob": blob_bytes,
    "date": datetime.date.fromisoformat,
    "timestamp": datetime.datetime.fromisoformat,
    "instant": datetime.datetime.fromisoformat,
    "bool": "true".__eq__,
    "bytes": str.encode,
    "null": lambda _: None,
}
_MARKER = re.compile(r"(?:(\?|\$\w+)=|\$)([a-z]+)_([0-9a-f]*)")


def marker(domain: str, value: str, name: str = "") -> str | None:
    """`name` is `?`, or a name with its `$`. None if Python has no such value."""
    try:
        _READERS[domain](value)
    except (KeyError, ValueError):
        return None
    return f"{name}{'=' if name else '$'}{domain}_{value.encode().hex()}"


def spelled_value(sql: str) -> str | None:
    """The text of the value, if the SQL is one marker."""
    return bytes.fromhex(found[3]).decode() if (found := _MARKER.fullmatch(sql)) else None


def statement(sql: str) -> tuple[str, list[object] | dict[str, object] | None]:
    """The arguments of `execute`."""
    given = [
        (name or f"${domain}_{code}", _READERS[domain](bytes.fromhex(code).decode()))
        for name, domain, code in _MARKER.findall(sql)
    ]
    named = {name[1:]: value for name, value in given if name != "?"}
    return _MARKER.sub(lambda found: found[1] or found[0], sql), named or [value for _, value in given] or None
