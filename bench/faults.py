"""Injects faults into the queries of one connection, on real servers: `python -m bench.faults`.

Each must end in the right answer or in one of Plait's own errors. Afterwards the same connection must answer rightly,
and no statement, transaction, thread or temporary file may be left.
"""

import argparse
import contextlib
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

import plait
from testbed import servers
from testbed.relay import Relay
from testbed.servers import Server

_ROWS = 6000
_HANG_SECONDS, _TIDYING_SECONDS = 60, 20
# Keys and stored inputs; two streams; two fetches from each source.
_QUERIES = {
    "SELECT a.n, b.s FROM pg.t AS a JOIN my.t AS b USING (n) WHERE a.n < 900 AND a.n % 3 = 0": [
        (n, f"row {n}") for n in range(3, 900, 3)
    ],
    "SELECT n, s FROM pg.t UNION ALL SELECT n, s FROM my.t": [(n, f"row {n}") for n in range(1, _ROWS + 1)] * 2,
    "SELECT n, s FROM (FROM pg.t INTERSECT FROM my.t) JOIN (FROM my.u EXCEPT FROM pg.u WHERE n > 9) USING (n, s)": [
        (n, f"row {n}") for n in range(1, 10)
    ],
}
_BUSY = {
    "postgresql": "SELECT query FROM pg_stat_activity WHERE usename = '{}' AND state <> 'idle'",
    "mariadb": "SELECT info FROM information_schema.processlist WHERE user = '{}' AND (command <> 'Sleep' "
    "OR id IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx))",
}


class Failed(AssertionError):
    pass


class Site:
    """A database with a reader of its own, behind a relay."""

    def __init__(self, server: Server, relay: Relay) -> None:
        self.server, self.relay, self.database = server, relay, server.create_database()
        self.is_postgresql, self.user = server.kind == "postgresql", f"reader_{self.database}"
        numbers = f"generate_series(1, {_ROWS}) AS n(seq)" if self.is_postgresql else f"seq_1_to_{_ROWS}"
        for table in "tu":
            self.run(f"CREATE TABLE {table} (n int PRIMARY KEY, s varchar(12) NOT NULL)")
            self.run(f"INSERT INTO {table} SELECT seq, concat('row ', seq) FROM {numbers}")
        self.run(f"CREATE USER {self.user} {'PASSWORD' if self.is_postgresql else 'IDENTIFIED BY'} '{server.password}'")
        self.run(*(f"GRANT SELECT ON {table} TO {self.user}" for table in "tu"))
        self.url = relay.url(server.url(self.database).replace(f"//{server.user}:", f"//{self.user}:"))

    def run(self, *statements: str) -> list[tuple[object, ...]]:
        return self.server.execute(self.database, *statements)

    def busy(self) -> list[tuple[object, ...]]:
        return self.run(_BUSY[self.server.kind].format(self.user))


# Each fault is a context: what it has broken is mended when that ends. `soon` calls at some moment of the query.
Soon = Callable[[Callable[[], object]], None]


@contextlib.contextmanager
def link_cut(site: Site, soon: Soon, _: plait.Connection, chance: random.Random) -> Iterator[None]:
    site.relay.cut_after(int(10 ** chance.uniform(0, 5)))
    yield
    site.relay.cut_after(sys.maxsize)


@contextlib.contextmanager
def link_stalled(site: Site, soon: Soon, con: plait.Connection, chance: random.Random) -> Iterator[None]:
    """The link comes back, or the user gives up first."""
    seconds, gives_up = chance.uniform(0, 0.3), chance.random() < 0.5
    soon(lambda: [site.relay.stall(), time.sleep(seconds), gives_up and con.cancel(), site.relay.resume()])
    yield


@contextlib.contextmanager
def sessions_killed(site: Site, soon: Soon, *_: object) -> Iterator[None]:
    ending = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{site.user}'"
    soon(lambda: site.run(ending if site.is_postgresql else f"KILL USER {site.user}"))
    yield


@contextlib.contextmanager
def server_killed(site: Site, soon: Soon, *_: object) -> Iterator[None]:
    soon(site.server.kill)
    yield
    site.server.restart()


@contextlib.contextmanager
def server_restarted(site: Site, soon: Soon, *_: object) -> Iterator[None]:
    soon(site.server.restart)
    yield


@contextlib.contextmanager
def column_gone(site: Site, *_: object) -> Iterator[None]:
    site.run("ALTER TABLE t RENAME COLUMN s TO other")
    yield
    site.run("ALTER TABLE t RENAME COLUMN other TO s")


