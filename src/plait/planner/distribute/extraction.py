"""Moves a part of a compute step's query into a step of its own, which can run somewhere else."""

from collections.abc import Sequence

from plait.planner.distribute import trees
from plait.planner.distribute.draft import Draft, survives_arrow
from plait.planner.steps import CLIENT, Exchange, Fetch
from plait.sql import functions, syntax
from plait.sql.binder import Columns
from plait.sql.names import rename
from plait.sql.nodes import BaseTable, DerivedTable, Node, QueryNode, SelectNode, Star

GROUPED_SELECTIVITY = 0.25
"""The guessed selectivity of a query that groups or limits."""
_FILTER_SELECTIVITY = 0.5


def reduces(query: Node) -> bool:
    is_cut = isinstance(query, QueryNode) and bool(query.distinct or query.limit)
    return is_cut or (isinstance(query, SelectNode) and functions.is_aggregated(query))


def alias_of(step: str) -> str:
    return f"plait {step}"


def over(step: str, columns: Columns) -> SelectNode:
    """A query that selects a step's columns c0, c1 and so on under the names in `columns`."""
    items = [syntax.column(alias_of(step), f"c{at}", alias=name) for at, (name, _) in enumerate(columns)]
    return SelectNode(items, syntax.table(step, alias_of(step)))


def extract(query: Node, draft: Draft) -> bool:
    """Compute a whole subquery where most of its input lies.

    Sound because it binds by itself, and so reads nothing of the query around it, and because its types travel.
    """
    if not survives_arrow(columns := draft.bound(query)):
        return False
    assert columns is not None
    read, numbered = draft.read_by(query), tuple((f"c{at}", type_) for at, (_, type_) in enumerate(columns))
    source = DerivedTable(syntax.copied(query), alias="t", column_aliases=[name for name, _ in numbered])
    step = draft.compute(draft.new_name(), SelectNode([Star()], source))
    draft.add(step, [draft.home(read)], draft.size(read) * (GROUPED_SELECTIVITY if reduces(query) else 1), numbered)
    syntax.overwrite(query, over(step.name, columns))
    return True


def is_worth_extracting(query: Node, draft: Draft) -> bool:
    """Whether the query reduces rows that all lie in one place, and that their source has not reduced already."""
    read = draft.read_by(query)
    steps = [draft.steps[name] for name in read]
    is_done = all(isinstance(it, Fetch) and (it.query.group is not None or it.query.limit is not None) for it in steps)
    return len(draft.held(read)) == 1 and reduces(query) and not is_done


def filter_before_sending(select: SelectNode, place: str | None, draft: Draft) -> None:
    """Apply the conditions on one input before its rows leave for `place`, or for several.

    Sound for an entry of the spine, since a row of it that fails WHERE is in no row of the result.
    """
    if len(draft.read_by(select)) < 2 and place is None:
        return
    conditions = syntax.conjuncts(select.where)
    for table in trees.spine(select.from_table):
        if not isinstance(table, BaseTable) or (name := table.name) not in draft.steps or table.column_aliases:
            continue
        own, homes = [each for each in conditions if _is_about(table, each)], list(draft.held([name]))
        if not own or homes == [place] or (CLIENT in homes and len(homes) > 1):
            continue
        exchanges: Sequence[Exchange] = [Exchange(f"{name}_here", name, ())] if len(homes) > 1 else []
        source = syntax.table(exchanges[0].name if exchanges else name, table.alias)
        step = draft.compute(draft.new_name(), SelectNode([Star()], source, syntax.conjunction(own)), exchanges)
        if survives_arrow(draft.columns[name]):
            draft.add(step, homes, draft.size([name]) * _FILTER_SELECTIVITY, draft.columns[name])
            rename(table, step.name)
            conditions = [each for each in conditions if not _is_about(table, each)]
            select.where = syntax.conjunction(conditions)


def _is_about(table: Node, condition: Node) -> bool:
    names = [name for node in syntax.walk(condition) if (name := trees.name_of(node))]
    return bool(names) and all(name[:-1] == (table.alias,) for name in names) and not trees.subqueries(condition)
