"""Reads `[users]` of the federation file, and tells which tables a user may read."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from plait import errors
from plait.algebra.tables import Path, fold
from plait.catalog import entries


@dataclass(frozen=True)
class User:
    name: str
    password: str | None = field(default=None, repr=False)
    """As it was written: a password or a SCRAM verifier, with any `${NAME}` not yet replaced."""
    tables: tuple[str, ...] | None = None
    """The patterns of the tables that the user may read. None means all."""

    @property
    def grants(self) -> "Grants | None":
        return None if self.tables is None else Grants(tuple(map(entries.name_parts, self.tables)))

    def secret(self) -> str | None:
        if self.password is None:
            return None
        if not (secret := entries.with_variables(self.password, f'User "{self.name}"')):
            raise errors.OperationalError(f'The password of user "{self.name}" is empty.')
        return secret


@dataclass(frozen=True)
class Grants:
    """Matches names against a user's `tables`, in which `*` stands for any characters of one part of a name."""

    _patterns: tuple[Path, ...]

    def allows_own(self, name: str) -> bool:
        """Whether a view or a fragmented table of the federation is granted."""
        return any(len(pattern) == 1 and _matches(pattern[0], name) for pattern in self._patterns)

    def allows_source(self, source: str) -> bool:
        """Whether any table of the source may be granted."""
        return bool(self._within(source))

    def allows_all_of(self, source: str) -> bool:
        return not {("*",), ("*", "*")}.isdisjoint(self._within(source))

    def allows(self, source: str, schema: str, name: str, is_default: bool, namesakes: Collection[str] = ()) -> bool:
        """`is_default` says that `source.name` means this table. `namesakes` differ from `name` only by case."""
        return self.allows_all_of(source) or any(
            (_matches(schemas[0], schema) if schemas else is_default)
            and (table == name if table in namesakes else _matches(table, name))
            for *schemas, table in self._within(source)
        )

    def _within(self, source: str) -> list[Path]:
        return [pattern[1:] for pattern in self._patterns if pattern[1:] and _matches(pattern[0], source)]


def _matches(pattern: str, name: str) -> bool:
    if "*" not in pattern:
        return fold(pattern) == fold(name)
    return re.fullmatch(".*".join(map(re.escape, fold(pattern).split("*"))), fold(name), re.DOTALL) is not None


def read_users(section: object, file: str) -> dict[str, User]:
    given = entries.table(section, f"[users] in {file}")
    entries.distinct(given, "users")
    return {entries.text(name, "the name of a user"): _user(name, keys) for name, keys in given.items()}


def check_grants(user: User, sources: Collection[str], own_names: Collection[str]) -> None:
    """A mistyped name would silently grant nothing."""
    for written in user.tables or ():
        first, *rest = entries.name_parts(written)
        known, kind = (sources, "source") if rest else (own_names, "view or fragmented table")
        if not any(_matches(first, name) for name in known):
            advice = errors.suggestion(first, known) or ("" if rest else ' Write a table as "source.table".')
            raise errors.ProgrammingError(f'User "{user.name}" has "{written}", but there is no such {kind}.{advice}')


def _user(name: str, keys: object) -> User:
    place = f'user "{name}"'
    if isinstance(keys, str):
        raise entries.mistake(place, 'must be a table with the keys "password" and "tables".')
    return User(name, **entries.checked(keys, place, {"password": _password, "tables": _tables}))


def _password(value: object, place: str) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise entries.mistake(place, "must be a text that is not empty.")
    return value


def _tables(value: object, place: str) -> tuple[str, ...] | None:
    patterns = entries.texts(entries.listed(value), place, 'a list such as ["shop.*", "crm.customer"]')
    if odd := [each for each in patterns if not 0 < len(entries.name_parts(each)) < 4]:
        raise entries.wrong(f"each of {place}", 'a name such as "shop.*", "crm.customer" or "my_view"', odd[0])
    return None if "*" in patterns else patterns
