"""Makes the tables that the planner sees for fragmented ones."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from plait import errors
from plait.algebra import types
from plait.algebra.queries import Call, Literal, Ref
from plait.algebra.regions import region_of
from plait.algebra.tables import Column, Table, fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.fragment_file import DeclaredFragment, DeclaredTable
from plait.catalog.lookup import tables_in
from plait.fragments.tables import ALIAS, Fragment, Fragmentation, fragmented_table
from plait.planner.analyze.fragment_conditions import Read, read_conditions
from plait.sources import learning
from plait.sources.decoding import decode
from plait.sql.binder import Binder


def declared_table(declared: DeclaredTable, catalog: Catalog, binder: Binder, cancellation: Cancellation) -> Table:
    if (table := catalog.made.get(declared.name)) is None:
        catalog = catalog.unrestricted()
        columns = declared.columns or _first_columns(declared, catalog, cancellation)
        places = {it.where: f'"where" of {it} in table "{declared.name}"' for it in declared.fragments if it.where}
        conditions, constants = read_conditions(places, columns, binder), _constants(declared, columns, binder)
        fragments = (
            _fragment(each, conditions.get(each.where, Read()), own, catalog)
            for each, own in zip(declared.fragments, constants, strict=True)
        )
        table = fragmented_table(declared.name, columns, Fragmentation(tuple(fragments)))
        catalog.made[declared.name] = table
    return table


def in_subqueries(table: Table) -> Table:
    """Wraps a table of too many files as a fragmented table, so that it is read by several subqueries."""
    path = tuple(filter(None, (table.name.source, table.name.schema, table.name.name)))
    layout = Fragmentation((Fragment({table.name.source: path}),), is_declared=False)
    columns = {column.name: column.type for column in table.columns}
    return replace(fragmented_table(table.name.name, columns, layout), indexes=table.indexes)


def _fragment(declared: DeclaredFragment, read: Read, constants: Mapping[str, Literal], catalog: Catalog) -> Fragment:
    attached = {source.name: path for path in declared.replicas if (source := catalog.attached(path[0]))}
    fixed = [Call("=", (Ref(ALIAS, Column(name, value.type)), value)) for name, value in constants.items()]
    checked = Read() if declared.trusted else read
    return Fragment(
        # A fragment whose sources are all detached fails only the queries that need it.
        attached or {declared.replicas[0][0]: declared.replicas[0]},
        region_of([*read.implied, *fixed]),
        constants,
        checked.implied,
        checked.sql,
        checked.columns,
        declared.balance,
        declared.trusted,
        is_understood=not read.sql,
    )


def _first_columns(declared: DeclaredTable, catalog: Catalog, cancellation: Cancellation) -> dict[str, str]:
    """The columns of the first fragment that can be reached, followed by those that fragments give as constants."""
    failures: list[errors.Error] = []
    for path in (path for fragment in declared.fragments for path in fragment.replicas):
        if (source := catalog.attached(path[0])) is None or source.name in catalog.outages.down:
            continue
        try:
            (table,) = tables_in(source, [path], cancellation)
        except errors.Unreachable as error:
            failures.append(catalog.outages.down.setdefault(source.name, error))
            continue
        columns = {fold(column.name): (column.name, column.type) for column in table.columns}
        _widen(columns, declared, catalog)
        for name, value in (pair for fragment in declared.fragments for pair in fragment.constants.items()):
            columns.setdefault(fold(name), (name, value.type))
        return dict(columns.values())
    raise failures[0] if failures else catalog.outages.down[catalog.source(declared.fragments[0].replicas[0][0]).name]


def _widen(columns: dict[str, tuple[str, str]], declared: DeclaredTable, catalog: Catalog) -> None:
    """Widens each column that a late value or field has widened in any fragment."""
    for path in (path for fragment in declared.fragments for path in fragment.replicas):
        source = catalog.attached(path[0])
        for narrow, wider in source.widenings if source else ():
            before = {column.name: column.type for column in narrow.columns}
            for column in wider.columns if fold(wider.name.name) == fold(path[-1]) else ():
                name, type_ = columns.get(fold(column.name), (column.name, None))
                if type_ == before.get(column.name):
                    columns[fold(name)] = (name, column.type)
                elif type_ and types.is_decimal(type_) and column.storage and any(column.storage.digits or ()):
                    columns[fold(name)] = (name, learning.holding(type_, *column.storage.digits or ()))


def _constants(declared: DeclaredTable, columns: Mapping[str, str], binder: Binder) -> list[dict[str, Literal]]:
    """The constants of each fragment, converted to the names and types of the table's columns."""
    names = {fold(name): name for name in columns}
    given = [{names[fold(name)]: value.text for name, value in each.constants.items()} for each in declared.fragments]
    typed: dict[tuple[str, str | None], Literal] = {}
    for name in {name for each in given for name in each}:
        texts = list({each[name] for each in given if name in each})
        try:
            decode(pa.array(texts, pa.string()), Literal(None, columns[name]), "")
            values = binder.convert([Literal(text, types.VARCHAR) for text in texts], columns[name])
        except errors.DataError:
            values = None
        if values is None:
            raise errors.ProgrammingError(f'A constant "{name}" of table "{declared.name}" is no {columns[name]}.')
        typed.update(zip(((name, text) for text in texts), values, strict=True))
    return [{name: typed[name, text] for name, text in each.items()} for each in given]
