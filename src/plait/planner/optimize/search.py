"""Looks for the cheapest placement by hill climbing, which changes one choice, or one kind of choice, at a time."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from plait.planner.blocks import Input
from plait.planner.optimize.schedule import Schedule, Scheduler
from plait.planner.optimize.shared_scans import saving
from plait.planner.pushdown.parts import Choice
from plait.planner.pushdown.placement import Placer

_LEAST_TRIALS, _TRIALS_PER_SECOND = 6, 100
"""The search gets further trials for each second that its best plan would run."""
_MOST_EFFORT = 15_000
"""A bound on all trials together. The effort of one trial is the square of its number of parts."""
_SECONDS_PER_TABLE = 0.0005
"""About how long the search takes for each table of a query."""
_MANY_PARTS, _SECONDS_PER_PART = 32, 0.005
"""In a query of many parts, it takes about this long for each."""
_PUSHDOWN_BONUS, _MOST_BONUSES = 1.02, 10

Made = dict[Choice, bool]
"""For some choices, whether their work is pushed down."""


class _Trial(NamedTuple):
    schedule: Schedule
    seconds: float
    """Those of the schedule, less what its parts save by sharing scans."""

    @property
    def made(self) -> Made:
        return self.schedule.placement.choices


def cheapest(placer: Placer, scheduler: Scheduler) -> Schedule:
    """Climbs from two starts, the cheaper one first: pushing everything down, and pushing nothing down."""
    tried: dict[frozenset[tuple[Choice, bool]], _Trial] = {}

    def trial(made: Made, default: bool) -> _Trial:
        placement = placer.place(lambda choice: made.get(choice, default))
        key = frozenset(placement.choices.items())
        if key not in tried:
            schedule = scheduler.schedule(placement, with_keys=True)
            tried[key] = _Trial(schedule, schedule.seconds - saving(schedule, scheduler))
        return tried[key]

    def has_time() -> bool:
        stake = min(each.seconds for each in tried.values())
        effort = sum(len(each.schedule.entries) ** 2 for each in tried.values())
        return len(tried) < _LEAST_TRIALS + stake * _TRIALS_PER_SECOND and effort < _MOST_EFFORT

    first = trial({}, True)
    if not _is_worth_searching(first.schedule, scheduler):
        return first.schedule
    for best, default in sorted([(first, True), (trial({}, False), False)], key=lambda start: start[0].seconds):
        for moves in (_alike, _single):
            # Changing a single choice would take a part out of a scan that saves most of the time.
            improved = moves is _alike or best.seconds > best.schedule.seconds / 2
            while improved and has_time():
                improved = False
                for move in moves(best.made):
                    if move.keys() <= best.made.keys() and has_time():
                        other = trial(best.made | move, default)
                        if other.seconds < best.seconds:
                            best, improved = other, True
    return min(tried.values(), key=_favouring_pushdown).schedule


def _single(made: Made) -> list[Made]:
    return [{choice: not value} for choice, value in made.items()]


def _alike(made: Made) -> list[Made]:
    """Changes all choices at once that concern the same tables.

    Subqueries that are alike mostly need the same plan, and only with the same plan can they share a scan. Their
    aggregates may pay only in that scan, so they are also tried together with each change of a join.
    """
    alike: dict[Hashable, list[Choice]] = defaultdict(list)
    for choice in made:
        subjects = choice.subject if isinstance(choice.subject, frozenset) else [choice.subject]
        tables = frozenset(each.table or each if isinstance(each, Input) else each for each in subjects)
        alike[choice.kind, tables].append(choice)
    moves = [dict.fromkeys(choices, not made[choices[0]]) for choices in alike.values()]
    repeated = [move for move in moves if len(move) > 1]
    sent = {choice: True for move in repeated for choice, value in move.items() if value and choice.kind == "aggregate"}
    return moves + [move | sent for move in repeated if sent and next(iter(move)).kind == "join"]


def _is_worth_searching(pushed: Schedule, scheduler: Scheduler) -> bool:
    """Whether another plan could save more time than the search takes. Pushing less never saves a statement."""
    parts = pushed.entries
    if len(parts) > _MANY_PARTS and pushed.seconds < len(parts) * _SECONDS_PER_PART:
        return False
    saving = pushed.seconds - sum(scheduler.costs(part.source).startup for part in parts)
    return saving > sum(len(part.inputs()) for part in parts) * _SECONDS_PER_TABLE


def _favouring_pushdown(trial: _Trial) -> float:
    """Between plans that cost about the same, the one that pushes more down moves fewer rows, and so is safer."""
    made = list(trial.made.values())
    return float(trial.seconds / _PUSHDOWN_BONUS ** (sum(made) * _MOST_BONUSES / max(len(made), _MOST_BONUSES)))
