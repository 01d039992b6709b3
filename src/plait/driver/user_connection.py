"""A connection for someone who does not own the federation: a client of the server, or an agent."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from plait import errors
from plait.catalog.connection_state import ConnectionState, SearchPath
from plait.catalog.settings import checked_settings
from plait.catalog.users import User, check_grants
from plait.driver.connection import Connection, checked_text
from plait.driver.engine import Engine
from plait.engine.browsing import Browser
from plait.engine.describing import Description
from plait.engine.doors import Door
from plait.engine.job import OnWarning

_Answer = TypeVar("_Answer")


def users_of(engine: Engine) -> Mapping[str, User]:
    """The federation file's `[users]`. A grant that names nothing is an error."""
    catalog = engine._state.runner.catalog
    # A cluster's sources come and go with its workers.
    for user in engine._state.users.values() if catalog.settings.cluster is None else ():
        check_grants(user, [source.name for source in catalog.sources], catalog.own_names)
    return engine._state.users


class UserConnection(Connection):
    """Reads only the user's tables and no local file. Its errors and warnings name no source's address."""

    def __init__(
        self, engine: Engine, user: User, door: Door | None = None, on_warning: OnWarning | None = None
    ) -> None:
        """`on_warning` gets each warning in the thread that waits for the query, in place of Python's `warnings`."""
        if engine._state.is_closed:
            raise errors.InterfaceError("The engine is closed.")
        super().__init__(engine._state, ConnectionState(replace(engine._state.settings, local_files=False), user, door))
        self._on_warning = on_warning

    @property
    def timezone(self) -> str:
        return self._settings.timezone

    @timezone.setter
    def timezone(self, name: str | None) -> None:
        default = self._engine.settings.timezone
        zone = default if name is None else _zone(name)
        if zone != default and self._settings.cluster is not None:
            raise errors.NotSupportedError(f'On a cluster, all sessions have the time zone "{default}".')
        self._state.settings = replace(self._settings, timezone=zone)

    @property
    def search_path(self) -> SearchPath:
        """The schemas in which a plain name is looked for first. Those that do not exist are skipped."""
        return self._state.search_path

    @search_path.setter
    def search_path(self, schemas: Sequence[str]) -> None:
        self._state.search_path = tuple(schemas)

    def describe(self, operation: str, parameter_types: Sequence[str | None] = ()) -> Description:
        """Runs nothing. The types of the parameters that are not given, or are None, are inferred."""
        return self._call(functools.partial(self._runner.describe, checked_text(operation), tuple(parameter_types)))

    def browse(self, question: Callable[[Browser], _Answer]) -> _Answer:
        return self._call(functools.partial(self._runner.browse, question))

    def discard(self) -> None:
        """Drop the temporary tables and views, and reset the time zone and the search path."""
        self._engine.drop_temporary(self._state)
        self.timezone, self.search_path = None, ()


@functools.lru_cache(maxsize=256)
def _zone(name: str) -> str:
    return str(checked_settings({"timezone": name}, Path())["timezone"])
