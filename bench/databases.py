"""The loaded servers: started by this process, or borrowed from a `--serve` that is running."""

import fcntl
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.cases import LAYOUTS
from testbed import servers
from testbed.cache import locked
from testbed.login import Login
from testbed.workloads.dataset import Dataset
from testbed.workloads.sources import Source, file_url


class Busy(Exception):
    pass


@dataclass(frozen=True)
class Databases:
    postgresql: Login
    mariadb: Login
    data: Dataset
    borrowed: bool

    def server(self, source: Source) -> Login:
        return self.postgresql if source.kind == "postgresql" else self.mariadb

    def urls(self, layout: str) -> dict[str, str]:
        return {source.name: self.url(layout, source) for source in LAYOUTS[layout]}

    def url(self, layout: str, source: Source) -> str:
        return self.server(source).url(_database(layout, source)) if source.is_server else file_url(source, self.data)

    def versions(self) -> str:
        [(postgresql,)] = self.postgresql.execute(None, "SHOW server_version")
        [(mariadb,)] = self.mariadb.execute(None, "SELECT version()")
        return f"PostgreSQL {postgresql.split()[0]} and MariaDB {mariadb.split('-')[0]}"

    def warm(self, layout: str) -> None:
        """Read the layout into the servers' buffers, so that the engine that runs first is at no disadvantage."""
        for source in _on_servers(layout):
            server, database = self.server(source), _database(layout, source)
            if source.kind == "postgresql":
                everything = "SELECT pg_prewarm(oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
                server.execute(database, "CREATE EXTENSION IF NOT EXISTS pg_prewarm", everything)
                continue
            indexes = "SELECT DISTINCT table_name, index_name FROM information_schema.statistics"
            for table, index in server.execute(database, f"{indexes} WHERE table_schema = database()"):
                server.execute(database, f"SELECT count(*) FROM {table} FORCE INDEX (`{index}`)")


@contextmanager
def running(data: Dataset, layouts: Iterable[str], folder: Path, *, lend: bool = False) -> Iterator[Databases]:
    """Servers that hold the layouts. With `lend`, other invocations may use them meanwhile, and load more."""
    notice = folder / "serving.json"
    with (folder / "servers.lock").open("w") as lock, ExitStack() as stack:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.callback(notice.unlink, missing_ok=True)
            owner = True
        except BlockingIOError:
            owner = False
        postgresql: Login
        mariadb: Login
        if owner:
            notice.unlink(missing_ok=True)
            # Without TLS on offer, no engine pays for encryption because its driver prefers it.
            postgresql = stack.enter_context(servers.start("postgresql", folder / "postgresql", tuned=True, tls=False))
            mariadb = stack.enter_context(servers.start("mariadb", folder / "mariadb", tuned=True, tls=False))
        elif notice.exists():
            postgresql, mariadb = (Login(**login) for login in json.loads(notice.read_text()))
        else:
            raise Busy("Another benchmark is loading or using the servers. Wait for it, or share them by --serve.")
        databases = Databases(postgresql, mariadb, data, borrowed=not owner)
        with locked(folder):
            for layout in layouts:
                for source in _on_servers(layout):
                    _load_once(databases.server(source), layout, source, data, folder)
        if lend and owner:
            _write_private(notice, json.dumps([asdict(postgresql), asdict(mariadb)]))
        yield databases


def write_federation(databases: Databases, layout: str, folder: Path) -> Path:
    path = folder / layout / "federation.toml"
    path.parent.mkdir(exist_ok=True)
    sections = [f'[sources.{name}]\nurl = "{url}"\n' for name, url in databases.urls(layout).items()]
    _write_private(path, "\n".join(sections))
    return path


def _write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)


def _on_servers(layout: str) -> list[Source]:
    return [source for source in LAYOUTS[layout] if source.is_server]


def _database(layout: str, source: Source) -> str:
    return f"{layout}_{source.name}"


def _load_once(server: Login, layout: str, source: Source, data: Dataset, folder: Path) -> None:
    database = _database(layout, source)
    loaded = folder / server.kind / f"{database}.loaded"
    if loaded.exists() and loaded.read_text() == data.version:
        return
    loaded.unlink(missing_ok=True)
    server.execute(None, f"DROP DATABASE IF EXISTS {database}")
    present = _create(server, database, source, loaded.parent)
    missing = tuple(table for table in source.tables if table not in present)
    print(f"Loading {', '.join(missing)} into {server.kind} for the {layout} layout", file=sys.stderr)
    data.load_source(source.name, missing, server, database)
    loaded.write_text(data.version)


def _create(server: Login, database: str, source: Source, markers: Path) -> set[str]:
    """Create the database, and return the tables that it starts with.

    The layouts cannot share a database, since a plain name must be in one source only. But lineitem, which is
    most of the work, is copied as files from a layout that has it already.
    """
    for layout, others in LAYOUTS.items():
        for other in others:
            template, shared = _database(layout, other), set(source.tables) & set(other.tables)
            if source.kind == "postgresql" and "lineitem" in shared and (markers / f"{template}.loaded").exists():
                server.execute(None, f"CREATE DATABASE {database} TEMPLATE {template} STRATEGY file_copy")
                for table in set(other.tables) - shared:
                    server.execute(database, f"DROP TABLE {table}")
                return shared
    server.create_database(database)
    return set()
