"""Measures, shortens and wraps text. Everything is set in a fixed-width font, so a width is a number of cells."""

from collections.abc import Iterable, Iterator, Sequence

from plait.explain.svg.diagram import Line, Span, Style, line
from plait.wording import counted, visible
from plait.wording import width as width_of

_MOST_MARKS = 4
"""The most characters that count for one cell. Combining marks have no width, so they need this limit."""
_NAME_CELLS, _TYPE_CELLS = 40, 28


def cells(text: str) -> int:
    return width_of(visible(text))


def line_cells(each: Line) -> int:
    return each.indent + sum(cells(span.text) for span in (*each.left, *each.right)) + (2 if each.right else 0)


def clipped(text: str, most: int) -> str:
    return text if _fitting(text, most) == len(text) else f"{text[: _fitting(text, most - 1)]}…"


def _fitting(text: str, most: int) -> int:
    """How many leading characters of the text fit in `most` cells."""
    used, start = 0, text[: most * _MOST_MARKS]
    if start.isascii() and start.isprintable():
        return min(len(start), max(most, 0))
    for place, character in enumerate(start):
        if (used := used + cells(character)) > most:
            return place
    return len(start)


def filled(words: Iterable[Sequence[Span]], width: int, indent: int = 0, hang: int = 0) -> Iterator[Line]:
    """Lines of words, with spaces between them. Only a word that is longer than a line is broken."""
    spans: list[Span] = []
    start, room = indent, width - indent
    for word in words:
        size = sum(cells(span.text) for span in word)
        if spans and size + 1 > room and (size <= width - indent - hang or room < 8):
            yield Line(spans, indent=start)
            spans, start, room = [], indent + hang, width - indent - hang
        for span in (Span(" "), *word) if spans else word:
            rest = span.text
            while (count := _fitting(rest, room)) < len(rest):
                yield Line([*spans, span._replace(text=rest[:count])], indent=start)
                spans, start, room, rest = [], indent + hang, width - indent - hang, rest[count:]
            spans.append(span._replace(text=rest))
            room -= cells(rest)
    if spans:
        yield Line(spans, indent=start)


def paragraph(text: str, width: int, most_lines: int, style: Style = "plain", hang: int = 0) -> list[Line]:
    words = clipped(text, (width - hang) * most_lines).split(" ")
    return list(filled(([Span(word, style)] for word in words), width, hang=hang))


def listed(names: Sequence[str], most: int) -> str:
    shown = ", ".join(clipped(name, _NAME_CELLS) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def left_out(count: int, noun: str) -> Line:
    return line(f"… {counted(count, f'more {noun}')}", "faint")


def column_lines(columns: Sequence[tuple[str, str]], most: int = 18) -> list[Line]:
    """Names with their types, one to a line."""
    shown = columns if len(columns) <= most else columns[: most - 1]
    names = [clipped(name, _NAME_CELLS) for name, _ in shown]
    width = max(map(cells, names), default=0) + 2
    lines = [
        Line([Span(name + " " * (width - cells(name))), Span(clipped(type_, _TYPE_CELLS), "faint")])
        for name, (_, type_) in zip(names, shown, strict=True)
    ]
    return lines if shown is columns else [*lines, left_out(len(columns) - len(shown), "column")]


def name_lines(names: Sequence[str], width: int, most_lines: int) -> list[Line]:
    """The names of columns as running text."""
    words = [clipped(name, width - 1) for name in names[: width * most_lines]]
    lines = list(filled(([Span(word + "," * (place < len(names)))] for place, word in enumerate(words, 1)), width))
    if len(lines) <= most_lines:
        return lines
    shown = sum((len(each.left) + 1) // 2 for each in lines[: most_lines - 1])
    return [*lines[: most_lines - 1], left_out(len(names) - shown, "column")]
