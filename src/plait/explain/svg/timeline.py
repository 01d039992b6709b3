"""Draws when each step ran."""

import math
from collections.abc import Sequence

from plait.explain.svg.canvas import CELL, LINE, RULE, Canvas, number
from plait.explain.svg.diagram import Lane, Span
from plait.explain.svg.layout import Rectangle
from plait.explain.svg.lettering import cells

_LANE, _LEAST_AXIS, _LEAST_BAR, _PER_TICK = 19, 300, 2, 64


def least_width(lanes: Sequence[Lane]) -> float:
    return sum(_margins(lanes)) + _LEAST_AXIS if lanes else 0


def draw_timeline(canvas: Canvas, lanes: Sequence[Lane], x: float, top: float, width: float) -> float:
    """Draws the timeline, and returns the y coordinate of its lower edge."""
    names, remarks = _margins(lanes)
    axis, bottom = width - names - remarks, top + LINE + 4 + len(lanes) * _LANE
    total = max([1e-4, *(bar.end for lane in lanes for bar in lane.bars)])
    step = _round_step(total * _PER_TICK / axis)
    with canvas.group("timeline"):
        canvas.text([Span("Timeline", "strong")], x, top)
        for count in range(int(total / step) + 1):
            at, seconds = x + names + axis * count * step / total, count * step
            canvas.add("path", d=f"M{number(at)} {number(top + LINE + 2)}V{number(bottom)}", stroke=RULE)
            label = f"{seconds:g} s" if total >= 2 else f"{seconds * 1000:g} ms"
            canvas.text([Span(label, "faint")], at - cells(label) * CELL / 2, top)
        for place, lane in enumerate(lanes):
            y = top + LINE + 6 + place * _LANE
            with canvas.group("lane", data_name=lane.name):
                canvas.text([Span(lane.name)], x, y)
                for bar in lane.bars:
                    length = max(axis * (bar.end - bar.start) / total, _LEAST_BAR)
                    area = Rectangle(x + names + axis * bar.start / total, y + 2, length, 12)
                    canvas.rectangle(area, rx=2, fill=canvas.colour(bar.place), fill_opacity=0.8)
                canvas.text([Span(lane.remark, "faint")], x + width - cells(lane.remark) * CELL, y)
    return bottom


def _margins(lanes: Sequence[Lane]) -> tuple[float, float]:
    names, remarks = max(cells(lane.name) for lane in lanes), max(cells(lane.remark) for lane in lanes)
    return (max(names, len("Timeline")) + 4) * CELL, (max(remarks, 3) + 2) * CELL


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
