"""From a bound statement to a plan that is known to give the same columns."""

import math
from dataclasses import replace
from functools import partial

from plait import errors
from plait.embedded import quote_name
from plait.engine.bound import Bound
from plait.engine.compiled import CompiledPlan, RecordingSources
from plait.planner.analyze.constants import Constants
from plait.planner.lookalikes import planned_once
from plait.planner.optimize.inlining import with_ctes_by_cost
from plait.planner.physical.traits import traits_of
from plait.planner.planning import plan_copies, plan_query
from plait.planner.resolve.resolve import resolve
from plait.planner.steps import Compute, Fetch, PhysicalPlan
from plait.sources.decoding import PLACEHOLDER
from plait.sources.session import Warn
from plait.sql.binder import Binder, Columns, empty_query
from plait.sql.nodes import Node, Parameter
from plait.sql.parameters import CLOCK, Parameters, clock

_MOST_CTES = 200
"""Each CTE counts towards DuckDB's limit on nesting."""
_LEVELS_OF_INLINED_CTES = (math.inf, 20)
"""Inlining a long chain of CTEs or views may nest the query too deeply. It is then inlined in short stretches."""


def prepare(
    bound: Bound,
    parameters: Parameters,
    binder: Binder,
    sources: RecordingSources,
    pushdown: str,
    shortfalls: int,
    warn: Warn,
    *,
    explained: bool,
    on_cluster: bool,
) -> tuple[CompiledPlan, PhysicalPlan]:
    """The plan with its slots, and the same with this run's values. `parameters` hold the slots."""

    def compiled(plan: PhysicalPlan) -> tuple[CompiledPlan, PhysicalPlan]:
        with_slots = CompiledPlan(plan.steps, sources)
        return with_slots, replace(plan, steps=with_slots.steps(sources.slots.values))

    def copies(reason: str) -> tuple[CompiledPlan, PhysicalPlan]:
        used = {name: parameters[name] for name in bound.parameters}
        traits, note = traits_of(bound.statement.tree), f"Whole tables are fetched: {reason}."
        return compiled(plan_copies(bound.tables, bound.text, traits, used, sources, note))

    if pushdown == "copy" or bound.opaque:
        return copies(bound.opaque or 'pushdown is "copy"')
    moment = Parameter(CLOCK) if CLOCK in parameters else clock().constant()
    values = {name: sources.slots.filled(value) for name, value in parameters.items()}
    tables = bound.tables_by_name()

    def planned(tree: Node, most_levels: float) -> PhysicalPlan:
        constants = Constants(binder, parameters, sources.slots)
        resolved = partial(resolve, tree, tables, moment, most_levels)
        plan = partial(
            plan_query,
            constants=constants,
            sources=sources,
            pushdown=pushdown,
            shortfalls=shortfalls,
            explained=explained,
            on_cluster=on_cluster,
        )
        return with_ctes_by_cost(resolved, plan, constants, sources) if pushdown == "cost" else plan(resolved())

    for most_levels in _LEVELS_OF_INLINED_CTES:
        try:
            tree, plan = bound.statement.tree, partial(planned, most_levels=most_levels)
            plans = compiled(plan(tree) if on_cluster else planned_once(tree, tables, sources, plan))
            _check_columns(plans[1], bound, values, binder)
            return plans
        except (RecursionError, errors.TooDeep):
            continue
        except errors.ProgrammingError as error:
            warn(f"Whole tables are fetched, because of a fault in Plait's rewriting of this query: {error}")
            return copies("the query could not be rewritten")
    return copies("the query is nested too deeply to analyse")


def _check_columns(plan: PhysicalPlan, bound: Bound, values: Parameters, binder: Binder) -> None:
    """Raises an error unless the plan gives the types of the original query, whose names the result takes anyway."""
    columns = {step.name: _fetched_columns(step) for step in plan.steps if isinstance(step, Fetch)}
    *subqueries, last = computed = [step for step in plan.steps if isinstance(step, Compute) and not step.gives_keys]
    if len(plan.steps) <= _MOST_CTES:
        # One call with a CTE for each step is quicker than one for each local step.
        texts = {name: empty_query(each) for name, each in columns.items()} | {it.name: it.text for it in subqueries}
        ctes = ", ".join(f"{quote_name(name)} AS ({text})" for name, text in texts.items())
        parameters = {name: value for step in computed for name, value in step.parameters.items()}
        columns[last.name] = binder.bind(f"WITH {ctes} FROM ({last.text})" if ctes else last.text, parameters)
    else:
        for step in computed:
            assert step.tree is not None
            columns[step.name] = binder.bind_tree(step.tree, columns.get, values)
    found, wanted = ([type_ for _, type_ in each or ()] for each in (columns[last.name], bound.columns))
    if found != wanted:
        raise errors.ProgrammingError(f"It would give {', '.join(found)} in place of {', '.join(wanted)}.")


def _fetched_columns(fetch: Fetch) -> Columns:
    return tuple((it.name, it.value.type) for it in fetch.query.outputs) or ((PLACEHOLDER.name, "INTEGER"),)
