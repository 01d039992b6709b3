"""The SQL that gives one row for each object of some populations."""

from collections.abc import Sequence
from dataclasses import dataclass

from plait.embedded import quote_name
from plait.languages.conceptual import spelled
from plait.unify.concepts.columns import Attribute, Identity, Wanted, holder_column, identity_name
from plait.unify.concepts.graph import Graph, Population
from plait.unify.concepts.holdings import HIDDEN
from plait.unify.concepts.rows import Rows, Value, aligned, indented, is_present

SERIAL = f"{HIDDEN}serial"
UNION = "\nUNION ALL\n"
_MOST_CUT = 32
"""The planner weighs the keys of every table for every other, which takes seconds beyond this many."""


@dataclass(frozen=True)
class Cut:
    """A condition that an object can meet only if one of its rows does."""

    attributes: tuple[Attribute, ...]
    sql: str
    """Over columns that are named after the attributes."""


@dataclass(frozen=True)
class Relation:
    sql: str
    """A table or a subquery."""
    columns: dict[str, str]
    """What it calls each wanted column."""


def relation(
    graph: Graph,
    populations: Sequence[Population],
    wanted: Sequence[Wanted],
    cuts: Sequence[Cut] = (),
    *,
    is_referred: bool = False,
    is_numbered: bool = False,
) -> Relation:
    """`is_referred`: objects without a key will meet no row. `is_numbered` adds the column `SERIAL`."""
    single = [Rows(graph, each.holdings[0]) for each in populations if not each.is_merged]
    items = [
        {name: value for it in wanted for name, value in it.of_row(graph, population, rows).items()}
        for population, rows in zip((each for each in populations if not each.is_merged), single, strict=True)
    ]
    if len(populations) == len(single) == 1 and not is_numbered and (table := _bare(single[0], items[0])):
        return table
    queries = [rows.select(each) for rows, each in zip(single, aligned(items), strict=True)]
    names = list(items[0]) if items else []
    for population in (each for each in populations if each.is_merged):
        merged = {name: sql for each in wanted for name, sql in each.merged(graph, population).items()}
        queries += _merged(graph, population, wanted, merged, cuts, is_referred)
        names = list(merged)
    sql = indented(UNION.join(queries))
    if is_numbered:
        sql, names = f"(SELECT *, row_number() OVER () AS {quote_name(SERIAL)} FROM {sql})", [*names, SERIAL]
    return Relation(sql, {name: name for name in names})


def _bare(rows: Rows, items: dict[str, Value]) -> Relation | None:
    """The table itself, where it has every wanted column as it is."""
    site = rows.holding.site
    columns = {spelled(column.name): column.name for column in (site.table.columns if site.table else ())}
    if rows.look_ups or not all(value.sql in columns for value in items.values()):
        return None
    return Relation(site.sql, {name: columns[value.sql] for name, value in items.items()})


def _merged(
    graph: Graph,
    population: Population,
    wanted: Sequence[Wanted],
    merged: dict[str, str],
    cuts: Sequence[Cut],
    is_referred: bool,
) -> list[str]:
    every = [Rows(graph, holding) for holding in population.holdings]
    items = aligned(
        [
            Identity(population.width).of_row(graph, population, rows)
            | holder_column(place)
            | {name: value for each in wanted for name, value in each.inputs(graph, population, rows).items()}
            for place, rows in enumerate(every)
        ]
    )
    select = "SELECT " + (", ".join(f"{sql} AS {quote_name(name)}" for name, sql in merged.items()) or "1")
    key = ", ".join(quote_name(identity_name(place)) for place in range(population.width))
    keyless = [not is_referred and rows.holding.may_lack_key() for rows in every]
    branches = [
        rows.select(columns, [is_present(rows.key())] * may_lack)
        for rows, columns, may_lack in zip(every, items, keyless, strict=True)
    ]
    conditions = [sql for cut in cuts if (sql := _candidates(graph, population, cut))]
    where = f"\nWHERE {' AND '.join(conditions)}" if conditions else ""
    queries = [f"{select}\nFROM {indented(UNION.join(branches))}{where}\nGROUP BY {key}"]
    # A row without a key equals no other, so it is an object by itself.
    if alone := [
        rows.select(columns, [f"NOT ({is_present(rows.key())})"])
        for rows, columns, may_lack in zip(every, items, keyless, strict=True)
        if may_lack and not rows.holding.is_repeated
    ]:
        numbered = f"(SELECT *, row_number() OVER () AS {quote_name(SERIAL)} FROM {indented(UNION.join(alone))})"
        queries.append(f"{select}\nFROM {numbered}\nGROUP BY {key}, {quote_name(SERIAL)}")
    return queries


def _candidates(graph: Graph, population: Population, cut: Cut) -> str | None:
    """Keeps all the rows of each object of which one row meets the condition. The planner sends their keys."""
    key = population.holdings[0].key
    if (
        population.pairings
        or len(population.holdings) > _MOST_CUT
        or all(each.attribute in key for each in cut.attributes)
    ):
        return None
    every = [
        Rows(graph, it) for it in population.holdings if any(each.attribute in it.fields for each in cut.attributes)
    ]
    items = aligned(
        [
            Identity(population.width).of_row(graph, population, rows)
            | {each.name(graph): rows.value(each.attribute) for each in cut.attributes}
            for rows in every
        ]
    )
    if not all(any(each.attribute in rows.holding.fields for rows in every) for each in cut.attributes):
        return None
    names = ", ".join(quote_name(identity_name(place)) for place in range(population.width))
    union = indented(UNION.join(rows.select(columns) for rows, columns in zip(every, items, strict=True)))
    return f"({names}) IN (SELECT {names} FROM {union} WHERE {cut.sql})"
