"""A session's transaction. Plait writes nothing, so it covers only settings and portals."""

from typing import Literal, NamedTuple

from plait.server.limits import Limits
from plait.server.portals import Portal
from plait.server.settings import Settings, State
from plait.server.sqlstate import Refusal


class _Mark(NamedTuple):
    """What a rollback returns to."""

    name: str | None
    settings: State
    portals: frozenset[Portal]


class Transaction:
    """Outside BEGIN and COMMIT, a transaction lasts until the client is next told that the session is ready."""

    def __init__(self, settings: Settings, limits: Limits) -> None:
        self._settings, self._limits = settings, limits
        self.status: Literal[b"I", b"T", b"E"] = b"I"
        """Idle, in a block, or in a block that has failed."""
        self.portals: dict[str, Portal] = {}
        self._marks = [self._mark(None)]

    def open(self, name: str, portal: Portal) -> None:
        if not name:
            self.close(name)
        elif name in self.portals:
            raise Refusal("42P03", f'The cursor "{name}" already exists.')
        elif len(self.portals.keys() - {""}) >= self._limits.portals:
            raise Refusal("54000", f"A session may have {self._limits.portals} open cursors. Close some.")
        self.portals[name] = portal

    def portal(self, name: str) -> Portal:
        if name not in self.portals:
            raise Refusal("34000", f'The cursor "{name}" does not exist.')
        return self.portals[name]

    def close(self, *names: str) -> None:
        for name in names:
            if portal := self.portals.pop(name, None):
                portal.close()

    def commit(self) -> None:
        self.close(*[name for name, portal in self.portals.items() if not portal.is_held])
        self._settings.end_transaction()
        self.status, self._marks = b"I", [self._mark(None)]

    def rollback(self) -> None:
        self._return_to(0)
        self.commit()

    def fail(self) -> None:
        if self.status == b"I":
            self.rollback()
        else:
            # A client may rest in a failed block for long, and a query that nobody can read should not.
            self._return_to(len(self._marks) - 1)
            self.status = b"E"

    def save(self, name: str) -> None:
        self.check_in_block("SAVEPOINT")
        if len(self._marks) > self._limits.savepoints:
            raise Refusal("54000", f"A transaction may have {self._limits.savepoints:,} savepoints. Release some.")
        self._marks.append(self._mark(name))

    def release(self, name: str) -> None:
        del self._marks[self._place(name, "RELEASE SAVEPOINT") :]

    def rollback_to(self, name: str) -> None:
        self._return_to(self._place(name, "ROLLBACK TO SAVEPOINT"))
        self.status = b"T"

    def check_in_block(self, what: str) -> None:
        if self.status == b"I":
            raise Refusal("25P01", f"{what} can only be used after BEGIN.")

    def _mark(self, name: str | None) -> _Mark:
        return _Mark(name, self._settings.state, frozenset(self.portals.values()))

    def _place(self, name: str, what: str) -> int:
        self.check_in_block(what)
        for place in reversed(range(len(self._marks))):
            if self._marks[place].name == name:
                return place
        raise Refusal("3B001", f'The savepoint "{name}" does not exist.')

    def _return_to(self, place: int) -> None:
        del self._marks[place + 1 :]
        self._settings.restore(self._marks[place].settings)
        self.close(*[name for name, portal in self.portals.items() if portal not in self._marks[place].portals])
