"""Reads the files that describe a federation."""

import re
import tomllib
from pathlib import Path

from plait import errors


def file_bytes(file: Path, what: str) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        hint = errors.suggestion(
            file.name, (each.name for each in file.parent.glob("*") if each.suffix in (".toml", ".xml"))
        )
        raise errors.ProgrammingError(f"The {what} {file} does not exist.{hint}") from None
    except OSError as error:
        raise errors.ProgrammingError(f"The {what} {file} cannot be read: {error.strerror}.") from None


def file_text(file: Path, what: str) -> str:
    try:
        return file_bytes(file, what).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise errors.ProgrammingError(f"The {what} {file} is not UTF-8 text. Save it as UTF-8.") from None


def toml_document(file: Path, what: str) -> dict[str, object]:
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", file_text(file, what)))
    except tomllib.TOMLDecodeError as error:
        # The parser names the fault and its line, and quotes no value.
        hint = " Put a text that has backslashes in single quotes." if re.search(r"\\|hex", str(error)) else ""
        raise errors.ProgrammingError(f"The {what} {file} is not valid TOML: {error}.{hint}") from None
