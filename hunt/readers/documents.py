"""Damages a TOML or JSON document by its values, so that it stays well formed."""

import copy
import json
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from hunt.readers.texts import ODD_TEXTS, Tokens, many

# fmt: off
_LITERALS = (
    "true", "false", "0", "1", "-1", "0.5", "-0.0", "5e-324", "1e-300", "9999", "1e14", "1e308", str(2**31 - 1),
    str(2**62 - 1), str(2**63), "9" * 400, "9" * 5000, "[]", "[[]]", "{}", "[{}]", '[""]', '[1, "a"]',
)
_TOML_LITERALS = (
    "nan", "inf", "-inf", "0x" + "f" * 5000, "2024-02-29", "0001-01-01", "23:59:59", "9999-12-31T23:59:59-23:59",
    "2024-01-01T00:00:00", f"{{ {'a.' * 900}a = 1 }}", f"{{ {'a.' * 1500}a = {{}} }}",
)
_TYPES = (
    "BIGINT", "TEXT", "DATE", "BOOLEAN", "DOUBLE", "BLOB", "UUID", "JSON", "INTERVAL", "TIMESTAMPTZ", "TIME", "BIT",
    "HUGEINT", "BIGNUM", "VARIANT", "GEOMETRY", "DECIMAL(38, 38)", "INT[]", "INT[2]", "STRUCT(a INT)", "ENUM('a')",
    "MAP(INT, INT)", "UNION(a INT)", "TEXT COLLATE nocase", "ANY", "LIST", "STRUCT", "INT" + "[]" * 2000,
)
# fmt: on
_JSON_LITERALS = ("null", "NaN", "Infinity", "1e999", '"\\ud800"')


@dataclass(frozen=True)
class _Literal:
    text: str


class Documents:
    def __init__(self, valid: Sequence[str], *, is_json: bool = False) -> None:
        self._is_json = is_json
        places = [(holder, key) for text in valid for holder, key in _places(self._read(text))]
        self._entries = [(key, holder[key]) for holder, key in places if isinstance(key, str)]
        self._tokens = Tokens([it for holder, key in places for it in (key, holder[key]) if it and isinstance(it, str)])
        self._literals = _LITERALS + (_JSON_LITERALS if is_json else _TOML_LITERALS)

    def damaged(self, text: str, random: Random) -> str:
        document = self._read(text)
        for _ in range(random.choice((1, 1, 2))):
            if places := list(_places(document)):
                self._damage(*random.choice(places), random)
        if self._is_json:
            return self._written(document)
        return "".join(f"{self._written(key)} = {self._written(value)}\n" for key, value in document.items())

    def _damage(self, holder: Any, key: Any, random: Random) -> None:
        value, (other_key, other) = holder[key], copy.deepcopy(random.choice(self._entries))
        match random.choices(range(9), (4, 2, 6, 2, 2, 2, 1, 2, 2))[0]:
            case 0:
                holder[key] = _Literal(random.choice(self._literals))
            case 1:
                holder[key] = random.choice(ODD_TEXTS)
            case 2 if isinstance(value, str):
                holder[key] = random.choice(_TYPES) if value.isupper() else self._tokens.damaged(value, random)
            case 3:
                del holder[key]
            case 4:
                holder[key] = other
            case 5 if isinstance(key, str):
                holder[self._tokens.damaged(key, random)] = holder.pop(key) if random.randrange(2) else value
            case 6:
                depth = many(random) - 1
                holder[key] = _Literal("[" * depth + self._written(value) + "]" * depth)
            case 7 if isinstance(holder, list):
                holder += [value] * many(random)
            case 7:
                holder[other_key] = other
            case _:
                namesakes = [each for name, each in self._entries if name == key]
                holder[key] = copy.deepcopy(random.choice(namesakes)) if namesakes else [value, value]

    def _read(self, text: str) -> Any:
        return json.loads(text) if self._is_json else tomllib.loads(text)

    def _written(self, value: object) -> str:
        if isinstance(value, dict):
            sign = ":" if self._is_json else " ="
            return "{" + ", ".join(f"{self._written(key)}{sign} {self._written(value[key])}" for key in value) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self._written, value)) + "]"
        if isinstance(value, _Literal):
            return value.text
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _places(holder: object) -> Iterator[tuple[Any, Any]]:
    """The place of each value in the document, as the table or list that holds it and its key there."""
    if isinstance(holder, dict | list):
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            yield from _places(holder[key])
