"""What a picture shows, without sizes or positions. Its texts are as users wrote them: drawing makes them safe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Style = Literal["plain", "strong", "faint", "keyword", "value", "keys"]
HERE = ""
"""The place of work that no source or worker does."""


class Span(NamedTuple):
    text: str
    style: Style = "plain"
    place: str | None = None
    """If set, the text has the colour of this source or worker."""


class Line(NamedTuple):
    left: Sequence[Span]
    right: Sequence[Span] = ()
    indent: int = 0


@dataclass(frozen=True)
class Box:
    name: str
    """The name by which arrows refer to the box."""
    heading: Line
    sections: Sequence[Sequence[Line]] = ()
    places: Sequence[str] = ()
    """The sources or workers whose colours it has."""
    is_faint: bool = False
    """A faint box stands for something that is left out, or only connects other boxes."""
    tip: str = ""
    """The tooltip."""


@dataclass(frozen=True)
class Arrow:
    tail: str
    head: str
    kind: Literal["rows", "keys", "reference", "branch"] = "rows"
    label: Sequence[Line] = ()
    tip: str = ""


class Bar(NamedTuple):
    """A bar of a timeline. Its times are seconds since the first step began."""

    start: float
    end: float
    place: str


class Lane(NamedTuple):
    """One row of a timeline."""

    name: str
    bars: Sequence[Bar]
    remark: str


@dataclass(frozen=True)
class Diagram:
    """A picture of at most a few hundred boxes. Arrows keep their order unless that would make them cross."""

    title: str
    subtitle: str
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    notes: Sequence[str] = ()
    timeline: Sequence[Lane] = ()
    is_sideways: bool = False
    """A tree with its root on the left. Otherwise arrows point down."""


def line(text: str, style: Style = "plain", right: str = "") -> Line:
    return Line([Span(text, style)], [Span(right, "faint")] if right else ())
