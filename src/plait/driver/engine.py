"""Opens a federation: as an engine for many connections, or as one connection."""

import os
from collections.abc import Mapping
from typing import Any, Self

from plait import errors
from plait.driver.connection import Connection, SourceValue
from plait.engine.state import EngineState


def connect(
    federation: str | os.PathLike[str] | None = None,
    *,
    sources: Mapping[str, SourceValue] | None = None,
    **settings: Any,
) -> Connection:
    """A connection with an `Engine` of its own, which takes these arguments and is closed with it."""
    return Connection(EngineState(federation, sources, settings), owns_engine=True)


class Engine:
    """Holds the sessions on the sources, their schemas, compiled plans and DuckDB. Threads may share it.

    In a forked child it opens sessions of its own when it is first used, and leaves the parent's alone.
    """

    def __init__(
        self,
        federation: str | os.PathLike[str] | None = None,
        *,
        sources: Mapping[str, SourceValue] | None = None,
        **settings: Any,
    ) -> None:
        """Open a federation file, or sources given by name, or both. No source is contacted until a query needs it.

        A source or a setting that is given here replaces the file's.
        """
        self._state = EngineState(federation, sources, settings)

    def connect(self) -> Connection:
        """A connection with its own temporary tables and running queries. Making one contacts no source."""
        if self._state.is_closed:
            raise errors.InterfaceError("The engine is closed.")
        return Connection(self._state)

    def close(self) -> None:
        """Also closes its connections."""
        self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
