"""Writes the elements of an SVG image.

There is no style sheet, id or reference in it, so that pictures on one page cannot affect each other.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import groupby

from plait.explain.svg.diagram import HERE, Line, Span, Style
from plait.explain.svg.layout import Rectangle
from plait.explain.svg.lettering import cells
from plait.wording import visible

CELL, LINE = 7.25, 16
"""The width of a character and the height of a line."""
_FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', 'Liberation Mono', monospace"
_MOST_TIP = 4000

INK, FAINT, RULE, PAPER, KEYS = "#1f2430", "#656d7b", "#dde1e7", "#ffffff", "#b45309"
_OTHERS = "#78716c"
_LOCAL = "#475569"
_COLOURS = (
    "#2563eb",
    "#15803d",
    "#9333ea",
    "#be123c",
    "#0e7490",
    "#6b7a0b",
    "#c0269c",
    "#3730a3",
    "#7c4a21",
    "#0f766e",
)
_STYLES: dict[Style, str] = {"plain": INK, "strong": INK, "faint": FAINT, "keyword": "#3b4a9f", "value": "#0b6e5f"}
_STYLES["keys"] = KEYS


class Canvas:
    def __init__(self, places: Iterable[str]) -> None:
        """The first places get colours of their own, and the others share one."""
        self.places = list(dict.fromkeys(places))
        # Colours follow the order of names, so that a source has the same colour at every stage of a plan.
        named = sorted([place for place in self.places if place != HERE][: len(_COLOURS)])
        self.colours = dict(zip(named, _COLOURS, strict=False))
        self._parts: list[str] = []

    def colour(self, place: str) -> str:
        return _LOCAL if place == HERE else self.colours.get(place, _OTHERS)

    def add(self, tag: str, **attributes: str | float) -> None:
        self._parts.append(f"<{tag}{_attributes(attributes)}/>")

    def rectangle(self, area: Rectangle, **attributes: str | float) -> None:
        self.add("rect", **area._asdict(), **attributes)

    @contextlib.contextmanager
    def group(self, part: str, tip: str = "", **attributes: str | float) -> Iterator[None]:
        self._parts.append(f"<g{_attributes({'data_part': part, **attributes})}>")
        if tip:
            lines = (tip[:_MOST_TIP] + "…" * (len(tip) > _MOST_TIP)).split("\n")
            self._parts.append("<title>{}</title>".format("\n".join(map(_escaped, lines))))
        yield
        self._parts.append("</g>")

    def line(self, line: Line, x: float, top: float, width: float = 0) -> None:
        self.text(line.left, x + line.indent * CELL, top)
        self.text(line.right, x + width - CELL * sum(cells(span.text) for span in line.right), top)

    def text(self, spans: Sequence[Span], x: float, top: float, **attributes: str | float) -> None:
        content = ""
        for (colour, is_bold), alike in groupby(spans, self._look):
            text = _escaped("".join(span.text for span in alike))
            look = _attributes({"fill": colour if colour != INK else "", "font_weight": "bold" if is_bold else ""})
            content += f"<tspan{look}>{text}</tspan>" if look else text
        if content:
            at = _attributes({"x": x, "y": top + 12, **attributes})
            self._parts.append(f'<text{at} xml:space="preserve">{content}</text>')

    def image(self, title: str, width: float, height: float) -> str:
        """The finished image. It has its own background, so it stays readable on a dark page."""
        frame: dict[str, str | float] = {"width": width, "height": height, "viewBox": f"0 0 {width:g} {height:g}"}
        frame |= {"font_family": _FONTS, "font_size": 12, "fill": INK, "role": "img", "aria_label": title}
        frame["style"] = "max-width:100%;height:auto;font-variant-ligatures:none"
        # Notebooks would otherwise set whatever stands between two dollar signs as a formula.
        frame["class"] = "tex2jax_ignore mathjax_ignore"
        ground = {**Rectangle(0.5, 0.5, width - 1, height - 1)._asdict(), "rx": 8, "fill": "#fafbfc", "stroke": RULE}
        start = f'<svg xmlns="http://www.w3.org/2000/svg"{_attributes(frame)}>'
        return "\n".join([start, f"<rect{_attributes(ground)}/>", *self._parts, "</svg>\n"])

    def _look(self, span: Span) -> tuple[str, bool]:
        return _STYLES[span.style] if span.place is None else self.colour(span.place), span.style == "strong"


def tint(colour: str, share: float) -> str:
    """The colour mixed with white, of which `share` is the colour's part."""
    return "#" + "".join(f"{round(255 - (255 - value) * share):02x}" for value in bytes.fromhex(colour[1:]))


def number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _escaped(text: str) -> str:
    """Escapes text into ASCII, so that the image is right in whichever encoding it is saved."""
    return escape(visible(text), quote=False).encode("ascii", "xmlcharrefreplace").decode()


def _attributes(attributes: dict[str, str | float]) -> str:
    texts = {
        name.replace("_", "-"): _escaped(value).replace('"', "&quot;") if isinstance(value, str) else number(value)
        for name, value in attributes.items()
    }
    return "".join(f' {name}="{text}"' for name, text in texts.items() if text)
