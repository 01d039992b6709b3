"""Opens pyiceberg's client for the catalog that a URL names."""

import functools
import re
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NoReturn
from urllib.parse import quote

import requests
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.io import PY_IO_IMPL, FileIO
from requests.adapters import HTTPAdapter

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.files import credentials
from plait.sources.files.lakes.iceberg import Bytes
from plait.sources.paths import database_file

_FORMS = "iceberg+https://host/path, iceberg+sqlite:///catalog.db or iceberg+postgresql://host/database"
_OPTIONS = {
    **dict.fromkeys(("http", "https"), ("warehouse", "prefix", "token", "scope", "oauth2-server-uri")),
    **dict.fromkeys(("sqlite", "postgresql"), ("catalog",)),
}
_S3_OPTIONS = tuple(each for each in credentials.OPTIONS if each != "session_token")
_LOGIN = ("uri", "oauth2-server-uri", "auth", "ssl", "rest.sigv4-enabled")
"""The properties that say where and how to log in. Some make pyiceberg ask the machine's metadata service for keys."""
_READ = "plait.read"
"""The property through which a `StoreIO` gets its function, since pyiceberg makes those objects itself."""


class StoreIO(FileIO):
    """Replaces pyiceberg's own access to files, which would look for keys and regions on the network."""

    def new_input(self, location: str) -> Bytes:
        read: Any = self.properties[_READ]
        return Bytes(location, read(location))

    def new_output(self, location: Any) -> NoReturn:
        raise NotImplementedError("Plait does not write.")

    delete = new_output


def open_catalog(config: SourceConfig, read: Callable[[str], bytes]) -> Catalog:
    """`read` gives the content of a metadata file."""
    kind, options = config.url.partition(":")[0].partition("+")[2].lower(), config.address().options
    if kind not in _OPTIONS:
        raise config.wrong_url(f"is not of the form {_FORMS}.")
    known = (*_OPTIONS[kind], *_S3_OPTIONS)
    if kind != "postgresql" and (unknown := next((name for name in options if name not in known), None)):
        raise config.unknown_option(unknown, known, f" Use {errors.either(known)}.")
    properties = {name: value for name, value in options.items() if name in _OPTIONS[kind]}
    properties |= {PY_IO_IMPL: f"{__name__}.StoreIO", "init_catalog_tables": "false"}
    if kind in ("http", "https"):
        catalog = _rest(config, kind, properties)
    else:
        # What is left is the URL of the database.
        place, _, query = config.url.partition("?")
        rest = "&".join(each for each in query.split("&") if each.partition("=")[0] not in known)
        catalog = _in_database(replace(config, url=f"{place}?{rest}".removesuffix("?")), kind, properties)

    def file_io(properties: Mapping[str, Any] | None = None, location: str | None = None) -> FileIO:
        return StoreIO({**(properties or {}), _READ: read})

    catalog.properties[_READ] = read
    # A table's own properties may name another class to import, and a server may override the one given above.
    catalog._load_file_io = file_io  # type: ignore[method-assign]
    return catalog


def _rest(config: SourceConfig, scheme: str, properties: dict[str, str]) -> Catalog:
    class Limited(HTTPAdapter):
        """pyiceberg would wait for ever for a server that has gone silent."""

        def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
            options["timeout"] = config.connect_timeout, config.statement_timeout or config.connect_timeout
            return super().send(request, *args, **options)

    class Rest(RestCatalog):
        def _config_headers(self, session: requests.Session) -> None:
            """This is called for each new session, before it asks for a token."""
            super()._config_headers(session)
            for each in ("http://", "https://"):
                session.mount(each, Limited())

        def _fetch_config(self) -> None:
            """The server's settings do not change the login."""
            own = {name: value for name, value in self.properties.items() if name in _LOGIN}
            super()._fetch_config()
            self.properties = {name: value for name, value in self.properties.items() if name not in _LOGIN} | own
            self.uri = own["uri"]

        def close(self) -> None:
            self._session.close()

    address = config.address()
    host, port = address.hosts[0]
    place = re.sub("^(.*:.*)$", r"[\1]", host) + (port and f":{port}")
    uri = f"{scheme}://{place}/{quote(address.database)}".rstrip("/")
    if address.user:
        properties["credential"] = f"{address.user}:{address.password}"
    elif address.password:
        properties["token"] = address.password
    return Rest(config.name, uri=uri, **{"oauth2-server-uri": f"{uri}/v1/oauth/tokens", **properties})


def _in_database(config: SourceConfig, kind: str, properties: dict[str, str]) -> Catalog:
    """Plait opens the connections, so that they are as safe as its others. The name is empty if there is no table."""
    try:
        import sqlalchemy
        from pyiceberg.catalog.sql import SqlCatalog
    except ModuleNotFoundError:
        raise config.lacks("sqlalchemy") from None
    connect: Callable[[], Any]
    if kind == "sqlite":
        uri = f"{database_file(config, 'iceberg+sqlite').as_uri()}?mode=ro"
        connect = functools.partial(sqlite3.connect, uri, uri=True, check_same_thread=False)
    else:
        from plait.sources.postgres import login

        connect = functools.partial(login.connect, config)
    catalog = SqlCatalog("", uri="sqlite://", **properties)
    catalog.close()
    dialect = "sqlite://" if kind == "sqlite" else "postgresql+psycopg://"
    catalog.engine = sqlalchemy.create_engine(
        dialect, creator=connect, poolclass=sqlalchemy.QueuePool, pool_pre_ping=True
    )
    try:
        with catalog.engine.connect() as connection:
            names = sorted(connection.scalars(sqlalchemy.text("SELECT DISTINCT catalog_name FROM iceberg_tables")))
        # One database may hold several catalogs, under names that their readers seldom know.
        catalog.name = properties.get("catalog", names[0] if len(names) == 1 else "")
        if names and catalog.name not in names:
            raise config.wrong_url(f"must choose a catalog, with {errors.either(f'catalog={it}' for it in names)}.")
        catalog._init_catalog()
    except BaseException:
        catalog.close()
        raise
    return catalog
