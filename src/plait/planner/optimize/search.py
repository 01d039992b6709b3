"""Looks for the cheapest placement by changing one choice at a time."""

from plait.planner.optimize.schedule import Schedule, Scheduler
from plait.planner.pushdown.parts import Choice
from plait.planner.pushdown.placement import Placer

_TRIALS_PER_SECOND = 100
"""The search may take a few percent of the time that the best plan so far would."""
_LEAST_TRIALS = 6
_MOST_PARTS_TRIED = 1500
_MANY_PARTS, _PLANNING_SECONDS = 32, 0.005
"""Another start takes about this long for each part. With many parts that take less themselves, it cannot pay."""
_SOURCE_BONUS, _MOST_BONUSES = 1.02, 10


def cheapest(placer: Placer, scheduler: Scheduler) -> Schedule:
    """Descends from both extremes, sending everything and sending nothing, starting with the cheaper."""
    tried: dict[frozenset[tuple[Choice, bool]], Schedule] = {}

    def trial(made: dict[Choice, bool], default: bool) -> Schedule:
        placement = placer.place(lambda choice: made.get(choice, default))
        key = frozenset(placement.choices.items())
        if key not in tried:
            tried[key] = scheduler.schedule(placement, with_keys=True)
        return tried[key]

    def has_time() -> bool:
        stake = min(each.seconds for each in tried.values())
        effort = sum(len(each.entries) ** 2 for each in tried.values()) / 10
        return len(tried) < _LEAST_TRIALS + stake * _TRIALS_PER_SECOND and effort < _MOST_PARTS_TRIED

    first = trial({}, True)
    if len(first.entries) > _MANY_PARTS and first.seconds < len(first.entries) * _PLANNING_SECONDS:
        return first
    starts = [(trial({}, default), default) for default in (True, False)]
    for best, default in sorted(starts, key=lambda start: start[0].seconds):
        improved = True
        while improved and has_time():
            improved = False
            for choice in best.placement.choices:
                made = best.placement.choices
                if choice in made and has_time():
                    other = trial({**made, choice: not made[choice]}, default)
                    if other.seconds < best.seconds:
                        best, improved = other, True
    return min(tried.values(), key=_handicapped)


def _handicapped(schedule: Schedule) -> float:
    """Between plans that cost about the same, the one that moves less is the safer."""
    made = list(schedule.placement.choices.values())
    return float(schedule.seconds / _SOURCE_BONUS ** (sum(made) * _MOST_BONUSES / max(len(made), _MOST_BONUSES)))
