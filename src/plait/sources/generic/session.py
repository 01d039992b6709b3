"""A session of the generic tier: its transaction, its tables, and what it does when a statement is refused."""

import contextlib
import functools
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Ref, Scan, Select
from plait.algebra.tables import Column, ForeignKey, Listing, NativeName, Table, TableName, distinct_names
from plait.sources import decoding, learning, native
from plait.sources.config import SourceConfig
from plait.sources.dialect import Inexact
from plait.sources.generic import probes
from plait.sources.generic.dialect import GenericDialect
from plait.sources.generic.driver import Described, Driver, GenericType
from plait.sources.generic.values import decoded
from plait.sources.session import Warn, Workspace
from plait.sources.stoppable import StoppableSession

_SHORT_ROWS = 1000
_ASSUMED_GROUPS = 200
"""What PostgreSQL estimates for a column of which it has no statistics."""
_MOST_REMEMBERED = 256
_dialects: dict[object, GenericDialect] = {}
"""By source, so that only its first connection runs the probes."""


class GenericSession(StoppableSession):
    dialect: GenericDialect

    def __init__(self, connect: Callable[[SourceConfig], Driver], config: SourceConfig, workspace: Workspace) -> None:
        super().__init__(config)
        self._has_begun = self._is_open = False
        try:
            self._driver = driver = connect(config)
        except errors.Error:
            raise
        except Exception as error:
            raise config.unconnected("", _reason(error)) from None
        try:
            for statement in driver.facts.opening:
                self._tried(functools.partial(driver.execute, statement))
            key = config.url, config.folder, driver.route, driver.facts.name
            if (dialect := _dialects.get(key)) is None:
                traits = probes.learn(self._answer, driver.facts, driver.spelling)
                facts = replace(driver.facts, beginning=self._beginning())
                dialect = GenericDialect(facts, driver.spelling, traits, driver.route)
                if len(_dialects) > _MOST_REMEMBERED:
                    _dialects.clear()
            self.dialect = _dialects[key] = dialect
        except BaseException:
            self.close()
            raise

    def list_tables(self) -> Listing:
        with self._asking():
            names = tuple(TableName(self.config.name, *each) for each in self._driver.tables())
            return Listing(names, self._driver.default_schemas())

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        present = set(self.list_tables().tables)
        with self._asking():
            found = {name: self._driver.describe(name.schema, name.name) for name in names if name in present}
        return [self._with_statistics(self._table(name, each), each) for name, each in found.items()]

    def describe_native(self, name: NativeName) -> Table:
        text = native.statement(name, self.dialect.parameter)
        with self._asking():
            self._open()
            try:
                fields = self._driver.describe_query(f"({text}\n)")
            except Exception as error:
                if self._driver.is_lost(error):
                    raise
                raise native.refused(name, _reason(error), self.config) from None
        native.check_columns(name, [each.name for each in fields])
        return replace(self._table(name, Described("", fields, ("", ""), is_view=True)), definition=text)

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        return [*map(self._estimate, queries)]

    def ping(self) -> None:
        with self._asking():
            self._driver.rows(f"SELECT 1{self._driver.spelling.without_table}")

    def begin(self, snapshot: str | None = None) -> None:
        self._has_begun = True

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        if query.limit == 0:
            return
        statement, values = self.dialect.statement(query), [output.value for output in query.outputs]
        is_short = query.group == () or (query.limit is not None and query.limit <= _SHORT_ROWS)
        decode = functools.partial(decoded, query=query, source=self.config.name)
        with self._time_limit(), self._asking(query):
            self._open()
            with contextlib.closing(self._driver.batches(statement, is_short=is_short)) as batches:
                for batch in batches:
                    self.raise_if_stopped()
                    columns = learning.decode_columns(decode, batch[: len(values)], values)
                    try:
                        yield decoding.batch_of(query, columns, len(batch[0]))
                    except GeneratorExit:
                        # Some drivers would read all the other rows first.
                        if not is_short:
                            self.cancel()
                        raise

    def end(self) -> None:
        self._has_begun = False
        if self._is_open and self.is_usable():
            with self._asking():
                pass  # Leaving it rolls the transaction back.

    def close(self) -> None:
        self._retire()
        with contextlib.suppress(Exception):
            self._driver.close()

    def _interrupt(self) -> None:
        with contextlib.suppress(Exception):
            self._driver.cancel()

    def _beginning(self) -> tuple[str, ...]:
        def succeeds(*statements: str) -> bool:
            for each in statements:
                self._driver.execute(each)
            return True

        kept: tuple[str, ...] = ()
        for statement in self._driver.facts.beginning:
            self._tried(self._driver.rollback)
            kept += (statement,) * bool(self._tried(functools.partial(succeeds, *kept, statement)))
        return kept

    def _open(self) -> None:
        if not self._is_open:
            self._driver.rollback()
            self._is_open = True
            for statement in self.dialect.facts.beginning:
                self._driver.execute(statement)

    @contextlib.contextmanager
    def _asking(self, query: Select | None = None) -> Iterator[None]:
        """Translates errors, and outside a snapshot ends the transaction. A stopped driver may just return."""
        self.raise_if_stopped()
        try:
            if self._has_begun:
                self._open()
            yield
            if not self._has_begun:
                self._is_open = False
                self._driver.rollback()
        except Exception as error:
            self.raise_if_stopped()
            translated = self._translated(error, query)
            self._retire("failed")
            raise translated from None
        self.raise_if_stopped()

    def _translated(self, error: Exception, query: Select | None) -> errors.Error:
        """Whatever a database refuses to compute, such as a sum that overflows, Plait can compute itself."""
        if isinstance(error, errors.Widened | errors.OperationalError):
            return error
        if not isinstance(error, errors.Error) and self._driver.is_lost(error):
            return self.config.lost(_reason(error))
        message = f'Source "{self.config.name}" failed: {_reason(error)}.'
        if query is not None and _computes(query, counts_filters=not isinstance(error, errors.Error)):
            return self.config.error(errors.TooLarge, message)
        return error if isinstance(error, errors.Error) else self.config.error(errors.OperationalError, message)

    def _tried(self, ask: Callable[[], Any]) -> Any:
        """The answer, or None after a refusal. That may spoil a transaction, so nothing is tried in a snapshot."""
        if self._has_begun:
            return None
        with self._asking():
            try:
                return ask()
            except Exception as error:
                if isinstance(error, errors.OperationalError) or self._driver.is_lost(error):
                    raise
        return None

    def _answer(self, query: str) -> list[tuple[Any, ...]] | None:
        rows: list[tuple[Any, ...]] | None = self._tried(functools.partial(self._driver.rows, query))
        return rows

    def _estimate(self, query: Select) -> float | None:
        # Planning a native query may run its functions, and there is no read-only transaction here.
        explain = "" if isinstance(query.scans()[0].table.name, NativeName) else self._driver.facts.explain
        plan = explain and self._answer(explain + self.dialect.statement(query))
        found = re.search(r"rows=(\d+)", str(plan[0][0])) if plan else None
        return float(found[1]) if found and not (query.group and int(found[1]) == _ASSUMED_GROUPS) else None

    def _table(self, name: TableName, described: Described) -> Table:
        is_enforced = self._driver.facts.enforces_keys and not described.is_view
        stored = [each.name for each in described.fields]
        shown = dict(zip(stored, distinct_names(each or "_" for each in stored), strict=True))
        columns = []
        for each in described.fields:
            digits = (0, 0) if each.learns_scale else None
            how = each.spelled, each.is_padded, each.length, each.conversion
            storage = GenericType(name, str(each.name), each.kind, "", False, "", digits, *how)
            columns.append(
                Column(str(shown[each.name]), each.type, each.nullable or not is_enforced, storage, each.comment)
            )

        def named(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(str(shown[each]) for each in names) if shown.keys() >= set(names) else ()

        return Table(
            name,
            tuple(columns),
            named(described.primary_key) if is_enforced else (),
            tuple(
                ForeignKey(named(own), replace(name, name=other), tuple(referenced))
                for own, other, referenced in described.foreign_keys
                if named(own)
            ),
            is_view=described.is_view,
            indexes=tuple(filter(None, map(named, [described.primary_key, *described.indexes]))),
            layout=described.spelled,
        )

    def _with_statistics(self, table: Table, described: Described) -> Table:
        def first_values(template: str) -> list[Any]:
            with contextlib.suppress(Inexact):
                schema, name = map(self.dialect.text, described.stored_names)
                rows = template and self._answer(template.format(schema=schema, table=name))
                return [it.decode() if isinstance(it, bytes) else it for it, *_ in rows or () if it is not None]
            return []

        facts, names = self._driver.facts, {column.name for column in table.columns}
        listed = [tuple(each.split(", ")) for each in first_values("" if described.indexes else facts.indexes)]
        indexes = tuple(dict.fromkeys([*table.indexes, *filter(names.issuperset, listed)]))
        columns = (
            replace(it, storage=it.storage and replace(it.storage, table_indexes=indexes)) for it in table.columns
        )
        rows = next((float(each) for each in first_values(facts.rows) if float(each) > 0), None)
        return replace(table, columns=tuple(columns), indexes=indexes, rows=rows)


def _computes(query: Select, *, counts_filters: bool) -> bool:
    is_scan = len(query.relations) == 1 and isinstance(query.relations[0], Scan) and query.group is None
    are_columns = all(isinstance(output.value, Ref) for output in query.outputs)
    return not (is_scan and are_columns) or (counts_filters and bool(query.where or query.order))


def _reason(error: Exception) -> str:
    """SQLAlchemy's own errors would repeat the statement."""
    return str(getattr(error, "orig", None) or error).strip().rstrip(".")[:1000] or type(error).__name__
