"""Plait, through its public interface."""

import contextlib
import importlib
import re
from importlib import metadata

import plait
from bench.engines import Stream
from bench.job import Job

# Plait imports a driver when it first meets that kind of source. This matches the peer's untimed LOAD.
_DRIVERS = ("psycopg", "asyncmy", "pymongo")
_GENERIC_DRIVERS = {
    "adbc+postgresql": ("adbc_driver_postgresql.dbapi",),
    "sqlalchemy+postgresql+psycopg": ("sqlalchemy.dialects.postgresql",),
}


class Session:
    def __init__(self, job: Job) -> None:
        for driver in _DRIVERS:
            with contextlib.suppress(ImportError):
                importlib.import_module(driver)
        self.version = f"Plait {metadata.version('plait')} on DuckDB {metadata.version('duckdb')}"
        settings = job.settings | ({"memory_limit": job.memory_limit} if job.memory_limit else {})
        urls = job.urls
        if route := settings.pop("generic", None):
            for driver in _GENERIC_DRIVERS[route]:
                importlib.import_module(driver)
            urls = {name: re.sub("^postgresql(?=:)", route, url) for name, url in urls.items()}
        sources = {
            name: {"url": url, "forbid": list(job.forbid), "types": job.types.get(name, {})}
            for name, url in urls.items()
        }
        self._job = job
        self._connection = plait.connect(sources=sources, **settings)
        for statement in job.descriptions:
            self._connection.execute(statement).fetch_arrow_table()

    def run(self) -> Stream:
        self._cursor = self._connection.execute(self._job.sql)
        stream: Stream = self._cursor.fetch_record_batch()
        return stream

    def fetched(self) -> dict[str, int]:
        rows: dict[str, int] = {}
        for step in self._cursor.report.steps:
            for table, source in self._job.tables.items():
                if step.source == source and re.search(rf"\b{table}\b", step.query):
                    rows[table] = rows.get(table, 0) + step.rows
        return rows

    def close(self) -> None:
        self._connection.close()
