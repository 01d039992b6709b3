"""Checks the values of a federation, whether they come from its file, a keyword or a flag.

A check takes a value and the words that name its place, and returns the value in the form that Plait uses.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from plait import errors
from plait.algebra.tables import fold

Check = Callable[[object, str], object]

_SIZE = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*(?:([kmgt])(i?))?b\s*", re.IGNORECASE)
# Timers and servers overflow beyond a signed 32-bit count of milliseconds.
_MAX_SECONDS = 2_000_000
_LONGEST_SHOWN = 200
_PART = r'"(?:[^"]|"")+"|[^."]+'
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def mistake(place: str, complaint: str) -> errors.ProgrammingError:
    return errors.ProgrammingError(f"{place[0].upper()}{place[1:]} {complaint}")


def wrong(place: str, expected: str, value: object, hint: str = "") -> errors.ProgrammingError:
    return mistake(place, f"must be {expected}, not {_shown(value)}.{hint}")


def _shown(value: object) -> str:
    # A misplaced table, list or URL may hold a password.
    if isinstance(value, Mapping):
        return "a table"
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, str):
        if "://" in value or "@" in value:
            return "a URL"
        cut = value if len(value) <= _LONGEST_SHOWN else f"{value[:_LONGEST_SHOWN]}..."
        return f'"{cut}"' if cut.isprintable() else repr(cut)
    return str(value).lower() if isinstance(value, bool) else str(value)


def table(value: object, place: str) -> Mapping[str, object]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise wrong(place, "a table of names and values", value)
    return value


def dotted_tables(section: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The entries of a section of tables. TOML reads an unquoted key such as `Customer.Phone` as one within another."""
    for key, value in section.items():
        if isinstance(value, Mapping) and value and all(isinstance(each, Mapping) for each in value.values()):
            yield from ((f"{key}.{rest}", leaf) for rest, leaf in dotted_tables(value))
        else:
            yield key, value


def known_keys(keys: Iterable[str], known: Collection[str], what: str, place: str = "") -> None:
    for key in keys:
        if key not in known:
            hint = errors.suggestion(key, known) or f" Use {errors.either(known)}."
            raise errors.ProgrammingError(f"Unknown {what} {_shown(key)}{place and f' in {place}'}.{hint}")


def checked(value: object, place: str, checks: Mapping[str, Check]) -> dict[str, Any]:
    """A table whose keys are among those of `checks`."""
    given = table(value, place)
    known_keys(given, checks, "key", place)
    return {key: checks[key](each, f'"{key}" in {place}') for key, each in given.items()}


def distinct(names: Iterable[str], what: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(fold(name), name)) != name:
            raise errors.ProgrammingError(f'The {what} "{other}" and "{name}" differ only by case. Rename one.')


def text(value: object, place: str) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise wrong(place, "a text that is not empty", value)
    return value


def texts(value: object, place: str, expected: str, *, may_be_empty: bool = True) -> tuple[str, ...]:
    """A list of texts. `expected` describes it, for the message."""
    if not isinstance(value, list | tuple) or not (value or may_be_empty):
        raise wrong(place, expected, value)
    return tuple(text(each, f"each of {place}") for each in value)


def name_parts(name: str) -> tuple[str, ...]:
    """The parts of a dotted name, in which a part with a dot is in double quotes. Empty if it is malformed."""
    parts = re.findall(_PART, name) if re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name) else []
    return tuple(part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts)


def with_variables(written: str, owner: str, source: str | None = None, escape: Callable[[str], str] = str) -> str:
    """Replaces each `${NAME}` by that variable of the environment. `owner` begins the message if one is not set."""

    def value(variable: re.Match[str]) -> str:
        if (found := os.environ.get(variable[1])) is None:
            complaint = f"needs the environment variable {variable[1]}, which is not set."
            raise errors.OperationalError(f"{owner} {complaint}", source)
        return escape(found)

    return _VARIABLE.sub(value, written)


def listed(value: object) -> object:
    """Where a list is expected, a single text may stand for a list of one."""
    return [value] if isinstance(value, str) else value


def path(value: object, place: str) -> Path:
    return Path(os.path.expanduser(text(os.fspath(value) if isinstance(value, os.PathLike) else value, place)))


def flag(value: object, place: str) -> bool:
    if not isinstance(value, bool):
        raise wrong(place, "true or false", value)
    return value


def one_of(*choices: str) -> Callable[[object, str], str]:
    def check(value: object, place: str) -> str:
        if not isinstance(value, str) or value not in choices:
            raise wrong(place, errors.either(f'"{each}"' for each in choices), value)
        return value

    return check


def at_least(minimum: int, below: int = 2**31) -> Callable[[object, str], int]:
    def check(value: object, place: str) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not minimum <= value < below:
            is_large = isinstance(value, int) and value >= below
            raise wrong(place, f"a whole number {f'below {below:,}' if is_large else f'of {minimum} or more'}", value)
        return value

    return check


def positive(value: object, place: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e15:
        raise wrong(place, "a number above 0 and below 1e15", value)
    return float(value)


def seconds(value: object, place: str) -> float:
    try:
        number = float(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if not 0 < number <= _MAX_SECONDS:
        raise wrong(place, f"a number of seconds above 0 and up to {_MAX_SECONDS}", value)
    return number


def size(value: object, place: str) -> int:
    """Bytes. As in DuckDB, a GB is 1000³ bytes and a GiB 1024³."""
    count = value
    if isinstance(value, str) and (match := _SIZE.fullmatch(value)):
        count = int(Decimal(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower()))
    if isinstance(count, bool) or not isinstance(count, int) or not 0 <= count < 2**62:
        raise wrong(place, 'a size such as "500MB" or "2GiB"', value)
    return count
