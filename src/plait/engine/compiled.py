"""A compiled plan: its steps with their slots, and all that must hold for it to serve another run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from plait.algebra.costs import Costs
from plait.algebra.queries import Select
from plait.algebra.slots import Fill, Slots, Values, filler
from plait.fragments.pieces import pieces
from plait.fragments.tables import FRAGMENTED
from plait.planner.sources import Sources
from plait.planner.steps import Compute, Fetch, Spread, Step
from plait.sources.dialect import Dialect, Inexact, Offer
from plait.sql.parameters import inlined

_QUESTIONS = ("is_exact", "can_sort", "can_run", "can_answer", "push", "is_indexed")
_FEW_ROWS = 1000
"""A plan that expects at most this many rows runs faster than its estimates could be asked for again."""
_ROW_LIMIT = 10 * _FEW_ROWS
_TOLERANCE, _NEGLIGIBLE_ROWS = 4, 100
"""Two estimates count as alike within this factor, once that many rows are added to each."""


@dataclass(frozen=True)
class _RecordingDialect:
    """Asks a dialect about the values in the slots, and records that each answer must stay the same."""

    _dialect: Dialect
    _slots: Slots = field(compare=False)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._dialect, name)
        if name in _QUESTIONS:
            return lambda subject: self._slots.apply(found, subject)
        # A statement is printed again for each run, and nested scans only change what a plan costs.
        if name in ("statement", "nested_scans"):
            return lambda query: found(self._slots.filled(query))
        return found


@dataclass
class RecordingSources:
    """Answers the planner's questions, and remembers those whose answers may change with the values."""

    sources: Sources
    slots: Slots
    estimates: dict[Select, float | None] = field(default_factory=dict)

    def offer(self, source: str) -> Offer:
        offer = self.sources.offer(source)
        if not self.slots.values:
            return offer
        return replace(offer, dialect=cast(Dialect, _RecordingDialect(offer.dialect, self.slots)))

    def costs(self, source: str) -> Costs:
        return self.sources.costs(source)

    def rows(self, queries: Sequence[Select]) -> Mapping[Select, float]:
        filled = {query: self.slots.filled(query) for query in queries}
        answers = self.sources.rows(list(filled.values()))
        if any(query is not asked for query, asked in filled.items()):
            self.estimates |= {query: answers.get(asked) for query, asked in filled.items()}
        return {query: answers[asked] for query, asked in filled.items() if asked in answers}


class CompiledPlan:
    def __init__(self, steps: Sequence[Step], recorded: RecordingSources) -> None:
        fetches = [step for step in steps if isinstance(step, Fetch)]
        offers = {fetch.source: recorded.sources.offer(fetch.source) for fetch in fetches}
        self.slots = recorded.slots
        self._estimates = [(filler(query), query, rows) for query, rows in recorded.estimates.items()]
        self._has_scan_limit = any(offer.max_scan_rows for offer in offers.values())
        is_small = sum(fetch.rows for fetch in fetches) <= _FEW_ROWS
        # A join that is quick for one value may take a source quadratic time for another, and still give few rows.
        has_join = any(len(fetch.query.scans()) > 1 for fetch in fetches)
        self.is_trusted = is_small and not has_join and not self._has_scan_limit
        """Whether other values run without new estimates. Fetches then fail at a row limit, and this is turned off."""
        self._steps = [_step_filler(step, offers) for step in steps]
        is_limited = self.is_trusted and self._estimates
        self._limited = [_step_filler(_limited(step), offers) for step in steps] if is_limited else []

    def steps(self, values: Values) -> tuple[Step, ...]:
        return tuple([fill(values) for fill in self._steps])

    def reused(self, arguments: Sequence[object], sources: Callable[[], Sources]) -> tuple[Step, ...] | None:
        """The steps for other arguments. None if these change what is exact or, by far, what is cheap."""
        if (values := self.slots.checked(arguments)) is None:
            return None
        try:
            if self._estimates and self.is_trusted:
                return tuple([fill(values) for fill in self._limited])
            return self.steps(values) if not self._estimates or self._estimates_hold(values, sources()) else None
        except Inexact:
            return None

    def _estimates_hold(self, values: Values, sources: Sources) -> bool:
        asked = [(fill(values) if fill else query, rows) for fill, query, rows in self._estimates]
        answers = sources.rows([query for query, _ in asked])
        # `max_scan_rows` must refuse what it would refuse in a new plan.
        tolerance = 1 if self._has_scan_limit else _TOLERANCE
        return all(_are_alike(answers.get(query), rows, tolerance) for query, rows in asked)


def _are_alike(first: float | None, second: float | None, tolerance: float) -> bool:
    if first is None or second is None:
        return first is second
    return max(first, second) + _NEGLIGIBLE_ROWS <= tolerance * (min(first, second) + _NEGLIGIBLE_ROWS)


def _limited(step: Step) -> Step:
    """Nothing streams, so that a fetch reaches its row limit before the caller has seen a row."""
    return replace(step, max_rows=_ROW_LIMIT) if isinstance(step, Fetch) else replace(step, streamed=())


def _step_filler(step: Step, offers: Mapping[str, Offer]) -> Fill:
    """The SQL is printed last, once the values are known."""
    if isinstance(step, Compute):
        fill_parameters = filler(tuple(step.parameters.items()))

        def compute(values: Values) -> Step:
            text, parameters = inlined(step.text, dict(fill_parameters(values)) if fill_parameters else step.parameters)
            return replace(step, text=text, parameters=parameters)

        return compute if step.parameters else lambda _: step
    fill_query, fill_keys, dialect = filler(step.query), filler(step.keys), offers[step.source].dialect

    def fetch(values: Values) -> Step:
        query = fill_query(values) if fill_query else step.query
        filled = {**vars(step), "query": query, "text": dialect.statement(query) if fill_query else step.text}
        if fill_keys:
            filled["keys"] = fill_keys(values)
        if step.source != FRAGMENTED:
            return Fetch(**filled)
        if (found := pieces(query)) is None:
            raise Inexact
        return Spread(**filled, pieces=tuple(found))

    return fetch
