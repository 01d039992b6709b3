"""Plans a UNION ALL over many look-alike sources once, as for one database per tenant.

Sources look alike if they have the same dialect and restrictions, and if the query reads the same tables of each in the
same way. All but two are taken out of the query. The steps for the second are then copied for each of the others.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

from plait.algebra.queries import Literal
from plait.algebra.tables import Table
from plait.fragments.tables import FRAGMENTED
from plait.planner.physical.traits import traits_of
from plait.planner.sources import Sources
from plait.planner.steps import Compute, Fetch, PhysicalPlan, Step
from plait.sql import syntax
from plait.sql.names import STEP_PREFIX
from plait.sql.nodes import BaseTable, Node, SetOperationNode
from plait.sql.syntax import Trees

_FEWEST = 8
"""Fewer sources are planned quickly enough each by itself."""
_TOLERANCE = 8
"""Sizes of tables and speeds of links count as alike within this factor."""
_FAST_LINK = 1e-8
"""Below so many seconds for a byte, the speed of a link no longer decides a plan."""


class _Family(NamedTuple):
    """Each source with its tables, in the order in which the query reads them."""

    model: tuple[str, list[Table]]
    """Its steps are copied. One more source stays in the query, so that the unions stay unions."""
    others: list[tuple[str, list[Table]]]


def planned_once(
    tree: Node, tables: Mapping[str, Table], sources: Sources, plan: Callable[[Node], PhysicalPlan]
) -> PhysicalPlan:
    """`tables` are by their names in the tree."""
    fewer, families = _without_lookalikes(tree, tables, sources)
    return (_with_lookalikes(plan(fewer), families, sources) if families else None) or plan(tree)


def _without_lookalikes(tree: Node, tables: Mapping[str, Table], sources: Sources) -> tuple[Node, list[_Family]]:
    """A copy of the tree with fewer branches, and what was taken out."""
    if len({table.name.source for table in tables.values()}) < _FEWEST:
        return tree, []
    owners = {name: table.name.source for name, table in tables.items()}
    branches, loose = _branches_by_owner(tree := syntax.copied(tree), owners)
    sources.rows([])  # Measures the links.
    alike: dict[Hashable, list[tuple[str, list[Table]]]] = defaultdict(list)
    for source in (each for each in branches if each not in loose and each != FRAGMENTED):
        own = [branch for _, branch in branches[source]]
        read = [tables[name] for name in _names(own) if name in tables]
        if not any(table.is_open or table.files for table in read):
            link = _magnitude(sources.costs(source).byte / _FAST_LINK)
            shapes = syntax.fingerprint(_renamed(own, dict.fromkeys(set(_names(own)) & tables.keys(), "")))
            unions = tuple(id(union) for union, _ in branches[source])
            likeness = sources.offer(source), link, unions, shapes, tuple(map(read.index, read)), *map(_look, read)
            alike[likeness].append((source, read))
    families = [_Family(each[1], each[2:]) for each in alike.values() if len(each) >= _FEWEST]
    gone = [each for family in families for source, _ in family.others for each in branches[source]]
    dropped = {id(branch) for _, branch in gone}
    for union in {id(union): union for union, _ in gone}.values():
        union.branches = [each for each in union.branches if id(each) not in dropped]
    return tree, families


def _with_lookalikes(plan: PhysicalPlan, families: Sequence[_Family], sources: Sources) -> PhysicalPlan | None:
    """The plan for the whole query. None if the steps of a model are tied to those of other sources."""
    *steps, last = plan.steps
    assert isinstance(last, Compute) and last.tree is not None
    tree = syntax.copied(last.tree)
    for (model, read), others in families:
        own = _steps_of(model, steps)
        branches, loose = _branches_by_owner(tree, {step.name: model if step.name in own else "" for step in steps})
        if model in loose or any(step.name not in own and own.keys() & set(step.inputs) for step in steps):
            return None
        for _, theirs in others:
            names = {name: f"{STEP_PREFIX}{len(steps) + place}" for place, name in enumerate(own, 1)}
            for step in own.values():
                if isinstance(step, Compute):
                    steps.append(_computing(step, names[step.name], _renamed(step.tree, names), steps))
                else:
                    steps.append(_fetching(step, names, dict(zip(read, theirs, strict=True)), sources))
            for union, branch in branches[model]:
                union.branches.append(_renamed(branch, names))
    whole = _computing(last, f"{STEP_PREFIX}{len(steps) + 1}", tree, steps)
    return replace(plan, steps=(*steps, replace(whole, is_resolved=False)))


def _computing(step: Compute, name: str, tree: Node, earlier: Sequence[Step]) -> Compute:
    read = set(_names(tree))
    inputs = tuple(each.name for each in earlier if each.name in read)
    return replace(step, name=name, text=syntax.show(tree), tree=tree, inputs=inputs, traits=traits_of(tree))


def _branches_by_owner(
    tree: Node, owners: Mapping[str, str]
) -> tuple[dict[str, list[tuple[SetOperationNode, Node]]], set[str]]:
    """The outermost branches of unions that read the tables of one owner, and the owners of all other tables."""
    branches, loose, taken = defaultdict(list), set(), set()
    for node in syntax.walk(tree, lambda each: id(each) not in taken):
        if isinstance(node, BaseTable):
            loose.add(owners.get(node.path[-1], ""))
        elif _is_union(node) and id(node) not in taken:
            for branch in node.branches:
                if len(read := {owners.get(name, "") for name in _names(branch)}) == 1 and "" not in read:
                    branches[read.pop()].append((node, branch))
                    taken.add(id(branch))
    return branches, loose


def _is_union(node: Node) -> TypeGuard[SetOperationNode]:
    return type(node) is SetOperationNode and node.operator == "UNION" and node.is_all


def _names(tree: Trees) -> list[str]:
    return [each.path[-1] for each in syntax.find(tree, BaseTable)]


def _renamed(tree: Any, names: Mapping[str, str]) -> Any:
    """A renamed table keeps the name by which its columns are qualified."""
    return syntax.replace_all(
        tree, BaseTable, lambda it: replace(it, path=[names.get(name := it.path[-1], name)], alias=it.alias or name)
    )


def _look(table: Table) -> Hashable:
    """All that a plan for the table may rely on."""
    stores = (vars(column.storage) | {"table": None} if column.storage else {} for column in table.columns)
    columns = (
        (it.name, it.type, it.nullable, *store.values()) for it, store in zip(table.columns, stores, strict=True)
    )
    return tuple(columns), table.primary_key, table.indexes, table.is_view, table.rows and _magnitude(table.rows)


def _magnitude(amount: float) -> int:
    return math.floor(math.log(max(amount, 1), _TOLERANCE))


def _steps_of(source: str, steps: Sequence[Step]) -> dict[str, Step]:
    """The source's fetches, and the local steps that read only those."""
    own: dict[str, Step] = {}
    for step in steps:
        if step.source == source if isinstance(step, Fetch) else step.inputs and own.keys() >= set(step.inputs):
            own[step.name] = step
    return own


