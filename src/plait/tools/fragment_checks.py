"""What `plait check` finds out about a fragmented table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from plait import errors
from plait.algebra.regions import Axis, Region, overlapping
from plait.algebra.tables import Path, Table
from plait.catalog.fragment_file import DeclaredTable
from plait.catalog.lookup import tables_in
from plait.embedded import quote_name
from plait.engine.fragmented import declared_table
from plait.fragments.localising import stored_column
from plait.fragments.tables import Fragment, fragmentation
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.sources.session import Warn
from plait.tools.context import ToolContext
from plait.wording import counted

_MOST_OVERLAPS = 20


def problems(context: ToolContext, declared: DeclaredTable, reads_data: bool) -> Iterator[str]:
    runner, cancellation, warn = context
    catalog = runner.catalog.for_one_query()
    with runner.binders.borrowed() as binder:
        table = declared_table(declared, catalog, binder, cancellation)
    conditions = {it: given.where for it, given in zip(fragmentation(table).fragments, declared.fragments, strict=True)}
    yield from _overlaps(conditions, warn)
    holders: dict[Path, list[Fragment]] = defaultdict(list)
    for fragment, given in zip(conditions, declared.fragments, strict=True):
        for path in given.replicas:
            holders[path].append(fragment)
    for path, fragments in holders.items():
        try:
            (stored,) = tables_in(catalog.source(path[0]), [path], cancellation)
            names = (column.name for column in table.columns if column.name not in fragments[0].constants)
            if absent := [name for name in names if stored_column(stored, name) is None]:
                warn(f'{".".join(path)} has no column {errors.either(absent)}, so "{declared.name}" has NULL there.')
            if reads_data and all(map(conditions.get, fragments)):
                where = " OR ".join(f"({conditions[each]}\n)" for each in fragments)
                sql = f"SELECT count(*) - count(*) FILTER ({where}) FROM {_rows(table, fragments[0], path, stored)}"
                if count := sum(context.first_column(sql)):
                    fate = "Queries may count them or not" if fragments[0].is_trusted else "Queries leave them out"
                    rows = counted(count, "row")
                    yield f"{'.'.join(path)} holds {rows} outside its condition, {conditions[fragments[0]]}. {fate}."
        except errors.Error as error:
            cancellation.check()
            yield str(error)


def _overlaps(conditions: Mapping[Fragment, str], warn: Warn) -> Iterator[str]:
    """Finds fragments whose conditions overlap. Fragments without a condition are not compared."""
    fragments = [each for each in conditions if conditions[each]]
    for places in islice(overlapping([each.region for each in fragments]), _MOST_OVERLAPS):
        one, other = (fragments[place] for place in places)
        both = f"The conditions of {one} ({conditions[one]}) and {other} ({conditions[other]})"
        if one.is_understood and other.is_understood and _indirect(one.region) == _indirect(other.region):
            yield f"{both} overlap, so a row that is in both counts twice."
        else:
            warn(f"{both} are not known to exclude each other.")


def _indirect(region: Region) -> set[object]:
    """The dimensions that may depend on others."""
    return {each for box in region for each in box if not isinstance(each, Axis) or each.modulus}


def _rows(table: Table, fragment: Fragment, path: Path, stored: Table) -> str:
    items = []
    for column in table.columns:
        found = stored_column(stored, column.name)
        value = "NULL" if found is None else quote_name(found.name)
        if column.name in fragment.constants:
            value = DuckDBDialect().literal(fragment.constants[column.name])
        items.append(f"CAST({value} AS {column.type}) AS {quote_name(column.name)}")
    return f"(SELECT {', '.join(items)} FROM {'.'.join(map(quote_name, path))})"
