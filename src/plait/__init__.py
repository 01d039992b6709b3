"""Plait answers one query from many live databases. Its public modules are this one, `extension` and `worker`.

The driver is imported when it is first used, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

from plait.driver.values import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
)
from plait.errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    PartialResultWarning,
    ProgrammingError,
    Warning,
)

if TYPE_CHECKING:
    from plait.driver.connection import Connection, Cursor
    from plait.driver.engine import Engine, connect
    from plait.explain.plan import Plan

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Engine",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "PartialResultWarning",
    "Plan",
    "ProgrammingError",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]

_LATE = {
    "connect": "driver.engine",
    "Engine": "driver.engine",
    "Connection": "driver.connection",
    "Cursor": "driver.connection",
    "Plan": "explain.plan",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module 'plait' has no attribute {name!r}")
        return getattr(importlib.import_module(f"plait.{_LATE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
