"""Writes the notes of a plan, which say why work was not pushed down. On a cluster, "in Plait" means on a worker."""

from collections.abc import Iterator

from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Block, Query, Use
from plait.planner.pushdown.parts import Choice, Divider
from plait.planner.pushdown.placement import Division, Placement
from plait.sql import syntax
from plait.sql.nodes import Node, SelectNode

_MAX_SHOWN = 100


def notes(placement: Placement, divider: Divider, pushdown: str) -> tuple[str, ...]:
    declined = "it is estimated to be quicker in Plait" if pushdown == "cost" else f'pushdown is "{pushdown}"'
    found = []
    for block, division in placement.divisions.items():
        if block.fixed and division.parts:
            found.append(
                f"Only the columns and conditions of single tables are sent from a SELECT where {block.fixed}."
            )
        elif division.parts:
            texts = syntax.show_expressions([_readable(predicate) for predicate in division.predicates])
            for predicate, text in zip(division.predicates, texts, strict=True):
                shown = text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."
                found.append(f"{shown} is checked in Plait: {_reason(predicate, division, divider, declined)}.")
            found += _about_aggregation(block, division, divider, declined)
            found += _about_first_rows(division, declined)
    return tuple(dict.fromkeys(found))


def _about_first_rows(division: Division, declined: str) -> Iterator[str]:
    if division.speculation:
        source = _called(division.speculation.part.source)
        yield f"Only the first rows are read from {source}. If too few reach the result, Plait starts again with more."
    if any(choice.kind == "rank" and not made for choice, made in division.choices.items()):
        yield f"The first rows of each partition are found in Plait: {declined}."


def _called(source: str) -> str:
    return "fragments" if source == FRAGMENTED else source or "a temporary table"


def _readable(predicate: Predicate) -> Node:
    def leaf(node: Node) -> Node | None:
        if isinstance(node, Use):
            return syntax.column(node.input.name, node.name)
        return SelectNode([syntax.column("…")]) if isinstance(node, Query) else None

    assert predicate.condition is not None
    return syntax.rebuild(predicate.condition.tree, leaf)


def _reason(predicate: Predicate, division: Division, divider: Divider, declined: str) -> str:
    parts = [part for part in division.parts if not predicate.inputs.isdisjoint(part.inputs())]
    sources = sorted({part.source for part in parts})
    if len(sources) > 1:
        return f"it joins {' and '.join(map(_called, sources))}"
    if not parts or not predicate.inputs <= {each for part in parts for each in part.inputs()}:
        return "it needs rows that are computed in Plait"
    source = sources[0]
    if source == FRAGMENTED and predicate.expr and all(each.kind == "aggregate" for each in division.choices):
        return "its tables are not fragmented alike in the same sources"
    if (len(parts) > 1 or predicate.subqueries) and "join" in divider.offer(source).forbid:
        return f"{_called(source)} forbids joins"
    if divider.candidate(predicate, source) is None:
        if predicate.subqueries:
            return "its subquery does not run wholly there"
        return "no source is known to compute it as DuckDB does"
    if (pushed := divider.push(predicate, source)).recheck:
        how = "only narrows the rows by it" if pushed.sent else "would not compute it as DuckDB does"
        return f"{_called(source)} {how}"
    choice = Choice("subquery", predicate) if predicate.subqueries else Choice("join", predicate.inputs)
    if choice in division.choices or any(each.kind == "join" and not made for each, made in division.choices.items()):
        return declined
    return "it must follow an outer join that runs in Plait"


def _about_aggregation(block: Block, division: Division, divider: Divider, declined: str) -> Iterator[str]:
    if not block.is_aggregated() or any(part.query.group is not None for part in division.parts):
        return
    forbidding = [part.source for part in division.parts if "aggregate" in divider.offer(part.source).forbid]
    if any(choice.kind == "aggregate" for choice in division.choices):
        yield f"Rows are aggregated in Plait: {declined}."
    elif forbidding:
        yield f"Rows are aggregated in Plait: {forbidding[0]} forbids it."
    else:
        yield "Rows are aggregated in Plait: no source can reduce them and keep the answer exact."
