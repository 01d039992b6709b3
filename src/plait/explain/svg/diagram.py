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
    """Gives it that place's colour."""


class Line(NamedTuple):
    left: Sequence[Span]
    right: Sequence[Span] = ()
    indent: int = 0


@dataclass(frozen=True)
class Box:
    name: str
    """What arrows call it."""
    heading: Line
    sections: Sequence[Sequence[Line]] = ()
    places: Sequence[str] = ()
    """The sources or workers whose colours it has."""
    is_faint: bool = False
    """It stands for what is left out, or only connects others."""
    tip: str = ""
    """Shown under the pointer."""


@dataclass(frozen=True)
class Arrow:
    tail: str
    head: str
    kind: Literal["rows", "keys", "reference", "branch"] = "rows"
    label: Sequence[Line] = ()
    tip: str = ""


class Bar(NamedTuple):
    """In seconds since the first began."""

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
    """Whoever makes one keeps it to a few hundred boxes. Where arrows need not cross, they keep their order."""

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
