"""From a bound statement to a plan that is known to give the same columns."""

import math
from dataclasses import replace

from plait import errors
from plait.algebra.tables import Column, Table, TableName
from plait.embedded import quote_name
from plait.engine.binding import Bound
from plait.engine.compiled import CompiledPlan, RecordingSources
from plait.planner.analyze.constants import Constants
from plait.planner.physical.traits import traits_of
from plait.planner.planning import plan_copies, plan_query
from plait.planner.resolve.resolve import resolve
from plait.planner.steps import Compute, Fetch, PhysicalPlan
from plait.sources.decoding import PLACEHOLDER
from plait.sources.session import Warn
from plait.sql import syntax
from plait.sql.binder import Binder, empty_query
from plait.sql.names import rename
from plait.sql.nodes import BaseTable, Parameter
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
    for most_levels in _LEVELS_OF_INLINED_CTES:
        try:
            query = resolve(bound.statement.tree, bound.tables_by_name(), moment, most_levels)
            constants = Constants(binder, parameters, sources.slots)
            plans = compiled(
                plan_query(query, constants, sources, pushdown, explained=explained, on_cluster=on_cluster)
            )
            _check_columns(plans[1], bound, binder)
            return plans
        except (RecursionError, errors.TooDeep):
            continue
        except errors.ProgrammingError as error:
            warn(f"Whole tables are fetched, because of a fault in Plait's rewriting of this query: {error}")
            return copies("the query could not be rewritten")
    return copies("the query is nested too deeply to analyse")


def _check_columns(plan: PhysicalPlan, bound: Bound, binder: Binder) -> None:
    """Raises an error unless the plan gives the types of the original query, whose names the result takes anyway."""
    *steps, last = plan.steps
    assert isinstance(last, Compute)
    definitions, parameters, shapes = [], dict(last.parameters), {}
    for step in steps:
        if isinstance(step, Fetch):
            columns = [(output.name, output.value.type) for output in step.query.outputs]
            columns = columns or [(PLACEHOLDER.name, "INTEGER")]
            if len(steps) > _MOST_CTES:
                table = Table(TableName("", "", step.name), tuple(Column(*each) for each in columns))
                shapes[step.name] = binder.shape_of(table)
            else:
                definitions.append(f"{quote_name(step.name)} AS ({empty_query(columns)})")
        elif not step.gives_keys:
            definitions.append(f"{quote_name(step.name)} AS ({step.text})")
            parameters |= step.parameters
    text = f"WITH {', '.join(definitions)} FROM ({last.text})" if definitions else last.text
    if shapes:
        for node in syntax.walk(tree := syntax.parse(text)):
            if isinstance(node, BaseTable) and node.name in shapes:
                rename(node, shapes[node.name])
        text = syntax.show(tree)
    found, wanted = ([type_ for _, type_ in each or ()] for each in (binder.bind(text, parameters), bound.columns))
    if found != wanted:
        raise errors.ProgrammingError(f"It would give {', '.join(found)} in place of {', '.join(wanted)}.")
