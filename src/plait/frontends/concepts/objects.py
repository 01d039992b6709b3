"""The SQL that gives one row for each object of some populations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from plait.embedded import quote_name
from plait.frontends.concepts.candidates import Cut, cut_conditions, reference_conditions
from plait.frontends.concepts.columns import IdentityColumns, Wanted, identity_columns
from plait.frontends.concepts.grammar import spelled
from plait.frontends.concepts.graph import Graph, Population
from plait.frontends.concepts.holdings import HIDDEN, KeySpace
from plait.frontends.concepts.resolution import HOLDER
from plait.frontends.concepts.rows import UNION, Rows, Value, aligned, from_where, indented, is_present

SERIAL = f"{HIDDEN}serial"


@dataclass(frozen=True)
class Relation:
    sql: str
    """A table or a subquery."""
    columns: dict[str, str]
    """The relation's own name for each wanted column."""


def relation(
    graph: Graph,
    populations: Sequence[Population],
    wanted: Sequence[Wanted],
    cuts: Sequence[Cut] = (),
    *,
    is_referred: bool = False,
    is_numbered: bool = False,
) -> Relation:
    """A row for each object. If `is_referred`, those without a key may be left out. `is_numbered` adds `SERIAL`."""
    single = [Rows(graph, each.holdings[0]) for each in populations if not each.is_merged]
    items = [
        {name: value for it in wanted for name, value in it.of_row(graph, population, rows).items()}
        for population, rows in zip((each for each in populations if not each.is_merged), single, strict=True)
    ]
    conditions = [reference_conditions(graph, rows, cuts) for rows in single]
    is_one_table = len(populations) == len(single) == 1 and not is_numbered and not conditions[0]
    if is_one_table and (table := _bare(single[0], items[0])):
        return table
    queries = [rows.select(it, where) for rows, it, where in zip(single, aligned(items), conditions, strict=True)]
    names = list(items[0]) if items else []
    for population in (each for each in populations if each.is_merged):
        merged = {name: sql for each in wanted for name, sql in each.merged(graph, population).items()}
        queries += _merged(graph, population, wanted, merged, cuts, is_referred)
        names = list(merged)
    sql = indented(UNION.join(queries))
    if is_numbered:
        sql, names = _numbered(sql), [*names, SERIAL]
    return Relation(sql, {name: name for name in names})


def _bare(rows: Rows, items: dict[str, Value]) -> Relation | None:
    """The table itself, if it has every wanted column without any computation."""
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
            IdentityColumns(population.width).of_row(graph, population, rows)
            | {HOLDER: Value(str(place), "INTEGER")}
            | {name: value for each in wanted for name, value in each.inputs(graph, population, rows).items()}
            for place, rows in enumerate(every)
        ]
    )
    select = "SELECT " + (", ".join(f"{sql} AS {quote_name(name)}" for name, sql in merged.items()) or "1")
    key = ", ".join(identity_columns(range(population.width)))
    keyless = [not is_referred and rows.holding.may_lack_key() for rows in every]
    by_space: dict[KeySpace, list[str]] = defaultdict(list)
    for rows, columns, may_lack in zip(every, items, keyless, strict=True):
        by_space[rows.holding.space].append(rows.select(columns, [is_present(rows.key())] * may_lack))
    conditions = cut_conditions(graph, population, cuts)
    clauses = [from_where(indented(UNION.join(it)), conditions.get(space, ())) for space, it in by_space.items()]
    if len(clauses) > 1:
        clauses = [from_where(indented(UNION.join(f"SELECT * {each}" for each in clauses)), [])]
    queries = [f"{select}\n{clauses[0]}\nGROUP BY {key}"]
    # A row without a key equals no other, so it is an object by itself.
    if alone := [
        rows.select(columns, [f"NOT ({is_present(rows.key())})"])
        for rows, columns, may_lack in zip(every, items, keyless, strict=True)
        if may_lack and not rows.holding.is_repeated
    ]:
        numbered = _numbered(indented(UNION.join(alone)))
        queries.append(f"{select}\nFROM {numbered}\nGROUP BY {key}, {quote_name(SERIAL)}")
    return queries


def _numbered(sql: str) -> str:
    return f"(SELECT *, row_number() OVER () AS {quote_name(SERIAL)} FROM {sql})"