def _fetching(step: Fetch, names: Mapping[str, str], tables: Mapping[Table, Table], sources: Sources) -> Fetch:
    """The same fetch from other tables."""
    name, source = names[step.name], next(iter(tables.values())).name.source
    twins: dict[int, object] = {id(ours): theirs for ours, theirs in tables.items()}
    for ours, theirs in tables.items():
        twins.update(zip(map(id, ours.columns), theirs.columns, strict=True))
        twins.update((id(one.storage), other.storage) for one, other in zip(ours.columns, theirs.columns, strict=True))
    query = _replaced(step.query, twins)
    keys = tuple(
        replace(it, step=names.get(it.step, it.step), targets=_replaced(it.targets, twins)) for it in step.keys
    )
    text = sources.offer(source).dialect.statement(query)
    return replace(step, name=name, source=source, query=query, text=text, keys=keys)


def _replaced(part: Any, twins: Mapping[int, object]) -> Any:
    """A copy of a source's query, or of a part of it, with other tables and columns."""
    if id(part) in twins:
        return twins[id(part)]
    if type(part) is tuple:
        return tuple([_replaced(each, twins) for each in part])
    names = () if isinstance(part, Literal) else getattr(part, "__match_args__", ())
    return type(part)(*[_replaced(getattr(part, name), twins) for name in names]) if names else part
