"""Writes the bits of TOML that Plait offers to people."""

import json
import re
from collections.abc import Iterable


def text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else text(name)


def array(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"
