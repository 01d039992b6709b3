"""The settings of a session. One that would change results is either honoured or refused."""

import functools
import re
import zoneinfo
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from plait import errors
from plait.server import lexer
from plait.server.sqlstate import Refusal

DATABASE = "plait"
ISOLATION_LEVELS = ("read committed", "read uncommitted")
REPORTED = (
    *("server_version", "server_encoding", "client_encoding", "application_name", "default_transaction_read_only"),
    *("in_hot_standby", "is_superuser", "session_authorization", "DateStyle", "IntervalStyle", "TimeZone"),
    *("integer_datetimes", "standard_conforming_strings"),
)
"""The client is told of these at the start, and at each change."""
_MOST_SETTINGS, _LONGEST_VALUE = 1000, 10_000
_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1, "us": 0.001}
_ON, _OFF = "on|true|yes|1", "off|false|no|0"


class _Setting(NamedTuple):
    default: str
    check: Callable[[str], str] | None = str
    """Gives a value's usual spelling, or raises ValueError with the reason. None if the setting cannot change."""


def _only(reason: str, **spellings: str) -> Callable[[str], str]:
    """Each value that is allowed, with a pattern of its spellings."""

    def check(value: str) -> str:
        for usual, pattern in spellings.items():
            if re.fullmatch(pattern, value.strip(), re.IGNORECASE):
                return usual or value.strip().lower()
        raise ValueError(reason)

    return check


def _fixed(value: str, pattern: str = "") -> _Setting:
    return _Setting(value, _only(f"Plait supports only {value}.", **{value: pattern or value}))


def _milliseconds(value: str) -> int:
    if not (found := re.fullmatch(rf"\s*([0-9]{{1,10}}(?:\.[0-9]*)?)\s*({'|'.join(_MILLISECONDS)})?\s*", value)):
        raise ValueError("Give milliseconds, or a time such as '30s'.")
    if (count := round(float(found[1]) * _MILLISECONDS[found[2] or "ms"])) >= 2**31:
        raise ValueError("That is more than 24 days.")
    return count


def _duration(value: str) -> str:
    count = _milliseconds(value)
    return next(f"{count // size}{unit}" for unit, size in _MILLISECONDS.items() if not count % size) if count else "0"


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}


def _zone(value: str) -> str:
    """A bare number counts hours to the east. In `UTC+2` and `+02:00`, PostgreSQL counts them to the west."""
    if found := re.fullmatch(r"(UTC|GMT|<[^>]*>)?([-+]?[0-9]{1,2})(:00)?", value, re.IGNORECASE):
        value = f"Etc/GMT{int(found[2]) * (1 if found[1] or found[3] else -1):+}"
    if value != "UTC" and value.lower() not in _zones():
        raise ValueError("Name a time zone, such as Europe/Oslo.")
    return value if value == "UTC" else _zones()[value.lower()]


def _names(value: str) -> list[str]:
    return [each.value for each in lexer.tokens(value) if each.kind in ("word", "name")]


_ISOLATION = _Setting(
    "read committed",
    _only(
        "Each statement reads its own snapshot of each source, so Plait gives only READ COMMITTED.",
        **{"read committed": "|".join(ISOLATION_LEVELS)},
    ),
)
_WITHOUT_EFFECT = {
    "application_name": "",
    "lock_timeout": "0",
    "work_mem": "4MB",
    "jit": "off",
    "geqo": "on",
    "synchronous_commit": "on",
    "row_security": "on",
    "check_function_bodies": "on",
    "xmloption": "content",
    "escape_string_warning": "on",
    "default_tablespace": "",
    "default_table_access_method": "heap",
    "plan_cache_mode": "auto",
    "max_parallel_workers_per_gather": "2",
    "random_page_cost": "4",
    "synchronize_seqscans": "on",
    "cursor_tuple_fraction": "0.1",
    "lc_messages": "C",
    "lc_monetary": "C",
    "transaction_deferrable": "off",
    "default_transaction_deferrable": "off",
    "ssl_renegotiation_limit": "0",
    **{f"enable_{each}": "on" for each in ("seqscan", "indexscan", "nestloop", "hashjoin", "mergejoin", "sort")},
}
_CONSTANTS = {
    "server_version": "15.0",
    "server_version_num": "150000",
    "server_encoding": "UTF8",
    "lc_collate": "C",
    "lc_ctype": "C.UTF-8",
    "integer_datetimes": "on",
    "is_superuser": "off",
    "in_hot_standby": "off",
    "max_identifier_length": "63",
    "max_index_keys": "32",
    "max_function_args": "100",
    "block_size": "8192",
}
_SETTINGS = {
    **{name: _Setting(value) for name, value in _WITHOUT_EFFECT.items()},
    **{name: _Setting(value, None) for name, value in _CONSTANTS.items()},
    "TimeZone": _Setting("UTC", _zone),
    "search_path": _Setting('"$user", public'),
    "statement_timeout": _Setting("0", _duration),
    "idle_session_timeout": _Setting("0", _duration),
    "idle_in_transaction_session_timeout": _Setting("0", _duration),
    "client_min_messages": _Setting("notice", _only("No such level.", **{"": r"debug\d?|log|notice|warning|error"})),
    # SQL_ASCII asks for the server's bytes as they are.
    "client_encoding": _Setting("UTF8", _only("Use UTF8.", UTF8="'?(utf[-_]?8|unicode)'?", SQL_ASCII="sql_ascii")),
    "extra_float_digits": _Setting("1", _only("Plait never rounds a float, so give 1, 2 or 3.", **{"": "[123]"})),
    "DateStyle": _fixed("ISO, MDY", r"iso(\s*,\s*(mdy|dmy|ymd|us))?"),
    "IntervalStyle": _fixed("postgres"),
    "bytea_output": _fixed("hex"),
    "lc_numeric": _fixed("C"),
    "lc_time": _fixed("C"),
    "standard_conforming_strings": _fixed("on", _ON),
    "array_nulls": _fixed("on", _ON),
    "transform_null_equals": _fixed("off", _OFF),
    "role": _fixed("none"),
    "transaction_isolation": _ISOLATION,
    "default_transaction_isolation": _ISOLATION,
    # Drivers switch these off without meaning to write.
    "transaction_read_only": _fixed("on", f"{_ON}|{_OFF}"),
    "default_transaction_read_only": _fixed("on", f"{_ON}|{_OFF}"),
}
_SPELLED = {name.lower(): name for name in (*_SETTINGS, "session_authorization", "max_connections")}


