"""A victim is a database that faults are injected into. Plait reads it through a relay, as a user of its own."""

import abc
import contextlib
from collections.abc import Iterator
from typing import Any

import pymysql

from hunt.faults.queries import PADDING, TABLES
from testbed.login import Login
from testbed.relay import Relay
from testbed.servers import Server
from testbed.tables import Database

_HALVED = "UPDATE t SET n = n + 0.5 WHERE n < 30"
"""Stores values that the old type cannot hold, which show whether a query still uses that type."""


class Victim(abc.ABC):
    """A method that changes a table does so for a `with` block, and gives the statements that do the same in DuckDB."""

    def __init__(self, server: Server, relay: Relay) -> None:
        self.server, self.relay, self.name = server, relay, server.kind
        self.database = server.create_database()
        self._reader, self._admin = f"reader_{self.database}", server.connect(self.database)
        Database.on(server, self.database).fill(*TABLES)
        self._add_view_and_reader()
        self.permit(True)
        self.reader = Login(server.kind, server.port, self._reader, server.password)

    def url(self, *, is_relayed: bool = True) -> str:
        # MongoDB's driver would otherwise learn the server's own address, and bypass the relay.
        url = self.reader.url(self.database) + "&directConnection=true" * (self.name == "mongodb")
        url += "?get-server-public-key=true" * (self.name == "mysql")
        return self.relay.url(url) if is_relayed else url

    def restart(self) -> None:
        self.close()
        self.server.restart()
        self._admin = self.server.connect(self.database)

    def close(self) -> None:
        self._admin.close()

    @abc.abstractmethod
    def _add_view_and_reader(self) -> None: ...

    @abc.abstractmethod
    def permit(self, may_read: bool) -> None: ...

    @abc.abstractmethod
    def kill_sessions(self) -> None: ...

    @abc.abstractmethod
    def busy(self) -> list[Any]:
        """The statements, transactions and cursors that Plait's user has open on the server."""

    @abc.abstractmethod
    def without_column(self) -> contextlib.AbstractContextManager[str]: ...

    @abc.abstractmethod
    def retyped(self) -> contextlib.AbstractContextManager[str]: ...


class _Relational(Victim):
    _IDENTIFIED: str
    _RETYPE: str

    def _run(self, *statements: str) -> list[Any]:
        with self._admin.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def _add_view_and_reader(self) -> None:
        self._run(
            f"CREATE VIEW wide AS SELECT n, concat(s, repeat('x', {PADDING})) AS s FROM u",
            f"CREATE USER {self._reader} {self._IDENTIFIED} '{self.server.password}'",
            *(f"GRANT SELECT ON {table} TO {self._reader}" for table in ("u", "wide")),
        )

    def permit(self, may_read: bool) -> None:
        self._run(f"GRANT SELECT ON t TO {self._reader}" if may_read else f"REVOKE SELECT ON t FROM {self._reader}")

    @contextlib.contextmanager
    def without_column(self) -> Iterator[str]:
        self._run(change := "ALTER TABLE t DROP COLUMN s")
        yield change
        self._run("ALTER TABLE t ADD COLUMN s varchar(12)", "UPDATE t SET s = concat('row ', n)")

    @contextlib.contextmanager
    def retyped(self) -> Iterator[str]:
        self._run(f"{self._RETYPE} decimal(9, 1)", _HALVED)
        yield f"ALTER TABLE t ALTER n TYPE decimal(9, 1); {_HALVED}"
        self._run("UPDATE t SET n = floor(n) WHERE n < 30", f"{self._RETYPE} int")


class _PostgreSQL(_Relational):
    _IDENTIFIED, _RETYPE = "PASSWORD", "ALTER TABLE t ALTER n TYPE"

    def kill_sessions(self) -> None:
        self._run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{self._reader}'")

    def busy(self) -> list[Any]:
        return self._run(f"SELECT query FROM pg_stat_activity WHERE usename = '{self._reader}' AND state <> 'idle'")


class _MySQL(_Relational):
    _IDENTIFIED, _RETYPE = "IDENTIFIED BY", "ALTER TABLE t MODIFY n"

    def kill_sessions(self) -> None:
        for number, *_ in self._sessions("true"):
            # The session may have ended since it was listed.
            with contextlib.suppress(pymysql.OperationalError):
                self._run(f"KILL {number}")

    def busy(self) -> list[Any]:
        return self._sessions(
            "command <> 'Sleep' OR id IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx)"
        )

    def _sessions(self, condition: str) -> list[Any]:
        own = f"user = '{self._reader}' AND ({condition})"
        return self._run(f"SELECT id, command, info FROM information_schema.processlist WHERE {own}")


class _MongoDB(Victim):
    def _add_view_and_reader(self) -> None:
        database = self._admin[self.database]
        padded = {"$set": {"s": {"$concat": ["$s", "x" * PADDING]}}}
        database.create_collection("wide", viewOn="u", pipeline=[padded])
        self._admin.admin.command("createUser", self._reader, pwd=self.server.password, roles=[])

    def permit(self, may_read: bool) -> None:
        verb = "grantRolesToUser" if may_read else "revokeRolesFromUser"
        self._admin.admin.command(verb, self._reader, roles=[{"role": "read", "db": self.database}])

    def kill_sessions(self) -> None:
        self._admin.admin.command("killAllSessions", [{"user": self._reader, "db": "admin"}])

    def busy(self) -> list[Any]:
        own = [{"effectiveUsers.user": self._reader}, {"type": "idleCursor", "ns": {"$regex": self.database}}]
        everything = {"$currentOp": {"allUsers": True, "idleCursors": True}}
        shown = {"$project": {"type": 1, "ns": 1, "op": 1}}
        return list(self._admin.admin.aggregate([everything, {"$match": {"$or": own}}, shown]))

    @contextlib.contextmanager
    def without_column(self) -> Iterator[str]:
        """Removes the field from every document, which makes the column NULL."""
        self._update({}, {"$unset": "s"})
        yield "UPDATE t SET s = NULL"
        self._update({}, {"$set": {"s": {"$concat": ["row ", {"$toString": "$n"}]}}})

    @contextlib.contextmanager
    def retyped(self) -> Iterator[str]:
        self._update({"n": {"$lt": 30}}, {"$set": {"n": {"$add": ["$n", 0.5]}}})
        yield f"ALTER TABLE t ALTER n TYPE double; {_HALVED}"
        self._update({"n": {"$lt": 30}}, {"$set": {"n": {"$toInt": "$n"}}})

    def _update(self, condition: dict[str, Any], stage: dict[str, Any]) -> None:
        self._admin[self.database].t.update_many(condition, [stage])


_BY_KIND = {"postgresql": _PostgreSQL, "mariadb": _MySQL, "mysql": _MySQL, "mongodb": _MongoDB}


@contextlib.contextmanager
def victim_on(server: Server) -> Iterator[Victim]:
    with Relay(server.port) as relay, contextlib.closing(_BY_KIND[server.kind](server, relay)) as victim:
        yield victim
