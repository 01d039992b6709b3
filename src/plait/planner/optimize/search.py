"""Looks for the cheapest placement by hill climbing, which changes one choice at a time."""

from plait.planner.optimize.schedule import Schedule, Scheduler
from plait.planner.optimize.shared_scans import saving
from plait.planner.pushdown.parts import Choice
from plait.planner.pushdown.placement import Placer

_LEAST_TRIALS, _TRIALS_PER_SECOND = 6, 100
"""The search gets further trials for each second that its best plan would run, which is a few percent of that time."""
_MOST_EFFORT = 15_000
"""A bound on all trials together. The effort of one trial is the square of its number of parts."""
_SECONDS_PER_TABLE = 0.0005
"""About how long the search takes for each table of a query."""
_MANY_PARTS, _SECONDS_PER_PART = 32, 0.005
"""In a query of many parts, it takes about this long for each."""
_PUSHDOWN_BONUS, _MOST_BONUSES = 1.02, 10


def cheapest(placer: Placer, scheduler: Scheduler) -> Schedule:
    """Climbs from two starts, the cheaper one first: pushing everything down, and pushing nothing down."""
    tried: dict[frozenset[tuple[Choice, bool]], Schedule] = {}

    def trial(made: dict[Choice, bool], default: bool) -> Schedule:
        placement = placer.place(lambda choice: made.get(choice, default))
        key = frozenset(placement.choices.items())
        if key not in tried:
            tried[key] = scheduler.schedule(placement, with_keys=True)
        return tried[key]

    def has_time() -> bool:
        stake = min(first.seconds - shared, *(each.seconds for each in tried.values()))
        effort = sum(len(each.entries) ** 2 for each in tried.values())
        return len(tried) < _LEAST_TRIALS + stake * _TRIALS_PER_SECOND and effort < _MOST_EFFORT

    first = trial({}, True)
    if not _is_worth_searching(first, scheduler):
        return first
    # Only parts that are planned alike can share a scan, and no single change leads to such a plan.
    shared = saving(first, scheduler)
    for best, default in sorted([(first, True), (trial({}, False), False)], key=lambda start: start[0].seconds):
        improved = True
        while improved and has_time():
            improved = False
            for choice in best.placement.choices:
                made = best.placement.choices
                if choice in made and has_time():
                    other = trial({**made, choice: not made[choice]}, default)
                    if other.seconds < best.seconds:
                        best, improved = other, True
    best = min(tried.values(), key=_favouring_pushdown)
    return first if shared and first.seconds - shared < best.seconds - saving(best, scheduler) else best


def _is_worth_searching(pushed: Schedule, scheduler: Scheduler) -> bool:
    """Whether another plan could save more time than the search takes. Pushing less never saves a statement."""
    parts = pushed.entries
    if len(parts) > _MANY_PARTS and pushed.seconds < len(parts) * _SECONDS_PER_PART:
        return False
    saving = pushed.seconds - sum(scheduler.costs(part.source).startup for part in parts)
    return saving > sum(len(part.inputs()) for part in parts) * _SECONDS_PER_TABLE


def _favouring_pushdown(schedule: Schedule) -> float:
    """Between plans that cost about the same, the one that pushes more down moves fewer rows, and so is safer."""
    made = list(schedule.placement.choices.values())
    return float(schedule.seconds / _PUSHDOWN_BONUS ** (sum(made) * _MOST_BONUSES / max(len(made), _MOST_BONUSES)))
