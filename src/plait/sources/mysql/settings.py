"""The variables of a session.

A view, or a virtual column, is computed under the variables of whoever reads it. So a statement that reads one runs
under the server's own values, as any other client's would. A statement on stored columns alone runs under Plait's,
because an index on a TIMESTAMP can be searched exactly only in a time zone without daylight saving.

The connection's collation is always the server's default for utf8mb4. What is not named here is not changed.
"""

import math
from dataclasses import dataclass

from plait.sources.config import SourceConfig
from plait.sources.mysql.connection import Rows

SORTED_CHARACTERS = 2000
"""The server sorts and groups by a prefix of a text. Under Plait's variables, the prefix is this long."""
ALL_ROWS = 2**64 - 1

_WRITE_PATIENCE_SECONDS = 8 * 3600
"""How long the server waits for a reader that has paused. Its default of a minute would cut a slow stream."""
_SORT_BUFFER_BYTES = 8 << 20
"""A sort fails unless its buffer holds 15 of the longest keys."""
_CHARACTER_BYTES, _SORT_KEY_OVERHEAD = 4, 8
_UNWANTED_MODES = ("ONLY_FULL_GROUP_BY", "ANSI", "ORACLE", "EMPTY_STRING_IS_NULL")
"""These would refuse or misread Plait's statements. They change no view's rows, as a view is parsed without them."""


@dataclass(frozen=True)
class Variables:
    """The variables that can change a view's rows. The defaults are Plait's own values."""

    time_zone: str = "+00:00"
    is_utc: bool = True
    sql_modes: tuple[str, ...] = ()
    max_sort_length: int = _CHARACTER_BYTES * SORTED_CHARACTERS + _SORT_KEY_OVERHEAD
    caches_subqueries: bool = False
    """MariaDB's cache answers a subquery about 'K' with what it found for 'k'."""

    @property
    def sorted_characters(self) -> int:
        return max((self.max_sort_length - _SORT_KEY_OVERHEAD) // _CHARACTER_BYTES, 1)

    @property
    def may_repeat_hours(self) -> bool:
        """Only a zone with a name can have daylight saving."""
        return not self.is_utc and self.time_zone[0] not in "+-"

    @property
    def pads_chars(self) -> bool:
        return "PAD_CHAR_TO_FULL_LENGTH" in self.sql_modes

    @property
    def validates_dates(self) -> bool:
        return "NO_ZERO_IN_DATE" in self.sql_modes or "NO_ZERO_DATE" in self.sql_modes

    def statement(self, *, is_mariadb: bool) -> str:
        cache = f", optimizer_switch = 'subquery_cache={'on' if self.caches_subqueries else 'off'}'"
        # Under EMPTY_STRING_IS_NULL, which may still be in force, an empty list of modes would be NULL.
        modes = f"'{','.join(self.sql_modes)}'" if self.sql_modes else 0
        assignments = f"time_zone = '{self.time_zone}', sql_mode = {modes}, max_sort_length = {self.max_sort_length}"
        return f"SET {assignments}{cache if is_mariadb else ''}"


def first_statements(config: SourceConfig, *, is_mariadb: bool) -> list[str]:
    """Set what holds for the whole session, and ask the question whose answer `read_defaults` takes."""
    settings: dict[str, object] = {
        "autocommit": 1,
        "sql_select_limit": ALL_ROWS,
        "sort_buffer_size": _SORT_BUFFER_BYTES,
        "net_write_timeout": _WRITE_PATIENCE_SECONDS,
        "sql_auto_is_null": 0,
    }
    if is_mariadb:
        # This optimization groups a derived table anew for each outer row, and loses rows inside a semi-join.
        settings["optimizer_switch"] = "'split_materialized=off'"
    if (limit := config.statement_timeout) and is_mariadb:
        settings["max_statement_time"] = f"{max(limit, 0.001):.3f}"
    elif limit:
        settings["max_execution_time"] = math.ceil(limit * 1000)
    if config.lock_timeout:
        settings["lock_wait_timeout"] = settings["innodb_lock_wait_timeout"] = math.ceil(config.lock_timeout)
    if config.idle_timeout:
        settings["wait_timeout"] = math.ceil(config.idle_timeout)
    return [
        f"SET NAMES utf8mb4, {', '.join(f'{name} = {value}' for name, value in settings.items())}",
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SELECT @@time_zone, @@system_time_zone, @@sql_mode, @@max_sort_length, @@optimizer_switch, "
        "@@max_allowed_packet",
    ]


def read_defaults(answer: Rows) -> tuple[Variables, int]:
    """The variables that the server gives this login, and the size in bytes at which it refuses a statement."""
    zone, system_zone, modes, sort_length, switches, packet = ((it or b"").decode(errors="replace") for it in answer[0])
    variables = Variables(
        time_zone=zone,
        is_utc=(system_zone if zone == "SYSTEM" else zone) in ("UTC", "Etc/UTC", "+00:00"),
        sql_modes=tuple(mode for mode in modes.split(",") if mode and mode not in _UNWANTED_MODES),
        max_sort_length=int(sort_length),
        caches_subqueries="subquery_cache=on" in switches,
    )
    return variables, int(packet)
