"""`plait calibrate`: chooses a table in each source, samples it, and keeps the coefficients."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from plait import errors
from plait.algebra.tables import Table
from plait.cancellation import Cancellation
from plait.catalog.costs import cost_file
from plait.catalog.source import Source
from plait.catalog.source_keys import COST_KEYS
from plait.sources.session import MakesSyntheticTables, Session
from plait.tools import calibration_samples as samples
from plait.tools.calibration_samples import Sampler, Subject
from plait.tools.context import ToolContext

MOST_ROWS = 2_000_000
"""No sample reads more of a table."""
SYNTHETIC_ROWS = 200_000
_AMPLE_ROWS = 100_000
_DESCRIBED_TABLES, _COUNTED_TABLES = 200, 10
_PINGS = 5


@dataclass(frozen=True)
class Outcome:
    source: str
    error: errors.Error | None = None
    basis: str = ""
    round_trip: float = 0
    costs: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    """For each key of a source's `cost` table, the value that plans will use, and where that value comes from."""


def calibrate(context: ToolContext, names: Sequence[str], is_synthetic: bool) -> list[Outcome]:
    """Calibrates the sources one at a time, since they may share a network link or a machine."""
    catalog, cancellation, outcomes = context.runner.catalog, context.cancellation, []
    for source in dict.fromkeys([catalog.source(name) for name in names] or catalog.sources):
        try:
            outcomes.append(source.beside(functools.partial(_calibrate, is_synthetic), cancellation))
        except errors.Error as error:
            cancellation.check()
            outcomes.append(Outcome(source.name, error))
    return outcomes


def _calibrate(is_synthetic: bool, source: Source, cancellation: Cancellation) -> Outcome:
    costing, config = source.costing, source.config
    # A join reads its table twice.
    most = min(MOST_ROWS, (config.max_scan_rows or 2 * MOST_ROWS) // 2)
    if most < samples.LEAST_ROWS:
        raise config.error(errors.OperationalError, f'The max_scan_rows of source "{source.name}" allows no sample.')
    tables = [] if is_synthetic else _candidates(source, most, cancellation)
    with source.pool.session(cancellation) as session:
        round_trip = costing.ping(session, _PINGS)
        if is_synthetic:
            if not isinstance(session, MakesSyntheticTables):
                message = f'Source "{config.name}" has no temporary tables. Leave out --synthetic.'
                raise config.error(errors.NotSupportedError, message)
            try:
                table, twin = session.synthetic_tables(rows := min(SYNTHETIC_ROWS, most))
                subject = Subject(table, rows, True, twin)
                measured = Sampler(session, subject, config).measure()
            finally:
                session.cancel()
        else:
            session.begin()
            subject = _subject(session, source, tables, most)
            measured = Sampler(session, subject, config).measure()
            session.end()
        assumed = session.dialect.costs
    measured["startup"] = max(measured["startup"] - round_trip, 0)
    if not costing.adopt(measured):
        raise errors.OperationalError(
            f'The costs of source "{source.name}" cannot be saved in {cost_file.location()}: '
            "it is not writable, or belongs to a later Plait.",
            source.name,
        )
    origins = {
        **dict.fromkeys(cost_file.read(costing.key).costs, "learned earlier"),
        **dict.fromkeys(measured, "measured"),
        **dict.fromkeys(config.cost, "declared"),
    }
    used = asdict(costing.costs(assumed))
    costs = {key: (to_key(used[name]), origins.get(name, "assumed")) for key, (name, _, to_key) in COST_KEYS.items()}
    basis = f"{subject.rows:,} rows of {'a temporary table' if is_synthetic else subject.table.name}"
    return Outcome(source.name, None, basis, round_trip, costs)


def _candidates(source: Source, most: int, cancellation: Cancellation) -> list[Table]:
    """The tables to sample, best first: large, in the default schema and with a key. Views may be slow, so are out."""
    contents = source.contents(cancellation, anew=True)
    names = sorted(contents.all_tables(), key=lambda name: name.schema not in contents.default_schemas)
    tables = source.tables(names[:_DESCRIBED_TABLES], cancellation).values()

    def merit(table: Table) -> tuple[float, ...]:
        rows = _AMPLE_ROWS / 2 if table.rows is None else table.rows
        is_own = table.name.schema in contents.default_schemas
        return (
            rows >= samples.LEAST_ROWS,
            is_own,
            min(rows, _AMPLE_ROWS),
            samples.integer_key(table) is not None,
            rows < most,
            rows,
        )

    return sorted((table for table in tables if table.columns and not table.is_view), key=merit, reverse=True)


def _subject(session: Session, source: Source, tables: Sequence[Table], most: int) -> Subject:
    """Statistics may be stale, so the rows are counted."""
    may_aggregate, found = "aggregate" not in source.config.forbid, []
    for table in tables[:_COUNTED_TABLES]:
        rows = samples.count_rows(session, table, most, may_aggregate=may_aggregate)
        found.append(Subject(table, rows, may_aggregate and rows < most, table))
        if rows >= min(_AMPLE_ROWS, most, max(table.rows or _AMPLE_ROWS, 2 * samples.LEAST_ROWS) / 2):
            break
    best = max(found, key=lambda subject: subject.rows, default=None)
    if best is None or best.rows < samples.LEAST_ROWS:
        hint = f' Try "plait calibrate --synthetic {source.name}".' if isinstance(session, MakesSyntheticTables) else ""
        raise errors.OperationalError(
            f'Source "{source.name}" has no table of {samples.LEAST_ROWS:,} rows or more to measure.{hint}', source.name
        )
    return best
