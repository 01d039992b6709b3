"""The plan that runs: a box for each step, in the colour of the source or the worker that runs it."""

from collections.abc import Iterator, Sequence

from plait.algebra.queries import spelled
from plait.explain.diagrams.lanes import lanes
from plait.explain.outline import Outline
from plait.explain.svg.diagram import HERE, Arrow, Box, Diagram, Line, Span, line
from plait.explain.svg.lettering import clipped, column_lines, left_out, listed, paragraph
from plait.explain.svg.queries import query_lines
from plait.planner.steps import Compute, Fetch, KeyFilter, Spread, Step
from plait.sql.binder import Binder, Columns
from plait.wording import counted, duration, size

_MOST_STEPS, _FIRST_STEPS, _LAST_STEPS = 48, 7, 4
_MOST_PIECES, _MOST_NOTES = 5, 10
_CELLS = 48
_FOLDED = "…"


def final_diagram(plan: Outline, binder: Binder) -> Diagram:
    shown, folded = _shortened(plan._steps)
    drawer = _Drawer(plan, binder, shown)
    boxes = [drawer.box(step) for step in shown if step.name not in drawer.on_arrows]
    arrows = [each for step in plan._steps for each in drawer.arrows(step)]
    between = {(each.tail, each.head, each.kind): each for each in arrows if _FOLDED in (each.tail, each.head)}
    arrows = [each for each in arrows if _FOLDED not in (each.tail, each.head)]
    arrows += [Arrow(tail, head, kind) for tail, head, kind in between if tail != head]
    notes = [*(f"Join chosen: {join}" for join in plan._joins), *plan._notes]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES - 1 :] = [f"… {len(notes) - _MOST_NOTES + 1:,} more notes"]
    if folded:
        boxes.append(drawer.summary(folded))
        notes.append(
            f"{len(folded):,} of the {len(plan._steps):,} steps are drawn as one. The plan's text has them all."
        )
    timeline = lanes(plan._measurements, [step.name for step in shown], drawer.place_of)
    return Diagram("Analyzed plan" if timeline else "Plan", plan._summary(), boxes, arrows, notes, timeline)


def _shortened(steps: Sequence[Step]) -> tuple[Sequence[Step], Sequence[Step]]:
    """The steps to draw, and the run of steps between them that is folded into one box."""
    if len(steps) <= _MOST_STEPS:
        return steps, ()
    end = len(steps) - 1
    while len(steps) - end < _LAST_STEPS and isinstance(step := steps[end - 1], Compute) and not step.gives_keys:
        end -= 1
    return [*steps[:_FIRST_STEPS], *steps[end:]], steps[_FIRST_STEPS:end]


