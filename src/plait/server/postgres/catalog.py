"""Gives one session the tables of `pg_catalog`, and those behind its functions."""

import time
from collections.abc import Hashable

import pyarrow as pa

from plait.engine.doors import DoorContext
from plait.server.postgres import builtin, layout, snapshot
from plait.server.postgres.builtin import OWNER
from plait.server.postgres.layout import LAYOUTS
from plait.server.settings import Settings

_FRESH_SECONDS = 2
"""A client describes a table with a dozen queries in a row, for which the sources are asked only once."""


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._state: Hashable = None
        self._used_up = 0.0
        self._snapshots: dict[bool, snapshot.Snapshot] = {}
        self._tables: dict[str, pa.Table] = {}

    def forget(self) -> None:
        self._snapshots, self._tables = {}, {}

    def table(self, name: str, door: DoorContext) -> pa.Table:
        if (rows := builtin.table(name)) is not None:
            return rows
        if door.is_describing:
            return layout.empty(name)
        self._expire(door)
        if name not in self._tables:
            self._tables[name] = self._rows(name, door)
        return self._tables[name]

    def snapshot(self, door: DoorContext, *, with_columns: bool = False) -> snapshot.Snapshot:
        self._expire(door)
        if (found := self._snapshots.get(True) or self._snapshots.get(with_columns)) is None:
            browser, started = door.browser, time.monotonic()
            path = [browser.temporary_schema, *door.search_path, browser.own_schema]
            found = snapshot.Snapshot(browser.relations(columns=with_columns), path, self.settings.user)
            self._snapshots[with_columns] = found
            # The longer a listing takes, the longer it serves.
            self._used_up = time.monotonic() + _FRESH_SECONDS + 4 * (time.monotonic() - started)
        return found

    def namespaces(self, door: DoorContext) -> dict[str, int]:
        return snapshot.namespace_oids(door.browser.schemas())

    def _expire(self, door: DoorContext) -> None:
        state = self.settings.version, tuple(door.search_path)
        if state != self._state or time.monotonic() > self._used_up:
            self.forget()
            self._state, self._used_up = state, time.monotonic() + _FRESH_SECONDS

    def _rows(self, name: str, door: DoorContext) -> pa.Table:
        user = self.settings.user
        match name:
            case "pg_namespace":
                return LAYOUTS[name].table("nspname oid", [*self.namespaces(door).items()], nspowner=OWNER)
            case "schema names":
                return layout.lookup({oid: builtin.quoted(schema) for schema, oid in self.namespaces(door).items()})
            case "role names":
                return layout.lookup({OWNER: user})
            case "pg_roles":
                names = "rolname oid rolinherit rolcanlogin rolconnlimit rolpassword"
                return LAYOUTS[name].table(names, [(user, OWNER, True, True, -1, "********")])
            case "pg_user":
                return LAYOUTS[name].table("usename usesysid passwd", [(user, OWNER, "********")])
            case "pg_settings":
                rows = [*self.settings.all().items()]
                return LAYOUTS[name].table("name setting", rows, context="user", vartype="string", source="session")
        if snapshot.describes(name):
            return self.snapshot(door, with_columns=name in snapshot.NEEDS_COLUMNS).table(name)
        return layout.empty(name)
