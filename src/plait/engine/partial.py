"""Leaves out of a statement the union branches whose sources are down, and finds the tables that lack rows."""

from collections import defaultdict
from collections.abc import Callable

from plait import errors
from plait.algebra.tables import Path, Table, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.lookup import known_table, survey
from plait.sql import partial
from plait.sql.names import Names, TableRef
from plait.sql.statements import Statement


def drop_outages(
    statement: Statement,
    names: Names,
    catalog_of: Callable[[TableRef], Catalog],
    catalog: Catalog,
    cancellation: Cancellation,
) -> bool:
    """Whether a table of the statement is in a source that is down. Its branches are then dropped from the tree."""
    outages = catalog.outages
    if outages.allows_partial:
        named = {catalog_of(each).attached(each.path[0]) for each in names.tables if len(each.path) > 1}
        asked = [source for source in named if source is not None and source.name not in outages.down]
        for each, found in survey(asked, cancellation).items():
            if isinstance(found, errors.Unreachable):
                outages.down[each.name] = found
    lost = {id(each.node): source for each in names.tables if (source := _down_source(each.path, catalog_of(each)))}
    if not lost:
        return False
    if not outages.allows_partial or statement.has_open_pivot:
        raise outages.down[min(lost.values())]
    places = partial.places(statement.tree)
    for node, source in lost.items():
        if not all(place.is_safe for place in places[node]):
            raise outages.indispensable(source)
        if not all(place.union for place in places[node]):
            raise outages.down[source]
    dropped = [place for node in lost for place in places[node]]
    if not partial.drop_branches(dropped):
        raise outages.down[min(lost.values())]
    outages.leave_out(lost.values(), is_aggregated=any(place.is_aggregated for place in dropped))
    return True


def dispensable(names: Names) -> dict[Table, bool]:
    """The tables that may lack rows wherever they stand, and whether those rows would have been aggregated."""
    places = partial.places(names.tree)
    found: dict[Table | None, list[partial.Place]] = defaultdict(list)
    for each in names.tables:
        found[each.table] += places[id(each.node)]
    return {
        table: any(place.is_aggregated for place in its)
        for table, its in found.items()
        if table is not None and all(place.is_safe for place in its)
    }


def note_partial_tables(names: Names, catalog: Catalog) -> None:
    """A temporary table that was made from a partial result is treated as the subquery that made it would be."""
    lacking = [(each.node, each.table) for each in names.tables if each.table and catalog.missing_from.get(each.table)]
    places = partial.places(names.tree) if lacking else {}
    for node, table in lacking:
        name, missing = table.name.name, catalog.missing_from[table]
        for place in places.get(id(node), ()):
            if not place.is_safe or (place.is_condition and missing.cuts_aggregates):
                raise errors.OperationalError(
                    f'The temporary table "{name}" was made from a partial result, without the rows of '
                    f"{', '.join(missing)}. Here it could give false rows, as under NOT IN, EXCEPT and outer joins. "
                    "Make it again when every source answers.",
                    missing[0],
                )
            catalog.outages.leave_out(missing, is_aggregated=place.is_aggregated or missing.cuts_aggregates)
            catalog.outages.partial_table = name


def _down_source(path: Path, catalog: Catalog) -> str | None:
    """The table's source, if it is down. An unqualified name counts only if the source was seen to hold it."""
    for source in catalog.outages.down:
        if len(path) > 1:
            if fold(path[0]) == fold(source) and catalog.attached(source):
                return source
        elif catalog.own(path) is None and known_table(catalog, (source, path[0])):
            return source
    return None
