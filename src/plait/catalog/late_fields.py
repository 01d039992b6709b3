"""Looks for a field that a query names, and that the sample of an open table missed."""

import functools
from collections.abc import Collection
from typing import Protocol, runtime_checkable

from plait import errors
from plait.algebra.tables import Table
from plait.cancellation import Cancellation
from plait.catalog.source import Source


@runtime_checkable
class FieldFinder(Protocol):
    """A session whose tables are `Table.is_open`."""

    def find_fields(self, table: Table, missing: Collection[str], mentioned: Collection[str]) -> None:
        """Raise `Widened` if a search of bounded cost finds a field, at any depth, with a `missing` name.

        Do so too if it finds values that give a `mentioned` field another type, as when the sample showed only nulls.
        """


def find_fields(
    source: Source, table: Table, missing: Collection[str], mentioned: Collection[str], cancellation: Cancellation
) -> None:
    """Searches the table for fields. If the search fails, that is ignored, and the query reports its own error."""
    try:
        source.beside(functools.partial(_search, table, missing, mentioned), cancellation)
    except errors.OperationalError:
        cancellation.check()


def _search(
    table: Table, missing: Collection[str], mentioned: Collection[str], source: Source, cancellation: Cancellation
) -> None:
    with source.pool.session(cancellation) as session:
        assert isinstance(session, FieldFinder)
        session.find_fields(table, missing, mentioned)
