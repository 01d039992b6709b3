"""The two sides of a comparison: their rows here, and the snapshots on which their sources are asked."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field, replace

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.costs import Work
from plait.algebra.functions.checksums import has_spelling, row_hash, spelled
from plait.algebra.queries import Call, Expr, Literal, Output, Ref, Scan, Select
from plait.algebra.tables import Column, Table, TableName
from plait.cancellation import Cancellation, in_thread
from plait.engine.attempt import Attempt
from plait.engine.compiler import Prepared
from plait.engine.items import Header, Report
from plait.engine.runner import QueryRunner
from plait.execution.fetching import ExecutionContext, Fetcher
from plait.execution.reading import Deliver, Permits, Reading
from plait.execution.workbench import Workbench
from plait.planner.physical.traits import projection_of
from plait.planner.steps import Compute, Fetch
from plait.sources.decoding import schema_of
from plait.sources.dialect import Dialect
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.tools.diff.columns import Matching, Pair

_PING_SECONDS = 30


@dataclass
class Side:
    """`query` has an output for each pair. It is for the source while the side `is_remote`, and else for DuckDB."""

    place: int
    prepared: Prepared
    query: Select
    dialect: Dialect
    source: str | None = None
    fetched: int = 0
    """The rows that the workbench has, as the table `name`."""
    is_read: bool = False
    wanted: Sequence[Expr] = ()
    """The conditions that the rows meet which remain to be compared."""

    @property
    def name(self) -> str:
        return ("left_rows", "right_rows")[self.place]

    @property
    def is_remote(self) -> bool:
        return self.source is not None

    @property
    def expected_rows(self) -> float | None:
        sizes = [scan.table.rows for scan in self.query.scans()]
        return self.fetched if self.is_read else max(filter(None, sizes), default=None)

    @property
    def relation(self) -> str:
        """The rows that remain to be compared, in DuckDB's SQL."""
        if self.is_remote or not self.wanted:
            return self.name
        return f"({self.dialect.select(replace(self.query, where=tuple(self.wanted)), ['*'])})"

    def values(self, pairs: Sequence[Pair]) -> list[Expr]:
        outputs = {output.name: output.value for output in self.query.outputs}
        return [outputs[pair.stored] for pair in pairs]

    def hash_of(self, pairs: Sequence[Pair]) -> Call:
        values = zip(self.values(pairs), pairs, strict=True)
        return row_hash(spelled(value, pair.form, pair.microseconds or 1) for value, pair in values)

    def has_unique(self, key: Sequence[Pair]) -> bool:
        """Whether the source guarantees that no key repeats or is NULL."""
        match self.query.relations:
            case (Scan(table),) if self.is_remote and table.primary_key:
                columns = [each.column for each in self.values(key) if isinstance(each, Ref)]
                names = {each.name for each in columns if not (each.nullable or each.is_overridden)}
                return len(names) == len(key) and names >= set(table.primary_key)
        return False


def local_side(place: int, prepared: Prepared, matching: Matching) -> Side:
    side = Side(place, prepared, Select((), ()), DuckDBDialect())
    items, columns = [], []
    for pair in matching.pairs:
        is_kept = has_spelling(pair.types[place], pair.form)
        items.append(f"{(pair.value if is_kept else pair.converted)(place, side.name)} AS {pair.stored}_spelled")
        columns.append(Column(f"{pair.stored}_spelled", pair.types[place] if is_kept else pair.form))
    table = Table(TableName("", "", side.name), tuple(columns))
    outputs = (Output(pair.stored, Ref("t", column)) for pair, column in zip(matching.pairs, columns, strict=True))
    side.query = Select(tuple(outputs), (Scan(table, "t"),))
    side.dialect = DuckDBDialect({table: f"SELECT *, {', '.join(items)} FROM {side.name}"})
    return side


def remote_side(place: int, prepared: Prepared, matching: Matching, attempt: Attempt) -> Side | None:
    """None unless one statement to a server gives the side's rows, and the server can hash them."""
    match prepared.plan.steps:
        case Fetch(query=Select(group=None, limit=None, ranking=None) as query) as fetch, Compute(tree=tree):
            pass
        case _:
            return None
    if type(fetch) is not Fetch or tree is None or prepared.placed is not None:
        return None
    # The types do not matter here, only whether DuckDB would do more than select columns.
    untyped = replace(query, outputs=tuple(Output(each.name, Literal("1", types.INTEGER)) for each in query.outputs))
    if (projection := projection_of(tree, replace(fetch, query=untyped))) is None:
        return None
    source, outputs = attempt.catalog.unrestricted().source(fetch.source), {it.name: it.value for it in query.outputs}
    values = [outputs[name] for name in projection.input_columns]
    query = replace(query, outputs=tuple(map(Output, (pair.stored for pair in matching.pairs), values)))
    side = Side(place, prepared, query, source.contents(attempt.cancellation).dialect, fetch.source)
    is_utc = attempt.catalog.settings.timezone == "UTC"
    for value, pair in zip(values, matching.pairs, strict=True):
        # In UTC, a timestamp without a zone counts the same microseconds as the instant that it is cast to.
        form = types.TIMESTAMP if is_utc and pair.form == types.TIMESTAMPTZ != value.type else pair.form
        if value.type != pair.types[place] or not has_spelling(value.type, form):
            return None
    is_server = not isinstance(side.dialect, DuckDBDialect) and not source.config.forbid & {"aggregate", "key_filter"}
    return side if is_server and side.dialect.is_exact(side.hash_of(matching.pairs)) else None


