"""Temporary tables for `plait calibrate --synthetic`: the only thing that Plait ever writes to a source.

A wrapper offers them through a module `synthetic` beside its session, with a function `create(session, source, rows)`.
It gives two tables of the same rows, or one table twice, which only that session sees and which end with it.
"""

import contextlib
import importlib
import importlib.util
from collections.abc import Iterator

from plait import errors
from plait.algebra.tables import Table
from plait.sources.config import SourceConfig
from plait.sources.session import Session


def is_offered(session: Session) -> bool:
    return _module(session) != __name__ and importlib.util.find_spec(_module(session)) is not None


@contextlib.contextmanager
def temporary_tables(session: Session, config: SourceConfig, rows: int) -> Iterator[tuple[Table, Table]]:
    """The session is of no use afterwards, so no query ever gets one that may write."""
    if not is_offered(session):
        raise config.error(
            errors.NotSupportedError, f'Source "{config.name}" has no temporary tables. Leave out --synthetic.'
        )
    try:
        yield importlib.import_module(_module(session)).create(session, config.name, rows)
    finally:
        session.cancel()


def _module(session: Session) -> str:
    return f"{type(session).__module__.rpartition('.')[0]}.synthetic"
