"""Takes a resolved query through the planner's phases."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

from plait.algebra.costs import ASSUMED_ROWS, Work
from plait.algebra.queries import Output, Ref, Scan, Select
from plait.algebra.tables import Table
from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze.aggregation import only_aggregates
from plait.planner.analyze.analysis import Analysis
from plait.planner.analyze.constants import Constants
from plait.planner.blocks import Query
from plait.planner.optimize.estimator import row_bytes
from plait.planner.optimize.schedule import Scheduler
from plait.planner.optimize.search import cheapest
from plait.planner.optimize.speculative_limits import SpeculativeLimits
from plait.planner.optimize.statistics import table_stats
from plait.planner.physical.assembly import assemble
from plait.planner.pushdown.notes import notes
from plait.planner.pushdown.parts import Divider
from plait.planner.pushdown.placement import Placer
from plait.planner.rules import simplify
from plait.planner.scan_limit import check_scans
from plait.planner.sources import Sources
from plait.planner.steps import Compute, Fetch, PhysicalPlan, Step, Traits
from plait.sql.names import STEP_PREFIX
from plait.sql.parameters import Parameters


def plan_query(
    query: Query,
    constants: Constants,
    sources: Sources,
    pushdown: str,
    shortfalls: int = 0,
    *,
    explained: bool,
    on_cluster: bool = False,
) -> PhysicalPlan:
    """Sources are asked for estimates only if there is something to decide, or someone to read them.

    `shortfalls` counts the earlier attempts at the query that got too few rows from a speculative limit.
    """
    divider = _divider(query, constants, sources)
    analysis, limits = divider.analysis, SpeculativeLimits(divider, sources, shortfalls)
    placer = Placer(divider, limits if pushdown == "cost" else None)
    placement = placer.place(lambda _: pushdown != "smallest")
    has_choice = pushdown == "cost" and (
        len(placement.parts) > 1 or bool(placement.choices) or analysis.graph.has_edges
    )
    asks = has_choice or explained or any(sources.offer(part.source).max_scan_rows for part in placement.parts)
    # Sizes decide where a join or an aggregate runs, and on how many workers.
    asks = asks or (on_cluster and (len(placement.parts) > 1 or any(map(only_aggregates, placement.divisions))))
    scheduler = Scheduler(analysis, limits.table_stats if asks else table_stats(divider, None), sources)
    schedule = cheapest(placer, scheduler) if has_choice else scheduler.schedule(placement, with_keys=False)
    _check_scans(((entry.part.source, entry.estimate.work) for entry in schedule.entries.values()), sources)
    steps = assemble(schedule, analysis, scheduler, sources, constants.parameters)
    if not asks:
        # A guess would mislead the wrapper about how the rows should travel.
        steps = tuple(_unestimated(step) for step in steps)
    return PhysicalPlan(steps, notes(schedule.placement, divider, pushdown) if explained else ())


def plan_copies(
    tables: Iterable[Table],
    text_with: Callable[[Callable[[Table], str]], str],
    traits: Traits,
    parameters: Parameters,
    sources: Sources,
    note: str,
) -> PhysicalPlan:
    """Fetch whole tables. `text_with` gives the query, with the name of each table's step in its place."""
    names = {table: f"{STEP_PREFIX}{place}" for place, table in enumerate(dict.fromkeys(tables), 1)}
    wholes = {table: Select((), (Scan(table, "t"),)) for table in names}
    limited = [
        wholes[table] for table in names if table.rows is None and sources.offer(table.name.source).max_scan_rows
    ]
    counted = sources.rows(limited)
    fetches = []
    for table, name in names.items():
        dialect = sources.offer(table.name.source).dialect
        query = replace(wholes[table], outputs=tuple(Output(each.name, Ref("t", each)) for each in table.columns))
        rows = counted.get(wholes[table], ASSUMED_ROWS if table.rows is None else table.rows)
        work = Work(1, read=rows, scanned=rows, returned=rows * len(table.columns), bytes=rows * row_bytes(query))
        fetches.append(
            Fetch(name, table.name.source, query, dialect.statement(query), (), rows, work, dialect.costs.seconds(work))
        )
    _check_scans(((fetch.source, fetch.work) for fetch in fetches), sources)
    result = Compute(f"{STEP_PREFIX}{len(names) + 1}", text_with(names.__getitem__), tuple(names.values()), parameters)
    return PhysicalPlan((*fetches, replace(result, traits=traits)), (note,))


def _divider(query: Query, constants: Constants, sources: Sources) -> Divider:
    """Runs the phases that depend on no setting and no estimate."""
    simplify(query, constants)

    @functools.cache
    def runs_duckdb(source: str) -> bool:
        return source != FRAGMENTED and "native" in sources.offer(source).dialect.templates

    return Divider(Analysis(query, constants, runs_duckdb), sources)


def _unestimated(step: Step) -> Step:
    return replace(step, query=replace(step.query, expected_rows=None)) if isinstance(step, Fetch) else step


def _check_scans(loads: Iterable[tuple[str, Work]], sources: Sources) -> None:
    totals: dict[str, float] = {}
    for source, work in loads:
        totals[source] = totals.get(source, 0) + work.read
    check_scans(totals, sources.offer)
