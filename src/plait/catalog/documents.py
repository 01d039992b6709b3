"""Reads the files that describe a federation."""

import re
import tomllib
from pathlib import Path

from plait import errors

MOST_BYTES = 50_000_000
MOST_LEVELS = 100
_MOST_DIGITS = 400
"""Python neither reads nor prints an integer of some thousand digits."""
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){1000}""")
"""The parser's time and memory grow with the square of a dotted key's parts."""
_LOOKALIKES = {
    **dict.fromkeys("\u00a0\u202f", " That is a no-break space. Write a plain one."),
    **dict.fromkeys("\u201c\u201d\u201e\u2018\u2019", " That is a curly quote. Write a straight one."),
}


def file_bytes(file: Path, what: str) -> bytes:
    try:
        with file.open("rb") as opened:
            content = opened.read(MOST_BYTES + 1)
    except FileNotFoundError:
        hint = errors.suggestion(
            file.name, (each.name for each in file.parent.glob("*") if each.suffix in (".toml", ".xml"))
        )
        raise errors.ProgrammingError(f"The {what} {file} does not exist.{hint}") from None
    except OSError as error:
        raise errors.ProgrammingError(f"The {what} {file} cannot be read: {error.strerror}.") from None
    if len(content) > MOST_BYTES:
        raise errors.ProgrammingError(f"The {what} {file} is larger than {MOST_BYTES // 10**6} MB.")
    return content


def file_text(file: Path, what: str) -> str:
    try:
        return file_bytes(file, what).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise errors.ProgrammingError(f"The {what} {file} is not UTF-8 text. Save it as UTF-8.") from None


def toml_document(file: Path, what: str) -> dict[str, object]:
    text = re.sub(r"\r\n?", "\n", file_text(file, what))
    if _ENDLESS_KEY.search(text):
        raise too_deep(file, what)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise too_deep(file, what) from None
    except tomllib.TOMLDecodeError as error:
        # The parser names the fault and its line, and quotes no value.
        hint = " Put a text that has backslashes in single quotes." if re.search(r"\\|hex", str(error)) else ""
        if at := re.search(r"line (\d+), column (\d+)", str(error)):
            hint = _LOOKALIKES.get(text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 : int(at[2])], hint)
        raise errors.ProgrammingError(f"The {what} {file} is not valid TOML: {error}.{hint}") from None
    except ValueError:
        raise _too_many_digits(file, what) from None
    _check_values(document, file, what)
    return document


def too_deep(file: Path, what: str) -> errors.ProgrammingError:
    return errors.ProgrammingError(f"The {what} {file} is nested more than {MOST_LEVELS} levels deep.")


def _check_values(document: dict[str, object], file: Path, what: str) -> None:
    """Refuses deep nesting and huge integers, so that later code can safely recurse into any value and print it."""
    level, too_large = list(document.values()), 10**_MOST_DIGITS
    for _ in range(MOST_LEVELS):
        if any(isinstance(each, int) and abs(each) >= too_large for each in level):
            raise _too_many_digits(file, what)
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [value for holder in holders for value in holder]):
            return
    raise too_deep(file, what)


def _too_many_digits(file: Path, what: str) -> errors.ProgrammingError:
    return errors.ProgrammingError(f"The {what} {file} has a number of more than {_MOST_DIGITS} digits.")
