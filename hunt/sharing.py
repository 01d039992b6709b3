"""Does only once what the ways of a query, or the queries of a federation, would do alike.

The sources do not change while they are hunted, so the same plan, or the same statement, can only give the same rows.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import pyarrow as pa

import plait
from plait.algebra.queries import Expr, Ref, Select
from plait.catalog.plan_cache import PlanCache
from plait.engine import compiler, preparing
from plait.execution.reading import Deliver, Reading
from plait.planner import planning
from plait.planner.steps import Compute, PhysicalPlan, Step
from plait.sources import decoding
from plait.sql import syntax


@dataclass(frozen=True)
class Fetched:
    batches: dict[Select, list[tuple[int, pa.RecordBatch]]] = field(default_factory=dict)
    casts: dict[Hashable, pa.Array] = field(default_factory=dict)
    """What DuckDB has made of each column of text."""


class SamePlan(plait.Error):
    """Ends a query whose plan has been run already. A cursor would keep the frames of an error that is not Plait's."""


class Shared:
    """For one query. `fetched` lasts as long as its connection."""

    def __init__(self, fetched: Fetched) -> None:
        self.encoding = ""
        """How the way that is about to run sends keys."""
        self._fetched = fetched
        self._plans: set[Hashable] = set()

    @contextlib.contextmanager
    def patched(self) -> Iterator[None]:
        is_slotted = [False]

        def noting(statement: Any, shape: Any, *others: Any) -> Any:
            """A query that a source has refused is bound again without slots."""
            is_slotted[0] = shape is not None
            return bound(statement, shape, *others)

        def once(function: Callable[..., Any]) -> Callable[..., Any]:
            versions = _once(function), _once(function)
            return lambda *arguments: versions[is_slotted[0]](*arguments)

        bound = once(compiler._bind)
        with (
            mock.patch.object(syntax, "_call", functools.cache(syntax._call)),
            mock.patch.object(compiler, "_bind", noting),
            without_kept_plans(),
            mock.patch.object(preparing, "resolve", once(preparing.resolve)),
            mock.patch.object(planning, "_divider", once(planning._divider)),
            mock.patch.object(preparing, "_check_columns", self._unless_repeated(preparing._check_columns)),
            mock.patch.object(Reading, "fetch", self._remembering(Reading.fetch)),
            mock.patch.object(decoding, "cast", self._casting_once(decoding.cast)),
        ):
            yield

    def forget_plans(self) -> None:
        self._plans.clear()

    def _unless_repeated(self, check: Callable[..., None]) -> Callable[..., None]:
        def checked(plan: PhysicalPlan, *others: Any) -> None:
            if (outline := tuple(map(self._without_estimates, plan.steps))) in self._plans:
                raise SamePlan
            self._plans.add(outline)
            check(plan, *others)

        return checked

    def _without_estimates(self, step: Step) -> Hashable:
        if isinstance(step, Compute):
            return step.text, step.column, step.streamed
        return step.query, *((each.step, each.targets, each.keeps_null, self.encoding) for each in step.keys)

    def _remembering(self, fetch: Callable[..., None]) -> Callable[..., None]:
        def remembered(reading: Reading, query: Select, reads: float, deliver: Deliver, *others: Any) -> None:
            if query not in self._fetched.batches:
                batches: list[tuple[int, pa.RecordBatch]] = []
                fetch(reading, query, reads, lambda *batch: batches.append(batch), *others)
                self._fetched.batches[query] = batches
            for batch in self._fetched.batches[query]:
                deliver(*batch)

        return remembered

    def _casting_once(self, cast: Callable[..., pa.Array]) -> Callable[..., pa.Array]:
        def remembered(texts: pa.Array, of: Expr, source: str, *, through: str | None = None) -> pa.Array:
            key = tuple(texts.to_pylist()), of.column if isinstance(of, Ref) else of.type, through
            if key not in self._fetched.casts:
                self._fetched.casts[key] = cast(texts, of, source, through=through)
            return self._fetched.casts[key]

        return remembered


def without_kept_plans() -> contextlib.AbstractContextManager[Any]:
    """Every query is compiled, with its slots, and its plan is not kept."""
    return mock.patch.multiple(PlanCache, find=lambda *_: [], keep=lambda *_: None)


def _once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Later calls get the result of the first, whatever their arguments."""
    results = []

    def first(*arguments: Any) -> Any:
        if not results:
            results.append(function(*arguments))
        return results[0]

    return first
