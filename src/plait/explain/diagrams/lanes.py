"""Sorts the measurements of a plan into the lanes of its timeline."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from plait.explain.svg.diagram import Bar, Lane
from plait.explain.svg.lettering import clipped
from plait.planner.steps import Measurement
from plait.wording import counted, duration

_MOST_LANES_OF_STEP, _MOST_LANES, _MOST_BARS = 8, 64, 40


def lanes(
    measurements: Sequence[Measurement], shown: Sequence[str], place_of: Callable[[str | None, str | None], str]
) -> list[Lane]:
    """A step has a lane for each of its sources or workers, if they are few. Steps that are not shown share one."""
    by_step: dict[str, list[Measurement]] = {name: [] for name in (*shown[:-1], "others", *shown[-1:])}
    for each in measurements:
        by_step.get(each.name.partition(".")[0], by_step["others"]).append(each)
    start = min((each._began for each in measurements), default=0)

    def lane(name: str, parts: Sequence[Measurement]) -> Lane:
        bars = sorted(
            Bar(it._began - start, it._began - start + it.seconds, place_of(it.source, it.worker)) for it in parts
        )
        seconds = duration(max(bar.end for bar in bars) - bars[0].start)
        return Lane(name, _fewer(bars), seconds if len(bars) == 1 else f"{counted(len(bars), 'part')}, {seconds}")

    found: list[Lane] = []
    for name, parts in by_step.items():
        by_place = defaultdict(list)
        for each in parts:
            by_place[place_of(each.source, each.worker)].append(each)
        if len(by_place) > min(_MOST_LANES_OF_STEP, max(_MOST_LANES - len(found), 1)):
            found.append(lane(name, parts))
        else:
            found += [lane(f"{name} {clipped(place, 30) or 'here'}", by_place[place]) for place in sorted(by_place)]
    return found


def _fewer(bars: Sequence[Bar]) -> list[Bar]:
    """Bars that follow each other are drawn as one, in the colour of the first."""
    count = -(-len(bars) // _MOST_BARS)
    runs = (bars[place : place + count] for place in range(0, len(bars), count))
    return [run[0]._replace(end=max(bar.end for bar in run)) for run in runs]
