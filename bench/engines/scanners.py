"""The peer: DuckDB with its postgres and mysql scanners, at their default settings."""

import sysconfig
from pathlib import Path
from urllib.parse import urlsplit

import duckdb

from bench.engines import Stream
from bench.job import Job


class Session:
    def __init__(self, job: Job) -> None:
        self.version = f"DuckDB {duckdb.__version__} with its postgres and mysql scanners"
        self._job = job
        self._attached = False
        self._connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._connection.execute("SET enable_progress_bar = false")
        if job.memory_limit:
            self._connection.execute(f"SET memory_limit = '{job.memory_limit}'")
        packages = Path(sysconfig.get_path("platlib"))
        for file in packages.glob(f"duckdb_extension_*/extensions/v{duckdb.__version__}/*.duckdb_extension"):
            self._connection.load_extension(str(file))

    def run(self) -> Stream:
        if not self._attached:
            self._attach()
        stream: Stream = self._connection.sql(self._job.sql).to_arrow_reader()
        return stream

    def close(self) -> None:
        self._connection.close()

    def _attach(self) -> None:
        """Attach only what this query needs, which is the least that the first run can be charged for."""
        for source in sorted(set(self._job.tables.values())):
            url = urlsplit(self._job.urls[source])
            kind, database = ("postgres", "dbname") if url.scheme == "postgresql" else ("mysql", "database")
            login = f"host={url.hostname} port={url.port} user={url.username} password={url.password}"
            self._connection.execute(f"ATTACH '{login} {database}={url.path[1:]}' AS {source} (TYPE {kind}, READ_ONLY)")
        for table, source in self._job.tables.items():
            self._connection.execute(f"CREATE VIEW {table} AS FROM {source}.{table}")
        self._attached = True