class _Drawer:
    def __init__(self, plan: Outline, binder: Binder, shown: Sequence[Step]) -> None:
        self._plan, self._binder = plan, binder
        self._steps, self._shown = {step.name: step for step in plan._steps}, {step.name for step in shown}
        self._is_on_cluster = any(step.workers for step in plan._steps)
        self._columns: dict[str, Columns] = {}
        used = {each.step for step in shown if isinstance(step, Fetch) for each in step.keys}
        self.on_arrows = {
            step.name: step for step in shown if isinstance(step, Compute) and step.column and step.name in used
        }
        """The steps that only take a column's distinct values. They are drawn as labels on arrows, not as boxes."""

    def place_of(self, source: str | None, worker: str | None) -> str:
        return (worker if self._is_on_cluster else source) or HERE

    def box(self, step: Step) -> Box:
        places, name = self._places(step), [Span(step.name, "strong")]
        if step is self._plan._steps[-1] or (isinstance(step, Compute) and step.gives_keys):
            name.append(Span(" result", "faint") if step is self._plan._steps[-1] else Span(" keys", "keys"))
        heading = Line(name, [Span(self._where(step), "strong", places[0] if len(places) == 1 else None)])
        sections = [query_lines(step.text), self._pieces(step), column_lines(self._columns_of(step))]
        return Box(step.name, heading, [*sections, self._figures([step])], places, tip=step.text)

    def summary(self, steps: Sequence[Step]) -> Box:
        places = list(dict.fromkeys(place for step in steps for place in self._places(step)))
        where = paragraph(listed([place or "here" for place in places], 6), _CELLS, 3)
        heading = line(f"… {counted(len(steps), 'more step')}", "strong", f"{steps[0].name} to {steps[-1].name}")
        return Box(_FOLDED, heading, [where, self._figures(steps)], places, is_faint=True)

    def arrows(self, step: Step) -> Iterator[Arrow]:
        if isinstance(step, Fetch):
            yield from (self._keys(each, step) for each in step.keys)
        elif step.name not in self.on_arrows:
            yield from (Arrow(self._box(it), self._box(step.name), label=_delivery(it, step)) for it in step.inputs)

    def _box(self, name: str) -> str:
        return name if name in self._shown else _FOLDED

    def _keys(self, slot: KeyFilter, fetch: Fetch) -> Arrow:
        targets = listed([*map(spelled, slot.targets)], 3)
        measured = self._plan._measured.get(slot.step)
        label = paragraph(f"{counted(measured.rows, 'key') if measured else 'keys'} for {targets}", _CELLS, 3, "keys")
        if (step := self.on_arrows.get(slot.step)) is None:
            return Arrow(self._box(slot.step), self._box(fetch.name), "keys", label)
        where = f" on {listed(step.workers, 1)}" if step.workers else ""
        origin = Line([Span(step.name, "strong"), Span(f" distinct {clipped(step.column or '', 30)}{where}")])
        return Arrow(self._box(step.inputs[0]), self._box(fetch.name), "keys", [origin, *label], step.text)

    def _sources(self, step: Step) -> list[str]:
        found = (each.source for each in self._plan._subqueries.get(step.name, ()))
        return list(dict.fromkeys(filter(None, found)))

    def _places(self, step: Step) -> Sequence[str]:
        return (step.workers if self._is_on_cluster else self._sources(step)) or [HERE]

    def _where(self, step: Step) -> str:
        sources, workers = self._sources(step), step.workers
        asked = listed(sources, 2) if len(sources) <= 2 else counted(len(sources), "source")
        running = listed(workers, 2) if len(workers) <= 2 else counted(len(workers), "worker")
        return " ".join(filter(None, [asked, running and f"on {running}"])) or "here"

    def _pieces(self, step: Step) -> list[Line]:
        if not isinstance(step, Spread):
            return []
        found = self._plan._subqueries.get(step.name, ())
        lines = paragraph(self._plan._fragments(step), _CELLS, 3, "faint")
        for each in found if len(found) <= _MOST_PIECES else found[: _MOST_PIECES - 1]:
            dot = Span("● ", place=None if self._is_on_cluster else each.source)
            lines.append(Line([dot, Span(clipped(each.label, _CELLS + 20))]))
        return lines if len(found) <= _MOST_PIECES else [*lines, left_out(len(found) - _MOST_PIECES + 1, "piece")]

    def _columns_of(self, step: Step) -> Columns:
        if isinstance(step, Fetch):
            return tuple((output.name, output.value.type) for output in step.query.outputs)
        if step is self._plan._steps[-1] and self._plan._written:
            return self._plan._written.columns or ()
        if step.name not in self._columns:
            # In the plan's order, so that a long chain of steps needs no deep recursion.
            for each in self._plan._steps[: self._plan._steps.index(step) + 1]:
                if isinstance(each, Compute) and each.name not in self._columns:
                    self._columns[each.name] = self._bound(each)
        return self._columns[step.name]

    def _bound(self, step: Compute) -> Columns:
        inputs = {each.name: self._columns_of(self._steps[each.step]) for each in step.tables}
        return (self._binder.bind_part(step.tree, inputs.get, step.parameters) if step.tree else None) or ()

    def _figures(self, steps: Sequence[Step]) -> list[Line]:
        def figures(kind: str, each: Sequence[tuple[float, float, float]]) -> Line:
            rows, bytes_, seconds = zip(*each, strict=True)
            rest = ", ".join([*([size(sum(bytes_))] if sum(bytes_) else []), duration(max(seconds))])
            count = Span(counted(round(sum(rows)), "row"), "strong" if kind == "measured" else "plain")
            return Line([Span(f"{kind:<10}", "faint"), count], [Span(rest, "faint")])

        estimated = [(step.rows, step.work.bytes, step.seconds) for step in steps if isinstance(step, Fetch)]
        found = filter(None, (self._plan._measured.get(step.name) for step in steps))
        measured = [(each.rows, each.bytes, each.seconds) for each in found]
        lines = [figures(kind, each) for kind, each in (("estimated", estimated), ("measured", measured)) if each]
        if self._plan._measured and not measured:
            lines.append(Line([Span("measured  ", "faint"), Span("not run", "strong")]))
        return lines


def _delivery(name: str, step: Compute) -> list[Line]:
    """How an input reaches the workers of a step."""
    if name in step.hashed:
        return paragraph(f"partitioned by {listed(step.hashed[name], 4)}", _CELLS, 3)
    return [line("broadcast")] if len(step.workers) > 1 else []
