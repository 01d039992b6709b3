"""Measures a source's coefficients with one bounded sample query for each class of work.

Each sample counts its units of `Work` as the planner would.
"""

import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa

from plait.algebra import types
from plait.algebra.costs import COUNTING, aggregated_values
from plait.algebra.queries import COUNT_ROWS, Call, Derived, Expr, Literal, Output, Ref, Scan, Select
from plait.algebra.tables import Column, Table
from plait.sources.config import SourceConfig
from plait.sources.session import Session

LEAST_ROWS = 5000
_REPEATS = 3
_ENOUGH_SECONDS = 0.25
_CLEAR_SHARE = 0.15
"""A coefficient is left unmeasured if its work explains less than this share of the sample's time."""
_SENT_ROWS, _JOINED_ROWS, _KEYS, _ROWS_PER_GROUP = 200_000, 100_000, 5000, 8
_WIDE_BYTES, _WIDE_ROWS = 1000, 32_000
_READERS = 2
"""How many pieces of a fetch are taken to run at full speed beside each other."""
_UNLIKELY = {types.VARCHAR: "plait", types.DATE: "1971-02-03", types.TIMESTAMPTZ: "1971-02-03 00:00:00+00"}


@dataclass(frozen=True)
class Subject:
    table: Table
    rows: int
    """How many of its rows a sample reads."""
    is_whole: bool
    twin: Table
    """The same rows, for the other side of a join. MySQL cannot open a temporary table twice."""


@dataclass(frozen=True)
class _Timed:
    seconds: float
    rows: int
    bytes: int
    first: pa.RecordBatch | None


def count_rows(session: Session, table: Table, most: int, *, may_aggregate: bool) -> int:
    first = Select((), (Scan(table, "t"),), limit=most)
    if may_aggregate and session.dialect.can_run(counting := _counted(Derived(first, "s"))):
        return _number(_run(session, counting))
    return _run(session, replace(first, limit=min(most, _SENT_ROWS))).rows


def integer_key(table: Table) -> Column | None:
    """An integer column that an index can look up."""
    leading = [index[0] for index in (table.primary_key, *table.indexes) if index]
    return next((each for name in leading for each in _integers(table) if each.name == name), None)


