"""The peer: DuckDB with its postgres, mysql and sqlite scanners, at their default settings."""

import sysconfig
from pathlib import Path
from urllib.parse import urlsplit

import duckdb

from bench.engines import Stream
from bench.job import Job


class Session:
    def __init__(self, job: Job) -> None:
        self.version = f"DuckDB {duckdb.__version__} with its postgres, mysql and sqlite scanners"
        self._job = job
        self._attached = False
        self._connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        if job.memory_limit:
            self._connection.execute(f"SET memory_limit = '{job.memory_limit}'")
        packages = Path(sysconfig.get_path("platlib"))
        for file in packages.glob(f"duckdb_extension_*_scanner/extensions/v{duckdb.__version__}/*.duckdb_extension"):
            self._connection.load_extension(str(file))
        if job.described:
            self._attach_all()

    def run(self) -> Stream:
        if not self._attached:
            self._attach_as_views()
        stream: Stream = self._connection.sql(self._job.sql).to_arrow_reader()
        return stream

    def fetched(self) -> dict[str, int]:
        return {}

    def close(self) -> None:
        self._connection.close()

    def _attach(self, source: str) -> None:
        target, kind = _attachment(self._job.urls[source])
        self._connection.execute(f"ATTACH {_quoted(target)} AS {source} (TYPE {kind}, READ_ONLY)")

    def _attach_all(self) -> None:
        """The search path finds a plain name in its source, so no view stands between the query and the scanner."""
        for source in self._job.urls:
            self._attach(source)
        self._connection.execute(f"SET search_path = '{','.join(self._job.urls)}'")
        for statement in self._job.descriptions:
            self._connection.sql(statement).to_arrow_table()
        self._attached = True

    def _attach_as_views(self) -> None:
        """Attach only what this query needs, which is the least that the first run can be charged for."""
        urls = self._job.urls
        for source in sorted(set(self._job.tables.values())):
            if not _is_folder(urls[source]):
                self._attach(source)
        for table, source in self._job.tables.items():
            origin = _quoted(f"{urls[source]}/{table}.parquet") if _is_folder(urls[source]) else f"{source}.{table}"
            self._connection.execute(f"CREATE VIEW {table} AS FROM {origin}")
        self._attached = True


def _is_folder(url: str) -> bool:
    return url.startswith("/")


def _attachment(text: str) -> tuple[str, str]:
    url = urlsplit(text)
    if url.scheme == "sqlite":
        return text.removeprefix("sqlite:///"), "sqlite"
    kind, database = ("postgres", "dbname") if url.scheme == "postgresql" else ("mysql", "database")
    login = f"host={url.hostname} port={url.port} user={url.username} password={url.password}"
    return f"{login} {database}={url.path[1:]}", kind


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
