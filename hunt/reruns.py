"""Runs a query again on an engine that has kept its plan: with other values, or after the federation has changed."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import plait
from hunt import loading
from hunt.changes import ATTACH, DETACH, DUPLICATE, HIDE, REFRESH, STORE, UNHIDE, Change
from hunt.federations import Federation, Table
from hunt.trees import Node
from hunt.trials import TIMEOUT_SECONDS, Answer, Failed, Skipped, Trials, Verdict
from hunt.ways import Way

NO_CHANGE = "no change"
_OUTDATED = Skipped("an engine without kept plans gives the same outdated answer or error")


@dataclass(frozen=True)
class Rerun:
    verdict: Verdict
    reused_plan: bool
    after: str = ""
    """The action of the change that came just before it."""


def first_failure(runs: Iterator[Rerun]) -> Failed | None:
    with contextlib.closing(runs):
        return next((each.verdict for each in runs if isinstance(each.verdict, Failed)), None)


def with_values(trials: Trials, query: Node, way: Way) -> Iterator[Rerun]:
    """Runs each variant of the query, in order."""
    for number in range(query.count_variants()):
        verdict = trials.judge(query.variant(number), [way])
        yield Rerun(_placed(verdict, f"variant {number}", trials), trials.reused_plan)


def after_changes(
    federation: Federation, servers: loading.Servers, query: Node, way: Way, changes: Sequence[Change]
) -> Iterator[Rerun]:
    """Runs the query on each of two connections, at first and after each change. It loads a federation of its own."""
    with contextlib.ExitStack() as cleanup:
        changing = _Changing(federation, servers, cleanup)
        for number, change in enumerate([None, *changes]):
            if change:
                changing.apply(change)
            for connection in range(2):
                verdict, trials = changing.judge(query, way, connection), changing.trials[connection]
                verdict = _placed(verdict, f"connection {connection} after {number} changes", trials)
                yield Rerun(verdict, trials.reused_plan, change.action if change and not connection else NO_CHANGE)


def _placed(verdict: Verdict, place: str, trials: Trials) -> Verdict:
    if not isinstance(verdict, Failed):
        return verdict
    return replace(verdict, detail=f"In {place}{', with a kept plan' * trials.reused_plan}: {verdict.detail}")


class _Changing:
    """Two engines that go through the same changes. The second never reuses a plan, and shows what Plait can know.

    Until `refresh()`, Plait may go by the columns that it has seen. It must then answer as the second engine does.
    """

    def __init__(self, federation: Federation, servers: loading.Servers, cleanup: contextlib.ExitStack) -> None:
        self._tables = {table.name: table for table in federation.tables}
        self._oracle = cleanup.enter_context(loading.oracle(federation))
        self._sources = cleanup.enter_context(loading.Sources(federation, self._oracle, servers))
        engines = [cleanup.enter_context(plait.Engine(self._sources.file, timeout=TIMEOUT_SECONDS)) for _ in range(2)]
        self.trials, self._twins = [], []
        for cursor in (self._oracle.cursor(), self._oracle.cursor()):
            self.trials.append(Trials(cursor, engines[0].connect()))
            self._twins.append(Trials(cursor, engines[1].connect()))
        self._attached = set(federation.sources)
        self._is_outdated = False
        self._numbers = itertools.count()

    def judge(self, query: Node, way: Way, connection: int) -> Verdict:
        ours, twin = self.trials[connection], self._twins[connection]
        verdict = ours.judge(query, [way])
        # A CTE with a new name makes the query one that the engine has never seen.
        unused = f"unused_{next(self._numbers)} AS (SELECT 1)"
        sql = re.sub(
            r"^(WITH (RECURSIVE )?)?", lambda it: f"{it[0]}{unused}, " if it[0] else f"WITH {unused} ", str(query)
        )
        with contextlib.suppress(plait.Error, plait.Warning):
            twin.run(sql, way)
        assert not twin.reused_plan
        may_differ = self._is_outdated or self._attached != {
            kind for it in self._tables.values() for kind in it.sources
        }
        is_alike = _comparable(ours.outcome) == _comparable(twin.outcome)
        return _OUTDATED if isinstance(verdict, Failed) and may_differ and is_alike else verdict

    def apply(self, change: Change) -> None:
        table, engines = self._tables[change.table], (self.trials[0].connection, self._twins[0].connection)
        source, changed = table.sources[0], change.applied_to(table)
        if change.action in (HIDE, UNHIDE):
            self._set_temporary_table(change, changed)
        if change.action == REFRESH:
            self._is_outdated = False
            for each in engines:
                each.refresh()
        if change.action in (DETACH, ATTACH):
            for name, each in itertools.product(self._attached & {source, "duplicate"}, engines):
                each.detach(name)
            self._attached -= {source, "duplicate"}
        if change.action == DUPLICATE and "duplicate" not in self._attached:
            self._attach("duplicate", source)
        if change.action in (DETACH, DUPLICATE):
            # The query should now be refused. Where it is not, the second engine must agree.
            self._oracle.execute(f"DROP TABLE IF EXISTS {table.name}")
        if change.action in (STORE, ATTACH):
            self._tables[table.name] = changed
            self._is_outdated |= change.action == STORE and bool(change.column)
            loading.into_oracle(self._oracle, changed)
            if change.action == ATTACH:
                self._attach(source, source)
            self._sources.replace(changed)

    def _attach(self, name: str, kind: str) -> None:
        for table in self._tables.values():
            loading.into_oracle(self._oracle, table)
        entry = self._sources.new_source(kind, list(self._tables.values()))
        self._attached.add(name)
        for each in (self.trials[0], self._twins[0]):
            each.connection.attach(name, entry)

    def _set_temporary_table(self, change: Change, table: Table) -> None:
        ours, twin = self.trials[change.connection], self._twins[change.connection]
        if change.action == UNHIDE:
            if ours.oracle.execute("FROM duckdb_tables() WHERE temporary AND table_name = ?", [table.name]).fetchall():
                for each in (ours.oracle, ours.connection, twin.connection):
                    each.execute(f"DROP TABLE {table.name}")
            return
        loading.into_oracle(self._oracle, replace(table, name="temporary_rows", home="duckdb"))
        ours.oracle.execute(f"CREATE OR REPLACE TEMP TABLE {table.name} AS FROM temporary_rows")
        for each in (ours, twin):
            each.connection.register(table.name, self._oracle.table("temporary_rows").to_arrow_table())


def _comparable(outcome: Answer | type[Exception] | None) -> object:
    return (outcome.columns, outcome.texts()) if isinstance(outcome, Answer) else outcome
