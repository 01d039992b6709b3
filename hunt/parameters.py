"""A parameter's name spells its value, so a query's text is all that a case needs to keep."""

import datetime
import re
from collections.abc import Callable
from decimal import Decimal

_READERS: dict[str, Callable[[str], object]] = {
    "int": int,
    "decimal": Decimal,
    "double": float,
    "real": float,
    "text": str,
    "date": datetime.date.fromisoformat,
    "timestamp": datetime.datetime.fromisoformat,
    "instant": datetime.datetime.fromisoformat,
    "bool": "true".__eq__,
}


def marker(domain: str, value: str) -> str | None:
    """None if Python has no such value."""
    try:
        _READERS[domain](value)
    except ValueError:
        return None
    return f"${domain}_{value.encode().hex()}"


def parameters(sql: str) -> dict[str, object] | None:
    found = re.findall(r"\$([a-z]+)_([0-9a-f]*)", sql)
    return {f"{domain}_{code}": _READERS[domain](bytes.fromhex(code).decode()) for domain, code in found} or None
