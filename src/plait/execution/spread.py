"""Runs a fetch from fragmented tables: each piece at a source that holds it, and all the sources at once."""

import functools
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Literal, Scan, Select
from plait.algebra.tables import Table
from plait.cancellation import Cancellation, at_once
from plait.catalog.advice import offer_of
from plait.catalog.lookup import tables_in
from plait.execution.fetching import Fetcher
from plait.execution.fragment_keys import KeySorter, Narrowed
from plait.execution.keys import Keys, with_keys
from plait.execution.reading import Deliver
from plait.execution.replicas import balanced
from plait.execution.workbench import Workbench
from plait.fragments.localising import FETCHED, Localised, Localiser, apart
from plait.fragments.pieces import Piece
from plait.planner.optimize.transfers import can_filter
from plait.planner.scan_limit import check_scans, rows_read
from plait.planner.steps import Compute, Fetch, Spread
from plait.sources.decoding import batch_of, decode, schema_of
from plait.sources.dialect import Offer
from plait.sources.file_sets import by_files


@dataclass(frozen=True, eq=False)
class _Task:
    query: Select
    piece: Piece
    keys: Sequence[Narrowed]
    number: int
    deliver: Deliver


class Spreading:
    """Each piece is a task. The tasks that are assigned to one source form its *lane*, and claim its `Reading`."""

    def __init__(
        self, step: Spread, fetcher: Fetcher, bench: Workbench, cancellation: Cancellation, deliver: Deliver
    ) -> None:
        self._step, self._fetcher, self._bench = step, fetcher, bench
        self._cancellation, self._deliver = cancellation, deliver
        self._sources, self._outages = fetcher.context.sources, fetcher.context.outages
        self._readings = fetcher.readings
        self._most_files = bench.instances.settings.max_files_per_subquery
        self._work = step.work * (1 / max(len(step.pieces), 1))
        self._numbers = itertools.count(1)
        self._joins: list[tuple[_Task, Compute]] = []
        """Pieces whose tables are fetched one by one, and joined here."""
        self._sizes: list[int] = []

    def run(self, keys: Sequence[Keys]) -> None:
        step, tables = self._step, {scan.alias: scan.table for scan in self._step.query.scans()}
        sorters = [
            KeySorter(slot, given, tables[slot.alias], max(len(step.pieces), 1))
            for slot, given in zip(step.keys, keys, strict=True)
        ]
        tasks = [
            _Task(step.query, piece, [each.for_fragments(piece.fragments) for each in sorters], number, self._counted)
            for number, piece in enumerate(step.pieces)
        ]
        lanes = self._assigned([task for task in tasks if not _is_ruled_out(task)])
        for name in step.sources:
            self._readings[name].unclaim()
        self._run_lanes(lanes)
        # Once the limit is met, some inputs of these joins are incomplete, so an outer or anti join would be wrong.
        for task, join in itertools.takewhile(lambda _: not self._has_enough(), self._joins):
            for batch in self._bench.rows(join, is_last_use=True):
                task.deliver(task.number, _as_rows_of(task.query, batch.columns, batch.num_rows))

    def _counted(self, number: int, batch: pa.RecordBatch) -> None:
        self._sizes.append(batch.num_rows)
        self._deliver(number, batch)

    def _has_enough(self) -> bool:
        query = self._step.query
        return query.limit is not None and not query.order and sum(self._sizes) >= query.limit

    def _assigned(self, tasks: Sequence[_Task]) -> dict[str, list[_Task]]:
        lanes: dict[str, list[_Task]] = defaultdict(list)
        given, pending = Counter[str](), deque(tasks)
        while pending:
            task = pending.popleft()
            fragments = task.piece.fragments.values()
            if available := self._outages.available(task.piece.sources):
                if not (names := [name for name in available if name in self._step.sources]):
                    cause = next((it for name, it in self._outages.down.items() if name in self._step.sources), None)
                    raise errors.Elsewhere(str(cause or "A fragment has moved."), cause.source if cause else None)
                is_balanced = len(names) > 1 and all(each.is_balanced for each in fragments)
                name = balanced(names, self._sources, self._work, given) if is_balanced else names[0]
                given[name] += 1
                lanes[name].append(task)
            elif any(self._outages.available(each.replicas) for each in fragments):
                pending += self._apart(task)
            else:
                self._leave_out(task)
        for name, count in given.items():
            self._readings[name].claim(count)
        return lanes

    def _leave_out(self, task: _Task) -> None:
        outages = self._outages
        scans = [each for each in task.query.relations if isinstance(each, Scan)]
        names = [name for scan in scans for name in task.piece.fragments[scan.alias].replicas]
        if not all(scan.table in outages.dispensable for scan in scans):
            raise outages.indispensable(names[0])
        outages.leave_out(names, is_aggregated=any(outages.dispensable[scan.table] for scan in scans))

    def _apart(self, task: _Task) -> list[_Task]:
        bench, aliases = self._bench, enumerate(task.piece.fragments)
        names = {alias: f"{self._step.name}_{task.number}_{place}" for place, alias in aliases}
        singles, join = apart(task.query, task.piece, names)
        self._joins.append((task, Compute("", join, tuple(names.values()))))
        tasks = []
        for alias, (query, piece) in singles.items():
            bench.declare(names[alias], schema_of(query))
            keys = [each for each in task.keys if each.slot.alias == alias]
            tasks.append(_Task(query, piece, keys, task.number, functools.partial(bench.add, names[alias])))
        return [each for each in tasks if not _is_ruled_out(each)]

    def _run_lanes(self, lanes: dict[str, list[_Task]]) -> None:
        at_once(lambda lane: self._lane(*lane), list(lanes.items()))

    def _lane(self, name: str, tasks: list[_Task]) -> None:
        """Runs a source's tasks. If it is down, they move to other replicas or fail, and wait for no other lane."""
        source, reading, cancellation = self._sources[name], self._readings[name], self._cancellation
        fragments = [each for task in tasks for each in task.piece.fragments.values()]
        with self._cancellation.failing():
            try:
                has_choice = self._outages.allows_partial or any(len(each.replicas) > 1 for each in fragments)
                with reading.session(cancellation, is_doubted=has_choice) as session:
                    if any(each.is_balanced for each in fragments) and source.costing.round_trip is None:
                        source.costing.ping(session)
            except errors.Unreachable as error:
                self._outages.down.setdefault(name, error)
                reading.unclaim(len(tasks))
                self._run_lanes(self._assigned(tasks))
                return
            found = tables_in(source, [each.replicas[name] for each in fragments], cancellation, reading.session)
            tables = dict(zip(fragments, found, strict=True))
            offer = offer_of(source, source.contents(cancellation, borrow=reading.session))
            pending, reads = deque(tasks), []
            while pending:
                task = pending.popleft()
                stored = {alias: tables[fragment] for alias, fragment in task.piece.fragments.items()}
                localiser = Localiser(task.query, task.piece, stored, offer, self._most_files)
                if (localised := localiser.localised()) is None:
                    pending += self._apart(task)
                elif query := self._with_keys(task, localiser, localised.query, stored, offer):
                    reads += [(task, localised, each) for each in self._by_files(name, query)]
            if offer.max_scan_rows:
                with reading.session(cancellation) as session:
                    check_scans({name: sum(rows_read(it, session.estimate) for _, _, it in reads)}, lambda _: offer)
            queue = deque(reads)
            at_once(lambda _: self._read_all(name, queue, offer), range(min(len(reads), source.config.max_connections)))
            reading.unclaim(len(tasks))

    def _with_keys(
        self, task: _Task, localiser: Localiser, query: Select, stored: dict[str, Table], offer: Offer
    ) -> Select | None:
        expected = self._step.query.expected_rows if query.where or query.group is not None or task.keys else None
        query = replace(query, expected_rows=expected and expected / len(self._step.pieces))
        offered = [] if "key_filter" in offer.forbid else task.keys
        found = (each.at(stored[each.slot.alias], localiser.meaning) for each in offered)
        slots = [each for each in found if each and all(can_filter(it, offer.dialect) for it in each[0].targets)]
        if not slots:
            return query
        fetch = Fetch("", "", query, offer.dialect.statement(query), tuple(slot for slot, _ in slots))
        return with_keys(fetch, [keys for _, keys in slots], offer.dialect)

    def _by_files(self, name: str, query: Select) -> list[Select]:
        with self._readings[name].session(self._cancellation) as session:
            return by_files(session, query, self._most_files)

    def _read_all(self, name: str, queue: deque[tuple[_Task, Localised, Select]], offer: Offer) -> None:
        with self._cancellation.failing():
            while not self._has_enough():
                try:
                    task, localised, query = queue.popleft()
                except IndexError:
                    return
                label, rows = f"{self._step.name}.{next(self._numbers)}", self._step.rows / len(self._step.pieces)
                fetch = Fetch(label, name, query, "", (), rows, self._work)
                deliver = functools.partial(self._arrived, task, localised)
                self._fetcher.fetch(fetch, offer.dialect, deliver, self._step)

    def _arrived(self, task: _Task, localised: Localised, _: int, batch: pa.RecordBatch) -> None:
        if localised.rest is not None:
            for each in self._bench.rows(Compute("", localised.rest, ()), given={FETCHED: batch}):
                task.deliver(task.number, _as_rows_of(task.query, each.columns, each.num_rows))
        elif localised.counter is None or any(batch[localised.counter].to_pylist()):
            rows = batch.num_rows
            columns = [_repeated(it, rows) if isinstance(it, Literal) else batch[it] for it in localised.columns]
            task.deliver(task.number, _as_rows_of(task.query, columns, rows))


def _is_ruled_out(task: _Task) -> bool:
    inner = {each.alias for each in task.query.relations if isinstance(each, Scan)}
    return any(each.rules_out and each.slot.alias in inner for each in task.keys)


def _repeated(constant: Literal, rows: int) -> pa.Array:
    return decode(pa.array([constant.text], pa.string()), constant, "").take(pa.repeat(0, rows))


def _as_rows_of(query: Select, columns: Sequence[pa.Array], rows: int) -> pa.RecordBatch:
    """A fragment's columns as a batch of the query, cast to the types of the fragmented table."""
    converted = []
    for values, output, field in zip(columns, query.outputs, schema_of(query), strict=False):
        if values.type != field.type:
            try:
                values = values.cast(field.type)
            except pa.ArrowException:
                values = decode(values.cast(pa.string()), output.value, query.scans()[0].table.name.name)
        converted.append(values)
    return batch_of(query, converted, rows)
