"""The ways to plan a query. Few optimisations pay on such small tables, so some ways make their choices at random."""

import contextlib
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

from hunt.sharing import without_kept_plans
from plait.catalog.costs.costing import Costing
from plait.engine import compiled
from plait.execution import keys, run
from plait.execution.workbench import Workbench
from plait.planner import planning
from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Input, JoinGroup
from plait.planner.optimize import inlining, speculative_limits
from plait.planner.optimize.schedule import Schedule, ScheduledPart, Scheduler
from plait.planner.optimize.speculative_limits import SpeculativeLimits
from plait.planner.physical import streaming
from plait.planner.pushdown.parts import Choice, Part
from plait.planner.pushdown.placement import Placer
from plait.planner.pushdown.speculation import Speculation
from plait.sources import splitting
from plait.sources.duckdb import dialect as duckdb_dialect
from plait.sources.duckdb.session import DuckDBSession

SETTINGS = ("copy", "smallest", "largest", "cost")
ENCODINGS = ("list", "bitmap", "ranges")
_MOST_BITS = 100_000
_SEEDS_PER_UNSHARED = 25


@dataclass(frozen=True)
class Way:
    pushdown: str = "cost"
    draw: int | None = None
    """The seed of a plan that makes any legal choice, and sends every key that it may."""
    encoding: str = "list"
    """How keys are sent. Unless this is `list`, Plait is made to act as if there were too many for a list."""
    is_shared: bool = True
    """Whether it may reuse the work of earlier ways and queries. If not, a drawn plan also spills all fetched rows."""
    keeps_plan: bool = False
    """Whether it is a rerun. Then it uses the engine's kept plans, even if it is drawn, and shares no other work."""

    @contextlib.contextmanager
    def forced(self) -> Iterator[None]:
        with contextlib.ExitStack() as patches:
            if self.draw is not None and not self.keeps_plan:
                patches.enter_context(without_kept_plans())
            if self.draw is not None:
                patches.enter_context(mock.patch.object(planning, "cheapest", self._any_schedule))
                inlines = {"_is_worth_trying": lambda *_: self.draw % 5 < 2, "_is_better": lambda *_: True}
                patches.enter_context(mock.patch.multiple(inlining, **inlines))
                patches.enter_context(mock.patch.multiple(streaming, _FEW_ROWS=self.draw % 2 * 10, _MANY_ROWS=0))
                patches.enter_context(mock.patch.object(SpeculativeLimits, "limits", self._tight_limits()))
            if self.draw is not None and self.draw % 4 == 0:
                # Even a few rows are cut into ranges.
                patches.enter_context(mock.patch.object(splitting, "MANY_ROWS", 1))
            if self.draw is not None and not self.is_shared:
                patches.enter_context(mock.patch.object(run, "Workbench", _FullWorkbench))
            if self.draw is not None and self.keeps_plan and self.draw % 3 == 0:
                # A kept plan that meets far more rows than it expected starts again. Here a few rows are too many.
                patches.enter_context(mock.patch.object(compiled, "_ROW_LIMIT", 4))
            if self.encoding != "list":
                patches.enter_context(self._without_lists())
                patches.enter_context(mock.patch.object(duckdb_dialect, "_MAX_LISTED", 0))
            yield

    def _any_schedule(self, placer: Placer, scheduler: Scheduler) -> Schedule:
        def chance(subject: object) -> float:
            # A choice depends on its subject's name, so that a query keeps its plan while it shrinks.
            return random.Random(f"{self.draw} {_named(subject)}").random()

        placement = placer.place(lambda choice: chance(choice) < 0.65)
        transfers, plain = (
            scheduler._finder.transfers(placement),
            scheduler.schedule(placement, with_keys=False).entries,
        )
        entries: dict[Part, ScheduledPart] = {}
        for part in sorted(plain, key=lambda each: chance(each.inputs()[0])):
            reductions = (
                scheduler._reduction(transfer, plain)
                for transfer in transfers[part]
                if transfer.waits <= entries.keys()
            )
            entries[part] = replace(plain[part], reductions=tuple(reductions))
        return Schedule(placement, entries)

    def _tight_limits(self) -> Callable[..., tuple[int, int] | None]:
        """Speculative limits that are often too small, on tables of any size. The real ones are worked out as well."""
        estimated = SpeculativeLimits.limits

        def limits(sizing: SpeculativeLimits, speculation: Speculation, *others: Any) -> tuple[int, int] | None:
            with mock.patch.object(speculative_limits, "_LEAST_SAVING", 0):
                estimated(sizing, speculation, *others)
            limit = speculation.wanted + 1 + (self.draw or 0) // 2 % 3 + 3 * sizing._shortfalls
            return (limit, limit) if sizing._shortfalls < 2 else None

        return limits

    def _without_lists(self) -> contextlib.AbstractContextManager[Any]:
        integers, literals = keys._among_integers, keys._among_literals

        def among_integers(target: Any, values: Any, slot: Any, _: float, most_bits: float) -> Any:
            return integers(target, values, slot, 0, min(most_bits, _MOST_BITS) if self.encoding == "bitmap" else 0)

        def among_literals(target: Any, texts: Any, type_: str, budget: float) -> Any:
            return literals(target, texts, type_, 0) or literals(target, texts, type_, budget)

        return mock.patch.multiple(keys, _among_integers=among_integers, _among_literals=among_literals)


