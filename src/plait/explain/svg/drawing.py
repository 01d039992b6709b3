"""Draws a diagram: its title and legend, the boxes and arrows, then the timeline and the notes."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from plait.explain.svg import timeline
from plait.explain.svg.canvas import CELL, FAINT, KEYS, LINE, PAPER, RULE, Canvas, number, tint
from plait.explain.svg.diagram import HERE, Arrow, Box, Diagram, Line, Span
from plait.explain.svg.layout import Extent, Layout, Point, Rectangle, lay_out
from plait.explain.svg.lettering import cells, clipped, line_cells, paragraph
from plait.wording import counted

_MARGIN, _LEAST_WIDTH = 24, 520
_PAD, _HEADING, _AROUND_SECTION, _STRIPE = 10, 24, 5, 5
_POINT, _LOOP = 8, 26
_DASHES = "6 4"
_NOTE_CELLS, _MOST_STRIPES = 140, 12


def draw(diagram: Diagram) -> str:
    canvas, numbers = Canvas(_places(diagram)), {box.name: place for place, box in enumerate(diagram.boxes)}
    arrows = [arrow for arrow in diagram.arrows if arrow.tail != arrow.head]
    layout = lay_out(
        [*map(_box_extent, diagram.boxes)],
        [(numbers[arrow.tail], numbers[arrow.head], _label_extent(arrow.label)) for arrow in arrows],
        is_sideways=diagram.is_sideways,
    )
    width = math.ceil(max(layout.width, _LEAST_WIDTH, timeline.least_width(diagram.timeline)))
    canvas.text([Span(diagram.title, "strong")], _MARGIN, _MARGIN - 4, font_size=15)
    top = _paragraphs(canvas, "subtitle", [diagram.subtitle], _MARGIN + LINE, width)
    top = _legend(canvas, diagram, top, width) + 16
    with canvas.group("graph", transform=f"translate({number(_MARGIN + (width - layout.width) / 2)} {number(top)})"):
        _graph(canvas, diagram, arrows, layout)
    top += layout.height
    if diagram.timeline:
        top = timeline.draw_timeline(canvas, diagram.timeline, _MARGIN, top + 24, width)
    if diagram.notes:
        top = _paragraphs(canvas, "notes", diagram.notes, top + 18, width)
    return canvas.image(diagram.title, width + 2 * _MARGIN, math.ceil(top + _MARGIN))


def _places(diagram: Diagram) -> list[str]:
    """The sources and workers that need a colour, those of the boxes first."""
    bars = (bar.place for lane in diagram.timeline for bar in lane.bars)
    return [*(place for box in diagram.boxes for place in box.places), *bars]


def _paragraphs(canvas: Canvas, part: str, texts: Sequence[str], top: float, width: float) -> float:
    with canvas.group(part):
        for text in filter(None, texts):
            for line in paragraph(text, min(int(width / CELL), _NOTE_CELLS), 6, "faint", hang=2):
                canvas.line(line, _MARGIN, top)
                top += LINE
    return top


def _legend(canvas: Canvas, diagram: Diagram, top: float, width: float) -> float:
    entries = [(clipped(place, 40), "place", colour) for place, colour in canvas.colours.items()]
    if others := [place for place in canvas.places if place != HERE and place not in canvas.colours]:
        entries.append((counted(len(others), "other"), "place", canvas.colour(others[0])))
    if HERE in canvas.places:
        entries.append(("here", "place", canvas.colour(HERE)))
    kinds = {arrow.kind for arrow in diagram.arrows}
    meanings = (("rows", "rows", FAINT), ("keys", "keys", KEYS), ("refers to", "reference", FAINT))
    entries += [each for each in meanings if each[1] in kinds]
    x, y = 0.0, top + 6
    for text, kind, colour in entries:
        sign = 18 if kind == "place" else 36
        if x and x + sign + cells(text) * CELL > width:
            x, y = 0, y + LINE + 2
        with canvas.group("legend"):
            if kind == "place":
                canvas.rectangle(Rectangle(_MARGIN + x, y + 2, 12, 12), rx=3, fill=colour)
            else:
                _stroke(canvas, [(_MARGIN + x, y + 8), (_MARGIN + x + 30, y + 8)], kind, colour, is_sideways=True)
            canvas.text([Span(text)], _MARGIN + x + sign, y)
        x += sign + cells(text) * CELL + 18
    return y + LINE if entries else top


def _graph(canvas: Canvas, diagram: Diagram, arrows: Sequence[Arrow], layout: Layout) -> None:
    boxes = {box.name: (box, area) for box, area in zip(diagram.boxes, layout.boxes, strict=True)}
    loops = {arrow.tail: arrow for arrow in diagram.arrows if arrow.tail == arrow.head}
    routed = [*zip(arrows, layout.routes, layout.labels, strict=True), *((it, [], None) for it in loops.values())]
    for arrow, route, label in routed:
        tail, area = boxes[arrow.tail]
        colour = KEYS if arrow.kind == "keys" else _colour(canvas, tail) if arrow.kind == "rows" else FAINT
        with canvas.group("arrow", arrow.tip, data_kind=arrow.kind, data_tail=arrow.tail, data_head=arrow.head):
            if route:
                _stroke(canvas, route, arrow.kind, colour, is_sideways=diagram.is_sideways)
            else:
                _loop(canvas, area, colour)
            if label:
                canvas.rectangle(label, rx=9, fill=tint(colour, 0.06), stroke=tint(colour, 0.5))
                for place, line in enumerate(arrow.label):
                    canvas.line(line, label.x + (label.width - line_cells(line) * CELL) / 2, label.y + 3 + place * LINE)
    for box, area in boxes.values():
        _box(canvas, box, area)


def _stroke(canvas: Canvas, route: Sequence[Point], kind: str, colour: str, *, is_sideways: bool) -> None:
    *points, (x, y) = route
    if kind == "branch":
        canvas.add("path", d=_curve(route, is_sideways), fill="none", stroke=tint(colour, 0.6), stroke_width=1.2)
        return
    back = (_POINT, 0.0) if is_sideways else (0.0, math.copysign(_POINT, y - points[-1][1]))
    path, dashes = _curve([*points, (x - back[0], y - back[1])], is_sideways), _DASHES if kind == "keys" else ""
    canvas.add("path", d=path, fill="none", stroke=colour, stroke_width=1.6, stroke_dasharray=dashes)
    _point(canvas, (x, y), back, colour)


def _point(canvas: Canvas, tip: Point, back: Point, colour: str) -> None:
    corners = [(tip[0] - back[0] + side * back[1], tip[1] - back[1] + side * back[0]) for side in (0.55, -0.55)]
    canvas.add("polygon", points=" ".join(f"{number(x)},{number(y)}" for x, y in (tip, *corners)), fill=colour)


def _curve(route: Sequence[Point], is_sideways: bool) -> str:
    def at(*points: Point) -> str:
        return " ".join(f"{number(x)} {number(y)}" for x, y in points)

    def pieces() -> Iterator[str]:
        for (x, y), (next_x, next_y) in pairwise(route):
            middle_x, middle_y = (x + next_x) / 2, (y + next_y) / 2
            handles = ((middle_x, y), (middle_x, next_y)) if is_sideways else ((x, middle_y), (next_x, middle_y))
            yield f"L{at((next_x, next_y))}" if x == next_x or y == next_y else f"C{at(*handles, (next_x, next_y))}"

    return f"M{at(route[0])}{''.join(pieces())}"


def _loop(canvas: Canvas, area: Rectangle, colour: str) -> None:
    """Draws an arrow from a box to itself, small enough to fit in the gap beside the box."""
    x, y = area.x + area.width, area.y + 6
    corners = ((x, y + 14), (x + _LOOP, y + 18), (x + _LOOP, y), (x + _POINT, y))
    start, *rest = (f"{number(x)} {number(y)}" for x, y in corners)
    canvas.add("path", d=f"M{start}C{' '.join(rest)}", fill="none", stroke=colour, stroke_width=1.6)
    _point(canvas, (x, y), (-_POINT, 0), colour)


def _colour(canvas: Canvas, box: Box) -> str:
    return canvas.colour(box.places[0]) if len(box.places) == 1 else FAINT


def _box_extent(box: Box) -> Extent:
    lines = [box.heading, *(line for section in box.sections for line in section)]
    gaps = 2 * _AROUND_SECTION * sum(map(bool, box.sections)) + _STRIPE * (len(box.places) > 1)
    return math.ceil(max(map(line_cells, lines)) * CELL) + 2 * _PAD, _HEADING + (len(lines) - 1) * LINE + gaps


def _label_extent(label: Sequence[Line]) -> Extent | None:
    return (max(map(line_cells, label)) * CELL + 2 * _PAD, len(label) * LINE + 6) if label else None


def _box(canvas: Canvas, box: Box, area: Rectangle) -> None:
    colour, sections = _colour(canvas, box), list(filter(None, box.sections))
    x, top, width = area.x, area.y + _HEADING, area.width
    ground = PAPER if box.is_faint or not (box.places or sections or box.heading.left[0].style == "strong") else ""
    with canvas.group("box", box.tip, data_name=box.name):
        canvas.rectangle(area, rx=6, fill=ground or tint(colour, 0.14))
        canvas.line(box.heading, x + _PAD, area.y + 4, width - 2 * _PAD)
        if len(box.places) > 1:
            colours = list(dict.fromkeys(map(canvas.colour, box.places)))[:_MOST_STRIPES]
            for place, each in enumerate(colours):
                canvas.rectangle(
                    Rectangle(x + place * width / len(colours), top, width / len(colours), _STRIPE), fill=each
                )
            top += _STRIPE
        if sections:
            side = number(area.y + area.height - top - 6)
            body = f"M{number(x)} {number(top)}v{side}q0 6 6 6h{number(width - 12)}q6 0 6 -6v-{side}z"
            canvas.add("path", d=body, fill=PAPER)
        for section in sections:
            canvas.add("path", d=f"M{number(x)} {number(top)}h{number(width)}", stroke=RULE)
            for place, line in enumerate(section):
                canvas.line(line, x + _PAD, top + _AROUND_SECTION + place * LINE, width - 2 * _PAD)
            top += len(section) * LINE + 2 * _AROUND_SECTION
        outline = colour if box.places else tint(colour, 0.6)
        canvas.rectangle(area, rx=6, fill="none", stroke=outline, stroke_dasharray="4 3" if box.is_faint else "")
