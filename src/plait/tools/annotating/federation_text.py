"""Adds sources and their annotations to the text of a federation file, and changes nothing else in it."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from plait import errors
from plait.sources.config import SourceConfig
from plait.tools.annotating import toml_text

_STRING = r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\\r\n]|\\.)*"|'[^'\r\n]*\''''
_TOKEN = re.compile(rf"#[^\r\n]*|({_STRING})|[\r\n{{,]", re.DOTALL)
_URL_KEY = re.compile(r"""(.*?)(["']?)url\2[ \t]*=[ \t]*""", re.DOTALL)
_LINE_END = re.compile(r"\r\n?|\n|\Z")
_VARIABLE = re.compile(r"\$\{\w+\}")


def with_annotations(text: str, source: str, file: str) -> str:
    """Tries the edits that suit each way of declaring a source, and keeps the one that reads back as intended."""
    wanted = _parsed(text)
    entry = wanted["sources"][source]
    entry = {"url": entry} if isinstance(entry, str) else entry
    wanted["sources"][source] = entry | {"annotations": file}
    line = f"annotations = {toml_text.text(file)}"
    for edited in _edits(text, entry["url"], line):
        if _parsed(edited) == wanted:
            return edited
    raise errors.ProgrammingError(f'Plait found no safe place for "annotations" in the entry of source "{source}".')


def with_source(text: str, source: str, url: str) -> str:
    newline = _newline(text)
    gap = "" if not text.strip("\ufeff") else newline if text.endswith(newline) else newline * 2
    edited = f"{text}{gap}[sources.{toml_text.key(source)}]{newline}url = {toml_text.text(url)}{newline}"
    wanted = _parsed(text)
    wanted.setdefault("sources", {})[source] = {"url": url}
    if _parsed(edited) != wanted:
        raise errors.ProgrammingError(f'Add source "{source}" to the federation file yourself, and leave out its -s.')
    return edited


def without_secrets(source: str, url: str, taken: set[str]) -> tuple[str, dict[str, str]]:
    """The URL with a variable in place of each secret, and what each variable stands for. Adds them to `taken`."""
    variables, kept, done = {}, "", 0
    for start, end, what in SourceConfig(source, url).secret_spans():
        if start < done or _VARIABLE.fullmatch(url[start:end]):
            continue
        name = re.sub(r"[^A-Z0-9]+|^(?=\d)", "_", f"{source}_{what}".upper())
        while name in taken:
            name += "_"
        taken.add(name)
        variables[name], kept, done = what, f"{kept}{url[done:start]}${{{name}}}", end
    return kept + url[done:], variables


def rebased(url: str, folder: Path) -> str:
    """A relative path starts from the current folder on the command line, but from its own in a federation file."""
    found = re.fullmatch(r"(?is)((?:sqlite|duckdb)(?:\+\w+)?:///|(?![\w+-]+://))(.+)", url)
    if not found or os.path.isabs(found[2]) or found[2].startswith(("~", "${")) or folder.resolve() == Path.cwd():
        return url
    return found[1] + os.path.join(os.path.relpath(Path.cwd(), folder.resolve()), found[2])


def _edits(text: str, url: str, line: str) -> Iterator[str]:
    key_start = 0
    for token in _TOKEN.finditer(text):
        if token[1] is None:
            key_start = token.end()
        elif _parsed(f"text = {token[1]}").get("text") == url:
            start, end = token.span()
            if key := _URL_KEY.fullmatch(text[key_start:start].lstrip("\ufeff")):
                line_end = next(_LINE_END.finditer(text, end)).start()
                yield f"{text[:line_end]}{_newline(text)}{key[1]}{line}{text[line_end:]}"
                yield f"{text[:end]}, {key[1].lstrip()}{line}{text[end:]}"
            yield f"{text[:start]}{{ url = {token[1]}, {line} }}{text[end:]}"


def _newline(text: str) -> str:
    return next(_LINE_END.finditer(text))[0] or "\n"


def _parsed(text: str) -> dict[str, Any]:
    """Empty if the text is not TOML. Floats stay text, so that `nan` equals itself."""
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")), parse_float=str)
    except tomllib.TOMLDecodeError:
        return {}
