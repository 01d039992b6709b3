"""The names that can be completed. No method waits for a source: what is not known yet is asked for in a thread."""

import concurrent.futures
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from plait.algebra.tables import TableName, fold
from plait.cancellation import Cancellation, in_thread
from plait.catalog.concepts import Concepts
from plait.catalog.source import Contents, Source
from plait.cli.shell import vocabulary
from plait.embedded import quote_name
from plait.engine.runner import QueryRunner
from plait.sql.binder import Columns
from plait.tools.annotated import terms_of

_AT_ONCE = 8
"""At most this many requests run at once, so that unresponsive sources do not take every connection."""
_CLOSING_SECONDS = 0.5


class Names:
    def __init__(self, runner: QueryRunner, arrived: Callable[[], None]) -> None:
        """`arrived` is called from another thread, when more is known."""
        self._runner, self.catalog, self._arrived = runner, runner.catalog, arrived
        self._cancellation, self._turns = Cancellation(), threading.Semaphore(_AT_ONCE)
        self._functions = in_thread(vocabulary.functions)
        self._basis: Concepts | None = None
        self._asked: dict[Hashable, concurrent.futures.Future[None]] = {}
        """The requests that are running or have failed. None is repeated, as failed logins can lock an account."""
        self._own: dict[str, Columns] = {}
        self.attributes: dict[str, str | None] = {}
        """Each attribute's name, and the concept that it refers to, if any."""
        self.metrics: list[str] = []
        self.descriptions: dict[str, str] = {}
        """By the folded name of a concept, an attribute or a metric."""

    def update(self) -> None:
        """Starts afresh if sources were attached, detached or refreshed."""
        if (concepts := self.catalog.concepts) is not self._basis:
            self._basis, self._asked, self._own = concepts, {}, {}
            self.attributes = {name: places[0].term.refers for name, places in concepts.schema.attributes().items()}
            self.metrics = [metric.name for metric, *_ in concepts.schema.metrics.values()]
            self.descriptions = {fold(each.name): each.description for each in terms_of(concepts.schema)}

    def functions(self) -> Iterable[str]:
        return self._functions.result() if self._functions.done() else ()

    def contents(self, source: Source) -> Contents | None:
        if (contents := source.listed) is None:
            self._ask(source, lambda: bool(source.contents(self._cancellation)))
        return contents

    def columns(self, path: tuple[str, ...]) -> Columns:
        name, catalog = fold(path[-1]), self.catalog
        if (own := catalog.own(path)) is not None and own is catalog.temporary_tables.get(name):
            return tuple((column.name, column.type) for column in catalog.temporary_tables[name].columns)
        if own is not None or (len(path) == 1 and catalog.view(name) is not None):
            if name not in self._own:
                self._ask(name, lambda: self._bind(name))
            return self._own.get(name, ())
        return tuple(column for source, table in self._tables(path) for column in self._stored(source, table))

    def close(self) -> None:
        self._cancellation.cancel()
        running: list[concurrent.futures.Future[Any]] = [self._functions, *self._asked.copy().values()]
        concurrent.futures.wait(running, _CLOSING_SECONDS)

    def _tables(self, path: tuple[str, ...]) -> Iterable[tuple[Source, TableName]]:
        *qualifiers, name = map(fold, path)
        for source in filter(None, [self.catalog.attached(path[0])]) if qualifiers else self.catalog.sources:
            if (contents := self.contents(source)) is None:
                continue
            if len(qualifiers) > 1:
                found = contents.in_schema(qualifiers[1], name)
            else:
                found = contents.by_default(name) or contents.by_default(name.removeprefix(f"{fold(source.name)}_"))
            yield from ((source, table) for table in found)

    def _stored(self, source: Source, name: TableName) -> Columns:
        if not (known := source.known([name])):
            self._ask((source, name), lambda: bool(source.tables([name], self._cancellation)))
        return tuple((column.name, column.type) for table in known for column in table.columns)

    def _bind(self, name: str) -> bool:
        self._own[name] = self._runner.columns(f"FROM {quote_name(name)}", self._cancellation, lambda _: None) or ()
        return True

    def _ask(self, question: Hashable, learn: Callable[[], bool]) -> None:
        """Runs `learn` in a thread. A failure is not reported, since a query on that source will report it."""
        asked = self._asked

        def work() -> None:
            with self._turns:
                self._cancellation.check()
                has_learned = learn()
            if has_learned:
                is_noted.wait()
                del asked[question]
                self._arrived()

        if question not in asked:
            is_noted = threading.Event()
            asked[question] = in_thread(work)
            is_noted.set()
