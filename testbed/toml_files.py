"""Writes TOML, for federation files and annotations. A key whose value is None is left out."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path


def write_toml(path: Path, entries: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{line}\n" for line in _assignments(entries)))
    return path


def toml(value: object) -> str:
    """One value, on one line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_assignments(value))} }}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def _assignments(entries: Mapping[str, object]) -> Iterator[str]:
    return (f"{json.dumps(key)} = {toml(value)}" for key, value in entries.items() if value is not None)
