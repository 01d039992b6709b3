"""Real databases for the tests. A server starts when a test first asks for it."""

import contextlib
import gc
import os
import re
from collections.abc import Callable, Iterator

import pytest

from testbed import deployments, firebird, servers, storage
from testbed.programs import ALL_KINDS
from testbed.servers import Kind, Server
from testbed.tables import FILE_FORMATS, Database, Table


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--server", choices=ALL_KINDS, help="run only the tests of the wrapper for this kind of server")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if kind := config.getoption("--server"):
        items[:] = [item for item in items if _tests_wrapper(item, kind)]


def _tests_wrapper(item: pytest.Item, kind: Kind) -> bool:
    """A test with a kind of server among its parameters is about that kind. Any other goes by its folder."""
    parameters = re.split(r"[-\[\]]", item.name)[1:]
    if named := set(parameters) & set(ALL_KINDS):
        return kind in named
    return item.path.parent.name == {"postgresql": "postgres", "mariadb": "mysql"}.get(kind, kind)


def pytest_collection_finish() -> None:
    """Modules and collected tests stay to the end, so the garbage collector may skip them."""
    gc.freeze()


@contextlib.contextmanager
def _required() -> Iterator[None]:
    try:
        yield
    except servers.Unavailable as error:
        if os.environ.get("CI"):
            pytest.fail(str(error), pytrace=False)
        pytest.skip(str(error))


def _serve(kind: Kind, version: str | None = None) -> Iterator[Server]:
    with _required(), servers.start(kind, version=version) as server:
        yield server


@pytest.fixture(scope="session")
def postgresql() -> Iterator[Server]:
    yield from _serve("postgresql")


@pytest.fixture(scope="session")
def postgresql_12() -> Iterator[Server]:
    yield from _serve("postgresql", "12")


@pytest.fixture(scope="session")
def postgresql_18() -> Iterator[Server]:
    yield from _serve("postgresql", "18")


@pytest.fixture(scope="session")
def mariadb() -> Iterator[Server]:
    yield from _serve("mariadb")


@pytest.fixture(scope="session")
def mysql() -> Iterator[Server]:
    yield from _serve("mysql")


@pytest.fixture(scope="session")
def mongodb() -> Iterator[Server]:
    yield from _serve("mongodb")


@pytest.fixture(scope="session")
def make_mongodb(mongodb: Server) -> Iterator[Callable[..., str]]:
    """`make_mongodb(name=[document, ...], ...)` fills collections of a fresh database and returns its URL."""
    with mongodb.connect() as client:

        def make(**collections: list[dict[str, object]]) -> str:
            database = client[mongodb.create_database()]
            for name, documents in collections.items():
                if documents:
                    database[name].insert_many(dict(each) for each in documents)
                else:
                    database.create_collection(name)
            return mongodb.url(database.name)

        yield make


@pytest.fixture(scope="session")
def make_firebird(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., str]]:
    """`make_firebird(*statements)` runs the statements in a fresh database and returns its URL."""
    with _required():
        firebird.find()
    with pytest.MonkeyPatch.context() as patch:
        # Only Firebird's own account may use its usual folder for locks.
        patch.setenv("FIREBIRD_LOCK", str(tmp_path_factory.mktemp("locks")))
        yield lambda *statements: firebird.create(tmp_path_factory.mktemp("firebird") / "data.fdb", *statements)


@pytest.fixture(scope="session")
def pgbouncer() -> None:
    with _required():
        deployments.find_pgbouncer()


@pytest.fixture(scope="session")
def s3() -> Iterator[storage.Storage]:
    with _required(), storage.start() as server, pytest.MonkeyPatch.context() as patch:
        # Plait gives Amazon's library no reason to look for the machine's role, and this forbids it as well.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield server


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keeps the tests out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def make_source(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Callable[..., str]:
    """`make_source(kind, *contents)` fills a fresh database with tables and statements, and returns its URL.

    The kinds are the servers' fixtures, sqlite, duckdb, csv, json and parquet. The contents are `Database.fill`'s.
    """

    def make(kind: str, *contents: Table | str, analyze: bool = False) -> str:
        if kind.partition("_")[0] in ALL_KINDS:
            database = Database.on(request.getfixturevalue(kind))
        else:
            folder = tmp_path_factory.mktemp(kind)
            database = Database(kind, folder if kind in FILE_FORMATS else folder / f"data.{kind}")
        database.fill(*contents, analyze=analyze)
        return database.url

    return make
