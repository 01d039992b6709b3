"""A session on the tables of an Iceberg catalog, whose namespaces are its schemas."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import requests
from pyiceberg import exceptions

from plait import errors
from plait.algebra.tables import Listing, Table, TableName, fold
from plait.sources.config import SourceConfig
from plait.sources.files import credentials
from plait.sources.files.bucket import SCHEME, Bucket
from plait.sources.files.discovery import Location
from plait.sources.files.lakes.catalog_clients import open_catalog
from plait.sources.files.lakes.iceberg import Iceberg, Located
from plait.sources.files.lakes.session import LakeSession
from plait.sources.files.lakes.snapshots import Lake
from plait.sources.session import Workspace


class CatalogSession(LakeSession):
    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        self.config, self._namespaces = config, dict[str, tuple[str, ...]]()
        self._login = credentials.login(config, config.address().options)
        self._bucket = Bucket(config, self._login)
        with self._asking(is_connecting=True):
            self._catalog = open_catalog(config, self._read_metadata)
        super().__init__(config, workspace)
        self._instance.register_filesystem(self._bucket)
        self._store = replace(self._store, bucket=self._bucket)

    def list_tables(self) -> Listing:
        names: list[TableName] = []
        wanted = set(map(fold, self.config.schemas))
        with self._asking():
            pending, self._namespaces = list(self._catalog.list_namespaces()), {}
            while pending:
                self.raise_if_stopped()
                schema = ".".join(namespace := pending.pop())
                if schema in self._namespaces:
                    continue
                self._namespaces[schema] = namespace
                # A login may be allowed to see only some namespaces, and some catalogs have no nested ones.
                with contextlib.suppress(exceptions.ForbiddenError, exceptions.NoSuchNamespaceError):
                    if not wanted or fold(schema) in wanted:
                        tables = self._catalog.list_tables(namespace)
                        names += [TableName(self.config.name, schema, each[-1]) for each in tables]
                    if not wanted or any(each.startswith(f"{fold(schema)}.") for each in wanted):
                        with contextlib.suppress(exceptions.BadRequestError):
                            pending += self._catalog.list_namespaces(namespace)
        schemas = sorted({name.schema for name in names})
        return Listing(tuple(sorted(names)), tuple(schemas) if len(schemas) == 1 else ("default",))

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        tables = []
        for name in names:
            with contextlib.suppress(errors.SchemaChanged):
                tables.append(self.lake_table(name, None))
        return tables

    def open_lake(self, name: TableName, place: Location | None) -> Lake:
        return Iceberg(self._store, functools.partial(self._locate, name))

    def reworded(self, message: str) -> errors.Error | None:
        return self._bucket.take_failure() or super().reworded(message)

    def is_usable(self) -> bool:
        is_current = credentials.is_current(self._login, self.config, self.config.address().options)
        return super().is_usable() and is_current and bool(self._catalog.name)

    def close(self) -> None:
        super().close()
        self._catalog.close()

    def _read_metadata(self, location: str) -> bytes:
        self._log_in(location, {})
        return self._store.read(self._store.address(location))

    def _locate(self, name: TableName) -> Located:
        namespace = self._namespaces.get(name.schema) or name.schema.split(".")
        with self._asking():
            try:
                table = self._catalog.load_table((*namespace, name.name))
            except (exceptions.NoSuchTableError, exceptions.NoSuchIcebergTableError):
                raise self.config.changed(f"its catalog no longer has the table {name}") from None
        # Whoever writes a table sets its own properties, so those cannot say where Plait is to connect.
        vended = {key: it for key, it in table.io.properties.items() if table.metadata.properties.get(key) != it}
        self._log_in(f"{table.metadata.location.rstrip('/')}/", vended | table.config)
        return Located(table.metadata)

    def _log_in(self, location: str, vended: Mapping[str, Any]) -> None:
        """The URL's settings for S3 come first, then the catalog's for this table, then its general ones."""

        def setting(name: str, *layers: Mapping[str, Any]) -> str:
            return next(
                (str(it) for each in layers for it in (each.get(f"s3.{name}"), each.get(f"client.{name}")) if it), ""
            )

        own, layers = self._login, (vended, self._catalog.properties)
        keyed = [layer for layer in layers if setting("access-key-id", layer)][:1]
        keys = [setting(name, *keyed) for name in ("access-key-id", "secret-access-key", "session-token")]
        login = own if own.key else credentials.Login("", "", *keys)
        login = replace(login, region=own.region or setting("region", *layers))
        login = replace(login, endpoint=own.endpoint or setting("endpoint", *layers))
        prefix = self._store.address(location) if re.match("s3[an]?://", location) and location.endswith("/") else ""
        self._bucket.log_in(login, prefix.removeprefix(SCHEME))

    @contextlib.contextmanager
    def _asking(self, *, is_connecting: bool = False) -> Iterator[None]:
        try:
            yield
        except errors.Error:
            raise
        except Exception as error:
            # SQLAlchemy adds the statement and a link to a driver's error, and pydantic quotes the reply.
            reason = str(getattr(error, "orig", None) or error).partition("\n")[0].rstrip(".")[:300]
            if is_connecting:
                raise self.config.unconnected("", reason) from None
            if isinstance(error, requests.ConnectionError | requests.Timeout | exceptions.ServiceUnavailableError):
                raise self.config.lost(reason) from None
            raise self.config.error(errors.OperationalError, f'Source "{self.config.name}" failed: {reason}.') from None
