"""Reads a picture back from its SVG, and checks what must hold for every one."""

import re
import unicodedata
from functools import cached_property
from itertools import combinations, pairwise
from typing import NamedTuple
from xml.etree import ElementTree

TAGS = {"svg", "g", "rect", "path", "polygon", "text", "tspan", "title"}
CHARACTER = 7.2
"""What most fixed-width fonts take at 12 pixels."""


class Area(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def holds(self, x, y, margin=0):
        return self.left - margin <= x <= self.right + margin and self.top - margin <= y <= self.bottom + margin

    def overlaps(self, other):
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )


class Part:
    """A box, an arrow, a lane or an entry of the legend."""

    def __init__(self, element):
        self.element, self.name = element, element.get("data-name")
        self.kind, self.tail, self.head = (element.get(f"data-{each}") for each in ("kind", "tail", "head"))
        self.rectangles = element.findall("rect")
        self.areas = [area_of(each) for each in self.rectangles]
        self.lines = ["".join(each.itertext()) for each in element.iter("text")]
        self.text = " ".join(" ".join(self.lines).split())
        self.tip = element.findtext("title")

    @property
    def outline(self):
        return self.rectangles[-1].get("stroke")

    @cached_property
    def points(self):
        """Along an arrow, from its tail to its tip."""
        found = []
        for command, numbers in re.findall(r"([MLC])([^MLC]+)", self.element.find("path").get("d")):
            values = [*map(float, numbers.split())]
            given = [complex(*each) for each in zip(values[::2], values[1::2], strict=True)]
            if command == "M":
                found += given
                continue
            a, b, c, d = (found[-1], *given) if command == "C" else (found[-1], found[-1], *given, *given)
            shares = (step / 11 for step in range(1, 12))
            found += [(1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d for t in shares]
        if (point := self.element.find("polygon")) is not None:
            found.append(complex(*map(float, point.get("points").split()[0].split(","))))
        return [(each.real, each.imag) for each in found]


class Picture:
    def __init__(self, svg):
        self.svg, self.root = svg, ElementTree.fromstring(svg)
        for element in self.root.iter():
            element.tag = element.tag.removeprefix("{http://www.w3.org/2000/svg}")
        self.width, self.height = float(self.root.get("width")), float(self.root.get("height"))
        self.boxes = {each.name: each for each in self.parts("box")}
        self.arrows, self.lanes = self.parts("arrow"), self.parts("lane")
        self.legend = {each.text: each.element[0].get("fill") for each in self.parts("legend") if each.areas}
        self.notes, self.text = " ".join(each.text for each in self.parts("notes")), Part(self.root).text
        self._check_inert()
        self._check_boxes()
        self._check_arrows()

    def parts(self, kind):
        return [Part(each) for each in self.root.iter("g") if each.get("data-part") == kind]

    def links(self, kind):
        return [(each.tail, each.head) for each in self.arrows if each.kind == kind]

    def crossings(self):
        """How many pairs of arrows cross."""
        pieces = [(around(piece), arrow, piece) for arrow in self.arrows for piece in pairwise(arrow.points)]
        return len({frozenset((a[1], b[1])) for a, b in meeting(pieces) if a[1] is not b[1] and cross(*a[2], *b[2])})

    def _check_inert(self):
        assert self.svg.isascii() and not re.search("<[!?]", self.svg)
        for element in self.root.iter():
            assert element.tag in TAGS
            assert not any(name == "id" or name.startswith("on") or "href" in name for name in element.attrib)
            assert not any("url(" in element.get(name, "") for name in ("style", "fill", "stroke"))
        assert area_of(self.root[0]).holds(self.width - 1, self.height - 1) and self.root[0].get("fill")[0] == "#"

    def _check_boxes(self):
        (graph,) = self.parts("graph")
        x, y = map(float, re.findall(r"[\d.]+", graph.element.get("transform")))
        framed = [*self.boxes.values(), *(each for each in self.arrows if each.areas)]
        for (one, text), (other, other_text) in meeting([(each.areas[0], each.text) for each in framed]):
            assert not one.overlaps(other), (text, other_text)
        for part in framed:
            area, texts = part.areas[0], [extent_of(each) for each in part.element.iter("text")]
            assert min(area.left, area.top) > -1 and area.right + x < self.width and area.bottom + y < self.height
            assert all(area.holds(it.left, it.top) and area.holds(it.right, it.bottom) for it in texts), part.text
            assert not any(one.overlaps(other) for one, other in combinations(texts, 2)), part.text
        within = set(graph.element.iter("text"))
        outside = [extent_of(each) for each in self.root.iter("text") if each not in within]
        assert all(each.right < self.width and each.bottom < self.height for each in outside)
        assert not any(one.overlaps(other) for one, other in combinations(outside, 2))

    def _check_arrows(self):
        framed = [*self.boxes.values(), *(each for each in self.arrows if each.areas)]
        for arrow in self.arrows:
            points = arrow.points
            assert self.boxes[arrow.tail].areas[0].holds(*points[0], margin=0.5)
            assert self.boxes[arrow.head].areas[0].holds(*points[-1], margin=0.5)
            reach, pieces = around(points), [*map(around, pairwise(points))]
            for part in (each for each in framed if each is not arrow and each.areas[0].overlaps(reach)):
                area = part.areas[0]
                inner = Area(area.left + 1, area.top + 1, area.right - 1, area.bottom - 1)
                assert not any(map(inner.overlaps, pieces)), (arrow.tail, arrow.head, part.text)


def around(points):
    xs, ys = zip(*points, strict=True)
    return Area(min(xs), min(ys), max(xs), max(ys))


def meeting(items):
    """The pairs of items whose areas, which come first in them, overlap or touch."""
    reaching = []
    for item in sorted(items, key=lambda each: each[0].top):
        area = item[0]
        reaching = [each for each in reaching if each[0].bottom >= area.top]
        yield from ((it, item) for it in reaching if it[0].left <= area.right and area.left <= it[0].right)
        reaching.append(item)


def area_of(rectangle):
    x, y, width, height = (float(rectangle.get(name)) for name in ("x", "y", "width", "height"))
    return Area(x, y, x + width, y + height)


def extent_of(text):
    shown = "".join(text.itertext())
    spacing = (each for each in shown if not unicodedata.combining(each))
    sizes = (12 if unicodedata.east_asian_width(each) in "WF" else CHARACTER for each in spacing)
    size = CHARACTER * len(shown) if shown.isascii() else sum(sizes)
    x, y = float(text.get("x")), float(text.get("y"))
    return Area(x, y - 10, x + size, y + 3)


def cross(a, b, c, d):
    def side(p, q, r):
        return (q[0] - p[0]) * (r[1] - p[1]) - (q[1] - p[1]) * (r[0] - p[0])

    if len({a, b, c, d}) < 4:
        return False
    return (side(a, b, c) > 0) != (side(a, b, d) > 0) and (side(c, d, a) > 0) != (side(c, d, b) > 0)