class Sampler:
    def __init__(self, session: Session, subject: Subject, config: SourceConfig) -> None:
        self._session, self._subject, self._forbid = session, subject, config.forbid
        self._readers = min(config.max_connections, _READERS)
        self._scan = Scan(subject.table, "t")
        self._startup = self._time(Select((), (self._scan,), limit=1)).seconds
        self._found = {"startup": self._startup}

    def measure(self) -> dict[str, float]:
        """The fields of `Costs` that could be measured. `startup` includes the round trip."""
        self._scanning()
        self._link()
        self._values()
        integers = [each for each in _integers(self._subject.table) if self._session.dialect.is_exact(Ref("t", each))]
        key = integer_key(self._subject.table)
        if integers and "aggregate" not in self._forbid:
            column = key if key in integers else integers[0]
            self._aggregating(column)
            if "join" not in self._forbid:
                self._joining(column)
            if column is key and "key_filter" not in self._forbid:
                self._looking_up(column)
        return self._found

    def _scanning(self) -> None:
        table, dialect = self._subject.table, self._session.dialect
        indexed = {name for index in table.indexes for name in index}
        for column in sorted(table.columns, key=lambda each: (each.name in indexed, not types.is_integer(each.type))):
            relation, ref = self._rows_of(column)
            query = Select((), (relation,), (_rarely(ref),))
            query = query if "aggregate" in self._forbid else _counted(relation, *query.where)
            if dialect.can_run(query):
                self._solve("scan", self._time(query), self._subject.rows * 1.5)
                return

    def _link(self) -> None:
        """Measures the cost of a byte, by selecting a long constant, which takes the server almost no work."""
        wide = (Output("c", Literal("x" * _WIDE_BYTES, types.VARCHAR)),)
        timed = self._growing(lambda rows: Select(wide, (self._scan,), limit=rows), _WIDE_ROWS)
        self._solve("byte", timed, timed.bytes)

    def _values(self) -> None:
        """Measures the cost of a value. It selects narrow columns, because length is charged by the byte."""
        refs = [Ref("t", each) for each in self._subject.table.columns]
        exact = [ref for ref in refs if self._session.dialect.is_exact(ref)]
        chosen = [ref for ref in exact if ref.type != types.VARCHAR][:4] or exact[:4] or refs[:1]
        outputs = tuple(Output(f"c{place}", ref) for place, ref in enumerate(chosen))
        timed = self._growing(lambda rows: Select(outputs, (self._scan,), limit=rows, expected_rows=rows), _SENT_ROWS)
        # A sample has one connection, but a real fetch of this table may be read in pieces at once.
        pieces = self._session.split(Select(outputs, (self._scan,), expected_rows=self._subject.rows))
        units = timed.rows * len(outputs) * min(len(pieces), self._readers)
        self._solve("value", timed, units, scan=timed.rows, byte=timed.bytes)

    def _aggregating(self, column: Column) -> None:
        """Measures aggregation into many groups, none of which is returned. With few groups, pushdown always wins."""
        (relation, ref), rows = self._rows_of(column), self._subject.rows
        groups = min(rows // _ROWS_PER_GROUP, types.limits(ref.type)[1])
        group = Call("%", (ref, Literal(str(groups), ref.type)), ref.type)
        outputs = (Output("a", Call("sum", (ref,), types.HUGEINT)), Output("n", COUNT_ROWS))
        query = Select(
            outputs, (relation,), group=(group,), having=(Call("<", (COUNT_ROWS, Literal("1", types.BIGINT))),)
        )
        if self._session.dialect.can_run(query):
            # The key, the sum, the comparison and the count.
            units = aggregated_values(rows, groups, 3 + COUNTING)
            self._solve("aggregate", self._time(query), units, scan=rows)

    def _joining(self, column: Column) -> None:
        """Measures a join. One side has distinct keys, so the result has no more rows than the other side."""
        rows = min(self._subject.rows, _JOINED_ROWS)
        left, left_key = _first_rows(self._subject.table, column, rows, "a")
        (twin_column,) = (each for each in self._subject.twin.columns if each.name == column.name)
        inner, inner_key = _first_rows(self._subject.twin, twin_column, rows, "b")
        right = Derived(Select((Output("c", inner_key),), (inner,), group=(inner_key,)), "c")
        condition = Call("=", (left_key, replace(inner_key, alias="c")))
        query = replace(_counted(left, condition), relations=(left, right))
        if self._session.dialect.can_run(query):
            sides, joined = [self._time(_counted(each)) for each in (left, right)], self._time(query)
            inputs = sum(max(each.seconds - self._startup, 0) for each in sides)
            self._solve("join", joined, sum(map(_number, sides)) + 2 * _number(joined), inputs)

    def _looking_up(self, column: Column) -> None:
        ref, rows = Ref("t", column), min(self._subject.rows, _JOINED_ROWS)
        listing = self._session.read(Select((Output("c", ref),), (self._scan,), limit=rows), _ignore)
        present = sorted({key for batch in listing for key in batch.column(0).drop_null().unique().to_pylist()})
        # A column of few values would make each look-up read much of the table.
        if len(present) * 10 < rows:
            return
        listed = ",".join(map(str, sorted(random.Random(0).sample(present, min(_KEYS, len(present) // 20)))))
        # Counting another column makes the server visit each row, not only the index.
        others = [Ref("t", each) for each in self._subject.table.columns if each is not column]
        visits = [Call("max", (each,), each.type) for each in others]
        values = (COUNT_ROWS, *[each for each in visits if self._session.dialect.is_exact(each)][-1:])
        outputs = tuple(Output(f"c{place}", each) for place, each in enumerate(values))
        condition = Call("in_integers", (ref, Literal(listed, types.VARCHAR)))
        if self._session.dialect.can_run(query := Select(outputs, (self._scan,), (condition,), group=())):
            timed = self._time(query)
            self._solve("lookup", timed, listed.count(",") + 1 + _number(timed), byte=len(listed))

    def _rows_of(self, column: Column) -> tuple[Scan | Derived, Ref]:
        if self._subject.is_whole:
            return self._scan, Ref("t", column)
        return _first_rows(self._subject.table, column, self._subject.rows, "s")

    def _solve(self, name: str, timed: _Timed, units: float, other_seconds: float = 0, **other_units: float) -> None:
        others = other_seconds + sum(self._found.get(kind, 0) * amount for kind, amount in other_units.items())
        if units and (seconds := timed.seconds - self._startup - others) > _CLEAR_SHARE * timed.seconds:
            self._found[name] = seconds / units

    def _growing(self, query_for: Callable[[int], Select], most: int) -> _Timed:
        """Times ever more rows until they take long enough to measure, so that a slow link sends only a few."""
        most = min(most, self._subject.rows)
        rows = max(most // 256, 1)
        while rows < most and _run(self._session, query_for(rows)).seconds - self._startup < _ENOUGH_SECONDS / 3:
            rows = min(rows * 4, most)
        return self._time(query_for(rows))

    def _time(self, query: Select) -> _Timed:
        """Returns the quickest of a few runs, since noise only ever makes a run slower."""
        runs = [_run(self._session, query), _run(self._session, query)]
        while len(runs) < _REPEATS and runs[-1].seconds < _ENOUGH_SECONDS:
            runs.append(_run(self._session, query))
        return min(runs, key=lambda run: run.seconds)


def _run(session: Session, query: Select) -> _Timed:
    began, rows, size, first = time.perf_counter(), 0, 0, None
    with contextlib.closing(session.read(query, _ignore)) as batches:
        for batch in batches:
            rows, size, first = rows + batch.num_rows, size + batch.nbytes, first or batch
    return _Timed(time.perf_counter() - began, rows, size, first)


def _ignore(warning: object) -> None:
    """Warnings about a sample's values do not matter, because those values are never shown."""


def _number(counted: _Timed) -> int:
    assert counted.first is not None
    return int(counted.first.column(0)[0].as_py())


def _counted(relation: Scan | Derived, *conditions: Expr) -> Select:
    return Select((Output("n", COUNT_ROWS),), (relation,), conditions, group=())


def _first_rows(table: Table, column: Column, rows: int, alias: str) -> tuple[Derived, Ref]:
    query = Select((Output("c", Ref(f"{alias}0", column)),), (Scan(table, f"{alias}0"),), limit=rows)
    return Derived(query, alias), Ref(alias, Column("c", column.type))


def _integers(table: Table) -> list[Column]:
    return [column for column in table.columns if types.is_integer(column.type)]


def _rarely(ref: Ref) -> Expr:
    if types.is_integer(ref.type):
        return Call("=", (Call("%", (ref, Literal("113", ref.type)), ref.type), Literal("112", ref.type)))
    if ref.type in _UNLIKELY:
        return Call("=", (ref, Literal(_UNLIKELY[ref.type], ref.type)))
    return Call("is_null", (ref,))
