"""Draws a plan at one of its stages."""

from contextlib import closing

from plait import errors
from plait.cancellation import in_thread
from plait.explain.diagrams.final import final_diagram
from plait.explain.diagrams.initial import initial_diagram
from plait.explain.diagrams.parsed import parsed_diagram
from plait.explain.outline import Outline
from plait.explain.svg.diagram import Diagram
from plait.explain.svg.drawing import draw
from plait.sql.binder import Binder


def picture(plan: Outline, stage: str) -> str:
    if stage not in ("parsed", "initial", "final"):
        raise errors.ProgrammingError(f'A stage is "parsed", "initial" or "final", not {stage!r}.')
    # A new thread has an empty stack, so it can draw any tree that the planner could handle.
    return draw(in_thread(lambda: _diagram(plan, stage)).result())


def _diagram(plan: Outline, stage: str) -> Diagram:
    assert plan._written is not None
    if stage == "parsed":
        return parsed_diagram(plan._written.text, is_translated=plan._sql is not None)
    # No type depends on the time zone.
    with closing(Binder("UTC")) as binder:
        return initial_diagram(plan._written, binder) if stage == "initial" else final_diagram(plan, binder)