@dataclass(frozen=True)
class State:
    """It is replaced at each change, so that a transaction can keep an earlier one."""

    current: Mapping[str, str]
    lasting: Mapping[str, str]
    """Without the effects of SET LOCAL."""


class Settings:
    def __init__(self, user: str, process_id: int, defaults: Mapping[str, str]) -> None:
        self.user, self.process_id, self.version = user, process_id, 0
        self._known = _SETTINGS | {"session_authorization": _fixed(user, re.escape(user))}
        self._known |= {"role": _fixed("none", f"none|{re.escape(user)}"), "max_connections": _Setting("", None)}
        self._defaults = {**{name: each.default for name, each in self._known.items()}, **defaults}
        self.state = State(self._defaults, self._defaults)

    @property
    def search_path(self) -> list[str]:
        return [name for name in _names(self.state.current["search_path"]) if name not in ("$user", "")]

    def all(self) -> dict[str, str]:
        return dict(sorted(self.state.current.items(), key=lambda each: each[0].lower()))

    def get(self, name: str) -> str:
        if (value := self.state.current.get(spelled(name))) is None:
            raise self._unknown(name)
        return value

    def seconds(self, name: str) -> float | None:
        """Of a timeout. None if it is off."""
        return None if (value := self.state.current[name]) == "0" else _milliseconds(value) / 1000

    def set(self, name: str, value: str | None, local: bool = False) -> None:
        """None stands for the default. A name with a dot is the client's own, and may hold anything."""
        name, state = spelled(name), self.state
        if name not in self._known and "." not in name:
            raise self._unknown(name)
        if (check := self._known.get(name, _Setting("")).check) is None:
            raise Refusal("55P02", f'The setting "{name}" cannot be changed.')
        if len(name) + len(value or "") > _LONGEST_VALUE or len({*state.current, name}) > _MOST_SETTINGS:
            raise Refusal(
                "54000", f"A session keeps {_MOST_SETTINGS} settings of {_LONGEST_VALUE:,} characters at most."
            )
        try:
            change = {name: self._defaults.get(name, "") if value is None else check(value)}
        except ValueError as reason:
            code = "22023" if check in (_zone, _duration) else "0A000"
            raise Refusal(code, f'The setting "{name}" cannot be "{value}". {reason}') from None
        current = {**state.current, **change}
        is_plain = state.current is state.lasting
        self.restore(State(current, state.lasting if local else current if is_plain else {**state.lasting, **change}))

    def keep_as_defaults(self) -> None:
        """RESET returns to what the client has asked for at its login."""
        self._defaults = dict(self.state.current)

    def reset(self) -> None:
        self.restore(State(self._defaults, self._defaults))

    def end_transaction(self) -> None:
        if self.state.current is not self.state.lasting:
            self.restore(State(self.state.lasting, self.state.lasting))

    def restore(self, state: State) -> None:
        self.version += state is not self.state
        self.state = state

    def _unknown(self, name: str) -> Refusal:
        return Refusal("42704", f'Plait has no setting "{name}".{errors.suggestion(name, self._known)}')


def spelled(name: str) -> str:
    return _SPELLED.get(name.lower(), name.lower())
