"""Decides where each compute step runs: at the place to which the fewest bytes must travel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from plait.planner.distribute import trees
from plait.planner.distribute.draft import Draft, survives_arrow
from plait.planner.distribute.extraction import (
    GROUPED_SELECTIVITY,
    extract,
    filter_before_sending,
    is_worth_extracting,
    reduces,
)
from plait.planner.distribute.full_joins import qualified
from plait.planner.distribute.partitioning import partition, partition_branches
from plait.planner.distribute.sorting import sort_in_ranges
from plait.planner.steps import Compute, Fetch, Step
from plait.sql import functions, syntax
from plait.sql.binder import Binder
from plait.sql.nodes import BaseTable, Collate, Limit, Node, QueryNode, Sample, SelectNode, SetOperationNode

_MOST_INPUTS = 200
"""A query over more steps stays whole, since binding each of its subqueries would take too long."""


def assign_workers(steps: Sequence[Step], workers: Mapping[str, int], binder: Binder) -> tuple[Step, ...]:
    """Assigns the compute steps to workers. The fetches have theirs already. `workers` maps each to its memory."""
    together, draft = Draft(steps, workers, binder), Draft(steps, workers, binder)
    fetches = _place_together(steps, together)
    if _fits_in_one_place(fetches, together) or not _place_apart(steps, draft):
        draft = together
    return tuple(draft.steps.values())


def _fits_in_one_place(steps: Sequence[str], draft: Draft) -> bool:
    """Whether the rows of these steps all lie in one place, and fit in its memory."""
    return len(draft.held(steps)) <= 1 and draft.fits(steps)


def _place_together(steps: Sequence[Step], draft: Draft) -> list[str]:
    """Runs all compute steps in one place, except those that only give keys. Returns the names of the fetches."""
    fetches = [step for step in steps if isinstance(step, Fetch)]
    for fetch in fetches:
        draft.add_fetch(fetch)
    place = draft.home(draft.steps)
    for step in steps:
        if isinstance(step, Fetch):
            draft.steps[step.name] = draft.steps.pop(step.name)
        else:
            is_free = step.gives_keys and all(isinstance(draft.steps[name], Fetch) for name in step.inputs)
            draft.add(step, [draft.home(step.inputs) if is_free and step.inputs else place], 0)
    return [fetch.name for fetch in fetches]


def _place_apart(steps: Sequence[Step], draft: Draft) -> bool:
    """Runs each compute step near its own inputs. Returns False if some step's rows cannot be sent as Arrow."""
    for step in steps:
        if isinstance(step, Fetch):
            draft.add_fetch(step)
        elif step.gives_keys or step.is_check:
            draft.add(step, [draft.home(step.inputs)], 0)
        elif not _place(step, draft, is_last=step is steps[-1]):
            return False
    return True


def _place(step: Compute, draft: Draft, *, is_last: bool) -> bool:
    columns, count = None, len(draft.steps)
    # Dividing changes the tree, which other runs share.
    query = syntax.copied(step.tree) if step.tree is not None else None
    collates = bool(syntax.find(step.tree, Collate))
    if not is_last and (query is None or collates or not survives_arrow(columns := draft.bound(query))):
        return False
    if query is not None and not collates and _may_divide(step, query):
        (_divide if step.is_resolved else _divide_full_joins)(query, draft)
        if is_last and (step.is_resolved or len(draft.steps) > count) and sort_in_ranges(query, draft):
            return True
    if query is not None and len(draft.steps) > count:
        step = draft.compute(step.name, query)
        step = replace(step, streamed=step.inputs if is_last and _can_stream(step, query, draft) else ())
    step = replace(step, name=draft.new_name()) if is_last else step
    size = draft.size(step.inputs) * (GROUPED_SELECTIVITY if query and reduces(query) else 1)
    draft.add(step, [draft.home(step.inputs)], size, columns)
    return True


def _may_divide(step: Compute, query: Node) -> bool:
    """Whether the query gives the same on any worker, and has no LIMIT that ends its streams early."""
    if len(step.inputs) > _MOST_INPUTS or syntax.find(query, Sample):
        return False
    stops_early = step.streamed and isinstance(query, QueryNode) and [*map(type, query.modifiers)] == [Limit]
    if stops_early and not (isinstance(query, SelectNode) and functions.is_aggregated(query)):
        return False
    return not functions.calls(query, functions.VOLATILE | functions.OF_THE_INSTANCE)


def _divide(query: Node, draft: Draft) -> None:
    if _fits_in_one_place(draft.read_by(query), draft):
        return
    for each in trees.subqueries(query):
        if not (draft.fits(draft.read_by(each)) and is_worth_extracting(each, draft) and extract(each, draft)):
            _divide(each, draft)
    if isinstance(query, SelectNode):
        read = draft.read_by(query)
        filter_before_sending(query, draft.home(read) if draft.fits(read) else None, draft)
        partition(query, draft)
    elif isinstance(query, SetOperationNode):
        partition_branches(query, draft)


def _divide_full_joins(query: Node, draft: Draft) -> None:
    """In a query that keeps the user's spelling, only a SELECT that binds alone, and can be respelled, is divided."""
    for select in syntax.find(query, SelectNode):
        if (
            (copy := qualified(select, draft))
            and (names := draft.bound(select))
            and len(names) == len(copy.select_list)
        ):
            copy.select_list = [syntax.aliased(it, name) for it, (name, _) in zip(copy.select_list, names, strict=True)]
            count = len(draft.steps)
            if draft.bound(copy) == names:
                partition(copy, draft)
            if len(draft.steps) > count:
                syntax.overwrite(select, copy)


def _can_stream(step: Compute, query: Node, draft: Draft) -> bool:
    """Whether the step only collects one input from several workers, and no other step reads that input."""
    is_alone = not any(set(step.inputs) & set(other.inputs) for other in draft.steps.values())
    is_plain = isinstance(query, SelectNode) and isinstance(query.from_table, BaseTable)
    is_collecting = len(step.inputs) == 1 and len(draft.held(step.inputs)) > 1
    return is_alone and is_plain and is_collecting and not trees.subqueries(query)
