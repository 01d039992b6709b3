"""Sees from the server's side what Plait is doing there."""

import threading
import time

from testbed.servers import Server

_SESSIONS = {
    "postgresql": "SELECT state = 'active', xact_start IS NOT NULL FROM pg_stat_activity "
    "WHERE datname = '{}' AND backend_type = 'client backend'",
    "mariadb": "SELECT command = 'Query', false FROM information_schema.processlist WHERE db = '{}'",
}
_SLEEP = {"postgresql": "SELECT 1 AS v FROM pg_sleep(300)", "mariadb": "SELECT sleep(300) AS v"}
_NUMBERS = {"postgresql": "generate_series(1, {0}) AS n(seq)", "mariadb": "seq_1_to_{0}"}


class Database:
    """`t` has 10 rows, `slow` answers after minutes, `wide` has 100 MB, and `endless` 100 GB."""

    def __init__(self, server: Server) -> None:
        self.server, self.name = server, server.create_database()
        self.url = server.url(self.name)
        numbers = _NUMBERS[server.kind].format
        pad = "CAST(repeat('x', 1000) AS {})".format("text" if server.kind == "postgresql" else "char(1000)")
        self.execute(
            "CREATE TABLE t (id int PRIMARY KEY, label varchar(9) NOT NULL)",
            f"INSERT INTO t SELECT seq, concat('n', seq) FROM {numbers(10)}",
            "CREATE TABLE n (id int)",
            f"INSERT INTO n SELECT seq FROM {numbers(10_000)}",
            f"CREATE VIEW slow AS {_SLEEP[server.kind]}",
            f"CREATE VIEW wide AS SELECT (t.id - 1) * 10000 + n.id AS id, {pad} AS pad FROM t, n",
            f"CREATE VIEW endless AS SELECT a.id, {pad} AS pad FROM n AS a, n AS b",
        )

    def execute(self, *statements: str) -> list[tuple]:
        return self.server.execute(self.name, *statements)

    def sessions(self) -> list[tuple]:
        """For each session, whether it runs a statement, and whether it is in a transaction."""
        return self.server.execute(None, _SESSIONS[self.server.kind].format(self.name))

    def is_sleeping(self) -> bool:
        if self.server.kind == "postgresql":
            question = f"SELECT 1 FROM pg_stat_activity WHERE datname = '{self.name}' AND wait_event = 'PgSleep'"
        else:
            question = f"SELECT 1 FROM information_schema.processlist WHERE db = '{self.name}' AND state = 'User sleep'"
        return bool(self.server.execute(None, question))

    def is_idle(self) -> bool:
        return not any(map(any, self.sessions()))


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)


def plait_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("plait")}