@contextlib.contextmanager
def column_retyped(site: Site, *_: object) -> Iterator[None]:
    change = "ALTER TABLE t ALTER COLUMN n TYPE {}" if site.is_postgresql else "ALTER TABLE t MODIFY n {}"
    site.run(change.format("decimal(9, 1)"))
    yield
    site.run(change.format("int"))


@contextlib.contextmanager
def permission_withdrawn(site: Site, soon: Soon, *_: object) -> Iterator[None]:
    soon(lambda: site.run(f"REVOKE SELECT ON t FROM {site.user}"))
    yield
    site.run(f"GRANT SELECT ON t TO {site.user}")


FAULTS = {
    link_cut: 30,
    link_stalled: 20,
    sessions_killed: 25,
    column_gone: 7,
    column_retyped: 7,
    permission_withdrawn: 9,
    server_killed: 1,
    server_restarted: 1,
}
"""With their shares. A server takes seconds to come back."""


class Campaign:
    def __init__(self, sites: Sequence[Site], con: plait.Connection, folder: Path) -> None:
        self.sites, self._con, self._folder = sites, con, folder
        self._seconds = {sql: min(self._timed(sql) for _ in range(2)) for sql in _QUERIES}

    def inject(self, fault: Callable[..., contextlib.AbstractContextManager[None]], site: Site, seed: int) -> str:
        """Returns how the query ended, or raises `Failed`."""
        chance, timers = random.Random(seed), []
        sql = chance.choice(list(_QUERIES))

        def soon(action: Callable[[], object]) -> None:
            timers.append(threading.Timer(chance.uniform(0, self._seconds[sql] * 0.8), action))

        with fault(site, soon, self._con, chance):
            for timer in timers:
                timer.start()
            try:
                self._timed(sql)
                outcome = "right"
            except (plait.OperationalError, plait.ProgrammingError) as error:
                if site.server.password in str(error):
                    raise Failed("An error showed the password.") from None
                outcome = "error"
            for timer in timers:
                timer.join()
        self._await_tidiness()
        try:
            self._timed(sql)
        except plait.Error as error:
            raise Failed(f"The connection did not work afterwards: {error}") from None
        return outcome

    def _timed(self, sql: str) -> float:
        began, answer = time.perf_counter(), Future[list[tuple[object, ...]]]()

        def ask() -> None:
            try:
                answer.set_result(self._con.execute(sql).fetchall())
            except BaseException as error:
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()
        try:
            rows = answer.result(_HANG_SECONDS)
        except TimeoutError:
            raise Failed(f"It hung: {sql}") from None
        if Counter(rows) != Counter(_QUERIES[sql]):
            raise Failed(f"A wrong answer of {len(rows)} rows: {sql}")
        return time.perf_counter() - began

    def _await_tidiness(self) -> None:
        deadline = time.monotonic() + _TIDYING_SECONDS
        while left := [
            *(thread for thread in threading.enumerate() if thread.name == "plait"),
            *(path for path in self._folder.rglob("*") if path.is_file()),
            *(statement for site in self.sites for statement in site.busy()),
        ]:
            if time.monotonic() > deadline:
                raise Failed(f"Left behind: {left}")
            # MariaDB renews its list of transactions only after a tenth of a second without a reader.
            time.sleep(0.15)


@contextlib.contextmanager
def campaign(postgresql: Server, mariadb: Server) -> Iterator[Campaign]:
    with Relay(postgresql.port) as first, Relay(mariadb.port) as second, tempfile.TemporaryDirectory() as folder:
        pg, my = Site(postgresql, first), Site(mariadb, second)
        with plait.connect(sources={"pg": pg.url, "my": my.url}, spill_directory=folder) as con:
            yield Campaign([pg, my], con, Path(folder))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="default: 1000")
    parser.add_argument("--first-seed", type=int, default=0)
    chosen, outcomes = parser.parse_args(), Counter[tuple[str, str]]()
    with (
        servers.start("postgresql", tls=False) as postgresql,
        servers.start("mariadb", tls=False) as mariadb,
        campaign(postgresql, mariadb) as running,
    ):
        for seed in range(chosen.first_seed, chosen.first_seed + chosen.count):
            chance = random.Random(f"fault {seed}")
            (fault,), site = chance.choices(list(FAULTS), list(FAULTS.values())), chance.choice(running.sites)
            try:
                outcomes[fault.__name__, running.inject(fault, site, seed)] += 1
            except Failed as failure:
                print(f"Seed {seed}, {fault.__name__} at {site.server.kind}: {failure}")
                return 1
    for (name, outcome), count in sorted(outcomes.items()):
        print(f"{name.replace('_', ' '):<22}{outcome:<8}{count:>6}")
    print(f"{outcomes.total():,} faults gave no wrong answer and no hang, and left nothing behind.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
