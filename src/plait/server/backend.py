"""A session's connection to the engine, which takes statements in PostgreSQL's SQL."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from plait import errors
from plait.catalog.users import User
from plait.driver.engine import Engine
from plait.driver.result import Result
from plait.driver.user_connection import UserConnection
from plait.embedded import quote_name
from plait.engine.describing import Description
from plait.engine.job import Job
from plait.server import lexer, types
from plait.server.messages import Column
from plait.server.portals import Rows, Statement
from plait.server.postgres.translator import Translation, Translator
from plait.server.settings import Settings
from plait.server.turns import Turns
from plait.server.values.parameters import cast_for

_LONGEST_KEPT = 20_000
_OPERAND = re.compile(r"[-+*]\s*\$\d+|\$\d+(?=\s*[-+*])")
_TURNS = Turns()
"""One for the process, as the interpreter's lock is."""


class Backend:
    def __init__(self, engine: Engine, user: User, settings: Settings, warn: Callable[[errors.Warning], None]) -> None:
        self._settings, self._translator = settings, Translator(settings)
        self._connection = UserConnection(engine, user, door=self._translator, on_warning=warn)
        self._resting: set[Job[Any]] = set()
        """The jobs of open cursors that the running statement does not read."""
        self._applied = -1

    def parameters(self, text: str, statement: Statement) -> Sequence[types.PgType]:
        """The declared type of each parameter, or the one that its place in the query suggests."""
        if statement.parameters is None:
            declared = self._declared(text, statement)
            found = () if all(declared) else self._described(text, declared).parameters
            statement.parameters = [
                type_ or types.pg_type(inferred or "VARCHAR") for type_, inferred in zip_longest(declared, found)
            ]
        return statement.parameters

    def describe(self, text: str, statement: Statement) -> list[Column]:
        self.parameters(text, statement)
        if (columns := self._described(text, self._declared(text, statement)).columns) is None:
            raise errors.NotSupportedError("This PIVOT cannot be described before it runs. List its values with IN.")
        return self._translator.described(columns)

    def run(self, text: str, statement: Statement, values: Sequence[object]) -> Rows:
        translation, parameters = self._translated(text), statement.parameters or ()
        # A guess at text must not keep DuckDB from reading the value as whatever its place needs.
        casts = tuple(
            cast_for(value, type_) if oid or type_ is not types.TEXT else None
            for value, type_, oid in zip(values, parameters, statement.oids, strict=True)
        )
        sql, count = _with_casts(translation.sql, casts)
        timeouts = (self._settings.seconds("statement_timeout"), self._connection._settings.timeout)
        path = self._connection.search_path
        with _TURNS.taken():
            result = self._connection._start(sql, values[:count], min(filter(None, timeouts), default=None))
        if self._connection.search_path != path:
            self._settings.set("search_path", ", ".join(map(quote_name, self._connection.search_path)))
        columns = result.header.columns
        held_as = [type_ for _, type_ in columns]
        if result.is_complete:
            return Rows(self._translator.described(columns), held_as, result._batches)
        self._resting.add(result._job)
        return Rows(
            self._translator.described(columns), held_as, self._batches(result), functools.partial(self._close, result)
        )

    def cancel(self) -> None:
        """From any thread."""
        for job in self._connection._jobs.running:
            if job not in self._resting:
                job.cancel()

    def discard(self) -> None:
        self._connection.discard()
        self._applied = -1

    def close(self) -> None:
        self._connection.close()

    def _translated(self, text: str) -> Translation:
        settings = self._settings
        if self._applied != settings.version:
            self._connection.timezone, self._connection.search_path = settings.get("TimeZone"), settings.search_path
            self._applied = settings.version
        return self._translator.translate(text)

    def _declared(self, text: str, statement: Statement) -> list[types.PgType | None]:
        known = self._translated(text).parameter_oids if statement.oids else {}
        return [types.BY_OID.get(oid or known.get(place, 0)) for place, oid in enumerate(statement.oids)]

    def _described(self, text: str, declared: Sequence[types.PgType | None]) -> Description:
        sql, count = _with_casts(self._translated(text).sql, ())
        return self._connection.describe(sql, [each.plait if each else None for each in declared[:count]])

    def _batches(self, result: Result) -> Iterator[pa.RecordBatch]:
        job = result._job
        self._resting.discard(job)
        for batch in result.reader(lossless=True):
            self._resting.add(job)
            yield batch
            self._resting.discard(job)

    def _close(self, result: Result) -> None:
        result.close()
        self._resting.discard(result._job)


def _with_casts(sql: str, casts: tuple[str | None, ...]) -> tuple[str, int]:
    """The text with a cast around each parameter that needs one, and how many parameters it takes."""
    return (_kept if len(sql) <= _LONGEST_KEPT else _kept.__wrapped__)(sql, casts)


@functools.lru_cache(maxsize=1024)
def _kept(sql: str, casts: tuple[str | None, ...]) -> tuple[str, int]:
    def written(number: int) -> str:
        # A small integer is an INTEGER, and only arithmetic on it could then overflow.
        cast = casts[number - 1] if casts[number - 1] != "BIGINT" or f"${number}" in operands else None
        return f"CAST(${number} AS {cast})" if cast else f"${number}"

    if any(casts):
        operands = {each.strip("-+* \t\r\n") for each in _OPERAND.findall(sql)}
        sql = lexer.with_parameters(sql, written)
    return sql, lexer.parameter_count(sql)
