"""Plait, through its public interface."""

import contextlib
import importlib
from importlib import metadata

import plait
from bench.engines import Stream
from bench.job import Job

# Plait imports a driver when it first meets that kind of source. This matches the peer's untimed LOAD.
_DRIVERS = ("psycopg", "asyncmy")


class Session:
    def __init__(self, job: Job) -> None:
        for driver in _DRIVERS:
            with contextlib.suppress(ImportError):
                importlib.import_module(driver)
        self.version = f"Plait {metadata.version('plait')} on DuckDB {metadata.version('duckdb')}"
        settings = job.settings | ({"memory_limit": job.memory_limit} if job.memory_limit else {})
        self._sql = job.sql
        self._connection = plait.connect(sources=job.urls, **settings)

    def run(self) -> Stream:
        stream: Stream = self._connection.execute(self._sql).fetch_record_batch()
        return stream

    def close(self) -> None:
        self._connection.close()
