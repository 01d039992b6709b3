"""Sorts a large answer on several workers. Each gets a range of the first key, and the client reads them in turn."""

from dataclasses import replace

from plait.algebra import types
from plait.planner.distribute import trees
from plait.planner.distribute.draft import Draft, survives_arrow
from plait.planner.steps import CLIENT, Exchange
from plait.sql import functions, syntax
from plait.sql.nodes import BaseTable, Node, OrderBy, SelectNode

_RANGE = "plait range"
_SAMPLED_ROWS = 1000


def sort_in_ranges(select: Node, draft: Draft) -> bool:
    """Adds the plan's last steps, if it can. The bounds come from a sample, and any bounds give the right order."""
    if not isinstance(select, SelectNode) or [*map(type, select.modifiers)] != [OrderBy] or select.ctes:
        return False
    table, first = select.from_table, select.order_by[0]
    if not trees.is_row_wise(replace(select, select_list=select.results(), modifiers=[])) or select.orders_by_all:
        return False
    assert isinstance(table, BaseTable)
    if not draft.read_by(table) or table.column_aliases or draft.fits([table.name]):
        return False
    key, columns, places = trees.meaning(select, first.expression), draft.columns[table.name], draft.held([table.name])
    rows = SelectNode([syntax.aliased(key, "key")], table, select.where)
    found = draft.bound(rows)
    if not found or not survives_arrow((*found, *columns)) or types.family(found[0][1]) is types.Family.OTHER:
        return False
    if CLIENT in places or _RANGE in dict(columns) or functions.calls(key, functions.SET_RETURNING):
        return False
    workers, here = draft.workers_for([table.name]), Exchange(f"{table.name}_here", table.name, ())
    sample, bounds, numbered = draft.new_name(), draft.new_name(), draft.new_name()
    rows.from_table = syntax.table(here.name, table.alias)
    query = syntax.parse(f"FROM ({syntax.show(rows)}) USING SAMPLE {_SAMPLED_ROWS} ROWS")
    draft.add(draft.compute(sample, query, [here]), [*places], 0, found)
    cuts = range(1, len(workers))
    quantiles = ", ".join(f"quantile_disc(key, {cut / len(workers)}) AS c{cut}" for cut in cuts)
    draft.add(draft.compute(bounds, syntax.parse(f"SELECT {quantiles} FROM {sample}")), workers[:1], 0)
    # The number of bounds that come before the key.
    before, null = ">" if first.direction == "DESC" else "<", int(first.nulls != "NULLS FIRST")
    count = " + ".join(f"coalesce(((SELECT c{cut} FROM {bounds}) {before} key)::INTEGER, {null})" for cut in cuts)
    number = syntax.aliased(syntax.expression(count, key=syntax.aliased(key, "")), _RANGE)
    rows = replace(rows, select_list=[*(syntax.column(table.alias, name) for name, _ in columns), number])
    draft.add(draft.compute(numbered, rows, [here]), [*places], places.total())
    ranges = Exchange(f"{numbered}_range", numbered, (_RANGE,), "number")
    query = replace(select, from_table=syntax.table(ranges.name, table.alias), where=None)
    draft.add(draft.compute(draft.new_name(), query, [ranges]), workers, 0)
    return True
