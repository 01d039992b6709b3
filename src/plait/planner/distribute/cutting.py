"""Moves a part of a compute step's query into a step of its own, which can run somewhere else."""

from collections.abc import Sequence

from plait.planner.distribute import trees
from plait.planner.distribute.draft import Draft, travels
from plait.planner.steps import CLIENT, Exchange, Fetch
from plait.sql import syntax
from plait.sql.binder import Columns
from plait.sql.names import rename
from plait.sql.syntax import Node

GROUPED_SHARE = 0.25
"""How much of its input a query that groups or limits is taken to leave."""
_FILTERED_SHARE = 0.5


def reduces(query: Node) -> bool:
    is_cut = any(syntax.modifier(query, each) for each in ("DISTINCT", "LIMIT"))
    return is_cut or (query["type"] == "SELECT_NODE" and trees.is_aggregated(query))


def alias_of(step: str) -> str:
    return f"plait {step}"


def over(step: str, columns: Columns) -> Node:
    """The query for a step's columns c0, c1 and so on, under these names."""
    items = [{**syntax.column(alias_of(step), f"c{at}"), "alias": name} for at, (name, _) in enumerate(columns)]
    return {**syntax.select(items), "from_table": syntax.table(step, alias_of(step))}


def become(query: Node, other: Node) -> None:
    """In place, as its parent holds it."""
    fresh = syntax.parse(syntax.show(other))
    query.clear()
    query.update(fresh)


def cut(query: Node, draft: Draft) -> bool:
    """Compute a whole subquery where most of its input lies.

    Sound because it binds by itself, and so reads nothing of the query around it, and because its types travel.
    """
    if not travels(columns := draft.bound(query)):
        return False
    assert columns is not None
    read, numbered = draft.read_by(query), tuple((f"c{at}", type_) for at, (_, type_) in enumerate(columns))
    source = syntax.derived(query, "t", [name for name, _ in numbered])
    step = draft.compute(draft.new_name(), {**syntax.select([syntax.expression("*")]), "from_table": source})
    draft.add(step, [draft.home(read)], draft.size(read) * (GROUPED_SHARE if reduces(query) else 1), numbered)
    become(query, over(step.name, columns))
    return True


def is_worth_cutting(query: Node, draft: Draft) -> bool:
    """Whether it makes less of rows that lie in one place, where their source has not done so already."""
    read = draft.read_by(query)
    steps = [draft.steps[name] for name in read]
    is_done = all(isinstance(it, Fetch) and (it.query.group is not None or it.query.limit is not None) for it in steps)
    return len(draft.held(read)) == 1 and reduces(query) and not is_done


def filter_at_home(select: Node, place: str | None, draft: Draft) -> None:
    """Apply the conditions on one input before its rows leave for `place`, or for several.

    Sound for an entry of the spine, since a row of it that fails WHERE is in no row of the result.
    """
    if len(draft.read_by(select)) < 2 and place is None:
        return
    conditions = syntax.conjuncts(select["where_clause"])
    for table in trees.spine(select["from_table"]):
        if (name := table.get("table_name")) not in draft.steps or table["column_name_alias"]:
            continue
        own, homes = [each for each in conditions if _is_about(table, each)], list(draft.held([name]))
        if not own or homes == [place] or (CLIENT in homes and len(homes) > 1):
            continue
        exchanges: Sequence[Exchange] = [Exchange(f"{name}_here", name, ())] if len(homes) > 1 else []
        query = syntax.select([syntax.expression("*")])
        query |= {"from_table": syntax.table(exchanges[0].name if exchanges else name, table["alias"])}
        step = draft.compute(draft.new_name(), {**query, "where_clause": syntax.conjunction(own)}, exchanges)
        if travels(draft.columns(name)):
            draft.add(step, homes, draft.size([name]) * _FILTERED_SHARE, draft.columns(name))
            rename(table, step.name)
            conditions = [each for each in conditions if each not in own]
            select["where_clause"] = syntax.conjunction(conditions)


def _is_about(table: Node, condition: Node) -> bool:
    names = [name for node in syntax.walk(condition) if (name := trees.name_of(node))]
    return bool(names) and all(name[:-1] == (table["alias"],) for name in names) and not trees.subqueries(condition)
