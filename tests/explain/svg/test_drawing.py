"""Made-up diagrams. Reading a `Picture` checks that nothing overlaps, and that no arrow passes through a box."""

import random

import pytest

from plait.explain.svg.diagram import Arrow, Bar, Box, Diagram, Lane, line
from plait.explain.svg.drawing import draw
from tests.explain.svg.reading import Picture


def box(name, width=8, height=1, places=()):
    return Box(name, line(name), [[line("x" * width)] * height], places)


def picture(boxes, arrows=(), **more):
    return Picture(draw(Diagram("Title", "", boxes, arrows, **more)))


def linked(*pairs):
    return picture([*map(box, sorted({name for pair in pairs for name in pair}))], [Arrow(*pair) for pair in pairs])


@pytest.mark.parametrize("seed", range(25))
def test_any_graph_is_drawn_clear_of_its_boxes(seed):
    dice = random.Random(seed)
    boxes = [box(f"b{it}", dice.randint(1, 70), dice.randint(0, 12)) for it in range(dice.randint(1, 16))]
    labels = ([], [], [line("label")], [line("a longer label"), line("of two lines")])
    ends = [(dice.choice(boxes).name, dice.choice(boxes).name) for _ in range(dice.randint(0, 24))]
    drawn = picture(boxes, [Arrow(*each, label=dice.choice(labels)) for each in ends])
    assert set(drawn.boxes) == {each.name for each in boxes}
    assert set(drawn.links("rows")) == set(ends)


@pytest.mark.parametrize("is_sideways", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_tree_has_no_crossing_and_keeps_its_order(seed, is_sideways):
    dice = random.Random(seed)
    boxes = [box(str(it), dice.randint(1, 9), dice.randint(0, 3)) for it in range(18)]
    parents = {it: dice.randrange(it) for it in range(1, len(boxes))}
    kind = "branch" if is_sideways else "rows"
    drawn = picture(boxes, [Arrow(str(it), str(to), kind) for it, to in parents.items()], is_sideways=is_sideways)
    assert drawn.crossings() == 0
    for parent in set(parents.values()):
        areas = [drawn.boxes[str(it)].areas[0] for it in parents if parents[it] == parent]
        places = [area.top if is_sideways else area.left for area in areas]
        assert places == sorted(places)


def test_arrows_cross_only_where_they_must():
    assert linked("ax", "bx", "cx", "ay", "cz", "dy").crossings() == 0
    assert linked("ax", "ay", "bx", "by").crossings() == 1


def test_many_inputs_are_stacked_and_not_set_in_one_long_row():
    inputs = [box(f"b{it}", 40, 4) for it in range(16)]
    drawn = picture([*inputs, box("all")], [Arrow(each.name, "all") for each in inputs])
    assert drawn.width < 2000 and drawn.crossings() == 0


def test_a_chain_longer_than_the_stack_is_drawn():
    svg = draw(
        Diagram("", "", [box(str(it)) for it in range(1100)], [Arrow(str(it), str(it + 1)) for it in range(1099)])
    )
    assert svg.count('data-part="arrow"') == 1099


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("</text><script>alert(1)</script>", None),
        ("\"' onload='x' &amp; ]]> <!-- $a$", None),
        ("a\x00\x08\x1b\n\ufffe\ud800\u202ez", r"a\x00\x08\x1b\n\ufffe\ud800\u202ez"),
        ("東京都の顧客一覧表 🙂 e\u0301", None),
    ],
)
def test_text_stays_text_wherever_it_stands(text, shown):
    boxes = [Box(text, line(text, right=text), [[line(text)]], [text], tip=text), box("end")]
    arrows, lanes = [Arrow(text, "end", "keys", [line(text)], text)], [Lane(text, [Bar(0, 1, text)], text)]
    drawn, shown = Picture(draw(Diagram(text, text, boxes, arrows, [text], lanes))), shown or text
    assert drawn.boxes[shown].lines == [shown] * 3
    assert drawn.arrows[0].lines == [shown] and drawn.notes == shown and list(drawn.legend) == [shown]


def test_places_beyond_the_colours_share_one():
    drawn = picture([box(f"b{it}", places=[f"source {it}"]) for it in range(14)])
    assert len(set(drawn.legend.values())) == len(drawn.legend) == 11
    assert drawn.boxes["b3"].outline == drawn.legend["source 3"]
    assert drawn.boxes["b12"].outline == drawn.legend["4 others"]


@pytest.mark.parametrize(("unit", "tick"), [(0.001, "10 ms"), (100, "1000 s")])
def test_a_timeline_is_to_scale(unit, tick):
    lanes = [Lane("one", [Bar(0, 2 * unit, "")], ""), Lane("two", [Bar(4 * unit, 10 * unit, "")], "")]
    drawn = picture([box("a")], timeline=lanes)
    (one,), (two,) = (lane.areas for lane in drawn.lanes)
    shares = [(each - one.left) / (two.right - one.left) for each in (one.right, two.left)]
    assert shares == pytest.approx([0.2, 0.4], abs=0.01) and tick in drawn.parts("timeline")[0].lines
