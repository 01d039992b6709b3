"""Reads an application's folder."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import duckdb

from testbed.applications.dataset import ScriptedDataset
from testbed.cache import CACHE
from testbed.workloads.queries import Query
from testbed.workloads.sources import Layout, Source


@dataclass(frozen=True)
class Application:
    folder: Path

    @property
    def queries(self) -> dict[str, Query]:
        _, *parts = re.split(r"^-- (\w+)$", (self.folder / "queries.sql").read_text(), flags=re.MULTILINE)
        texts = dict(zip(parts[::2], parts[1::2], strict=True))
        return {name: Query(name, text.strip().removesuffix(";")) for name, text in texts.items()}

    @property
    def layout(self) -> Layout:
        return tuple(self._schemas())

    def generate(self, cache: Path = CACHE) -> ScriptedDataset:
        """The data. It gets a new version, and is made again, when a schema or the rows may have changed."""
        schemas, script = self._schemas(), (self.folder / "rows.sql").read_text()
        version = hashlib.sha256(repr([schemas, script, duckdb.__version__]).encode()).hexdigest()[:12]
        folder = cache / "applications" / self.folder.name / version
        return ScriptedDataset(1, folder, {}, script, schemas, version=version)

    def _schemas(self) -> dict[Source, str]:
        schemas = {}
        for file in sorted([*self.folder.glob("*.postgres.sql"), *self.folder.glob("*.mysql.sql")]):
            name, server, _ = file.name.split(".")
            text = file.read_text()
            tables = tuple(re.findall(r"CREATE TABLE (\w+)", text))
            schemas[Source(name, "mysql" if server == "mysql" else "postgresql", tables)] = text
        return schemas