@dataclass
class Reader:
    """Runs the statements of one comparison."""

    runner: QueryRunner
    attempt: Attempt
    bench: Workbench
    report: Report
    _fetcher: Fetcher = field(init=False)

    def read_whole(self, side: Side) -> None:
        """Runs the side's own plan, whatever sources it reads."""
        names = [output.name for output in side.query.outputs]
        with contextlib.closing(self.runner._run(side.prepared, self.attempt)) as items:
            header = next(items)
            assert isinstance(header, Header)
            schema = pa.schema(each.with_name(name) for each, name in zip(header.schema, names, strict=True))
            store = self._storing(side, schema)
            for batch in items:
                assert isinstance(batch, pa.RecordBatch)
                store(0, pa.RecordBatch.from_arrays(batch.columns, schema=schema))
        self.report.steps.extend(header.report.steps)

    @contextlib.contextmanager
    def snapshots(self, sides: Sequence[Side]) -> Iterator[None]:
        """Each remote side stays on one snapshot within the block. A failure in it cancels nothing outside."""
        outer, catalog, cancellation = self.attempt.cancellation, self.attempt.catalog.unrestricted(), Cancellation()
        # Like every query, it reserves its sources in the order of their names, and then its share of the total.
        sources = {name: catalog.source(name) for name in sorted({each.source for each in sides if each.source})}
        instances, readings = self.runner.instances, {}
        with contextlib.ExitStack() as held:
            held.enter_context(outer.calling(lambda: cancellation.cancel(outer.reason)))
            for name, source in sources.items():
                # The claims are never given up, so no statement is taken for the last one of its snapshot.
                readings[name] = Reading(source, 2, instances.settings.memory_limit // instances.running, cancellation)
                held.callback(readings[name].close)
            permits = Permits(source.pool.total, len(sources), cancellation)
            held.callback(permits.close)
            for reading in readings.values():
                reading.admit(permits, stands_by=False, keeps_snapshot=True, has_long_fetch=True)
                held.callback(reading.close)
            warn, measured = self.attempt.warn, self.report.steps.append
            context = ExecutionContext(sources, instances, catalog.outages, cancellation, warn, measured)
            self._fetcher = Fetcher(context, readings, ())
            yield

    def on_both(self, sides: Sequence[Side], work: Callable[[Side], None]) -> None:
        """Works on the sides at once. The one that is done first keeps its server from ending an idle transaction."""
        context, running = self._fetcher.context, [in_thread(lambda it=it: work(it)) for it in sides]  # type: ignore[misc]
        limits = [source.config.idle_timeout or _PING_SECONDS for source in context.sources.values()]
        while wait(running, min(_PING_SECONDS, min(limits) / 3)).not_done:
            done = {side.source for side, future in zip(sides, running, strict=True) if future.done()}
            busy = {side.source for side, future in zip(sides, running, strict=True) if not future.done()}
            for name in filter(None, done - busy):
                with (
                    contextlib.suppress(errors.Error),
                    self._fetcher.readings[name].session(context.cancellation) as it,
                ):
                    it.ping()
        for future in running:
            future.result()

    def ask(self, side: Side, query: Select, reads: float) -> list[tuple[int | None, ...]]:
        """The rows of a query whose outputs are all integers."""
        batches: list[pa.RecordBatch] = []
        if side.is_remote:
            self._fetch(side, query, reads, lambda _, batch: batches.append(batch))
        else:
            batches += self.bench.rows(Compute("sums", side.dialect.statement(query), (side.name,)))
        return [row for batch in batches for row in zip(*map(_integers, batch.columns), strict=True)]

    def read(self, side: Side, conditions: Sequence[Expr], rows: float) -> None:
        """Leaves only the rows that meet the conditions to be compared, and fetches them if the side is remote."""
        side.wanted = conditions
        if not side.is_remote:
            return
        query = replace(side.query, where=(*side.query.where, *conditions), expected_rows=rows)
        store = self._storing(side, schema_of(query))
        if rows:
            self._fetch(side, query, rows, store)

    def _fetch(self, side: Side, query: Select, reads: float, deliver: Deliver) -> None:
        assert side.source is not None
        # No count of rows comes near this estimate, so the source's costs learn nothing from the time that hashes take.
        fetch = Fetch(side.name, side.source, query, "", rows=math.inf, work=Work(read=reads))
        with self._fetcher.context.cancellation.failing():
            self._fetcher.fetch(fetch, side.dialect, deliver, fetch)

    def _storing(self, side: Side, schema: pa.Schema) -> Deliver:
        self.bench.declare(side.name, schema)
        side.is_read, counts = True, []

        def store(piece: int, batch: pa.RecordBatch) -> None:
            self.bench.add(side.name, piece, batch)
            counts.append(batch.num_rows)
            side.fetched = sum(counts)

        return store


def _integers(values: pa.Array) -> list[int | None]:
    if isinstance(values, pa.ExtensionArray):
        # A HUGEINT comes as its 16 bytes.
        return [it and int.from_bytes(it, "little", signed=True) for it in values.storage.to_pylist()]
    return [None if it is None else int(it) for it in values.to_pylist()]