class _FullWorkbench(Workbench):
    def _has_room(self, size: int) -> bool:
        return False


@contextlib.contextmanager
def without_optimizer() -> Iterator[None]:
    """Turns DuckDB's optimizer off, in the instance that runs Plait's local steps and in those that read files."""
    opened, read = Workbench._cursor, DuckDBSession.read

    @contextlib.contextmanager
    def unoptimized(workbench: Workbench, *arguments: Any) -> Iterator[Any]:
        workbench._is_reusable = False
        with opened(workbench, *arguments[:1]) as cursor:
            cursor.execute("PRAGMA disable_optimizer")
            yield cursor

    def read_unoptimized(session: DuckDBSession, *arguments: Any) -> Iterator[Any]:
        session.fetch("PRAGMA disable_optimizer")
        try:
            yield from read(session, *arguments)
        finally:
            session.fetch("PRAGMA enable_optimizer")

    with (
        mock.patch.object(Workbench, "_cursor", unoptimized),
        mock.patch.object(DuckDBSession, "read", read_unoptimized),
    ):
        yield


def without_learning() -> contextlib.AbstractContextManager[Any]:
    """Plait learns no costs from its fetches. They would make a seed's plan depend on the machine's load."""
    return mock.patch.object(Costing, "observe", lambda *_: None)


def drawn_ways(seed: int) -> list[Way]:
    encoding = ENCODINGS[seed % len(ENCODINGS)]
    return [Way(draw=seed, encoding=encoding, is_shared=bool(seed % _SEEDS_PER_UNSHARED))]


def all_ways(seed: int) -> list[Way]:
    (drawn,) = drawn_ways(seed)
    return [*(Way(each, is_shared=drawn.is_shared) for each in SETTINGS), drawn]


def rerun_way(seed: int) -> Way:
    chance = random.Random(f"way {seed}")
    drawn = Way(draw=seed, encoding=chance.choice(ENCODINGS))
    return replace(chance.choice([Way(), Way(), Way("largest"), Way("smallest"), drawn, drawn]), keeps_plan=True)


def _named(subject: object) -> str:
    match subject:
        case Choice(kind, inner):
            return f"{kind} {_named(inner)}"
        case Input():
            return subject.name
        case JoinGroup():
            return _named(frozenset(subject.inputs()))
        case Predicate():
            return _named(subject.inputs)
    assert isinstance(subject, frozenset)
    return " ".join(sorted(map(_named, subject)))
