"""Syntax highlighting. It uses the tokenizer that splits statements, so an unclosed quote is visible as such."""

from collections.abc import Callable, Iterator

from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.lexers import Lexer

from plait.cli.shell import vocabulary
from plait.cli.shell.entries import entries_of
from plait.frontends.opm.words import Word, words_of

# ANSI colours follow the terminal's theme, so they are readable on its background.
_KEYWORD, _COMMAND, _COMMENT, _TEXT, _NUMBER = "ansiblue bold", "bold", "ansibrightblack", "ansigreen", "ansimagenta"
_BY_KIND = {"text": _TEXT, "sql": _TEXT, "open": _TEXT, "number": _NUMBER, "parameter": _NUMBER}


class Highlighter(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        return list(split_lines(_fragments(document.text))).__getitem__


def _fragments(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    for entry in entries_of(text):
        yield from _query(text[position : entry.start])
        yield _COMMAND, text[entry.start : entry.query_start]
        yield from _query(entry.query)
        position = entry.end
    yield from _query(text[position:])


def _query(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    for word in words_of(text):
        yield _COMMENT, text[position : word.start]
        yield _style(word), word.text
        position = word.end


def _style(word: Word) -> str:
    if word.text.startswith("/*"):
        return _COMMENT
    return _KEYWORD if word.key in vocabulary.keywords() else _BY_KIND.get(word.kind, "")
