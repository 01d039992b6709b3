"""Makes a failing case small: its query, then its tables, layout, columns and rows. It keeps the same symptom."""

import contextlib
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace

import duckdb

from hunt import loading
from hunt.changes import Change
from hunt.federations import Column, Federation, Table
from hunt.parameters import statement
from hunt.reruns import after_changes, first_failure, with_values
from hunt.trees import ORDER, Node, smaller
from hunt.trials import Answer, Failed, Trials, opened
from hunt.values import declarations
from hunt.ways import SETTINGS, Way


@dataclass(frozen=True)
class Case:
    federation: Federation
    query: Node
    failure: Failed
    changes: tuple[Change, ...] = ()


def shrunk(case: Case, servers: loading.Servers, seconds: float) -> Case:
    """The smallest case found in about `seconds`. The query shrinks first, since other tables must be loaded anew."""
    deadline = time.monotonic() + seconds

    def fails(candidate: Case, trials: Trials | None = None) -> bool:
        """Whether the candidate fails with the same symptom. If so, it becomes the case."""
        nonlocal case
        verdict = failure_of(candidate, servers, trials)
        if is_same := isinstance(verdict, Failed) and verdict.symptom == case.failure.symptom:
            case = replace(candidate, failure=verdict)
        return is_same

    def descend(candidates: Callable[[Case], Iterable[Case]], trials: Trials | None = None) -> None:
        """Goes on from the place of the last success, since the candidates before it will mostly pass again."""
        place = 0
        while found := list(candidates(case))[place:]:
            tried = (offset for offset, each in enumerate(found) if time.monotonic() < deadline and fails(each, trials))
            if (offset := next(tried, None)) is None:
                return
            place += offset

    before = None
    while before != (before := (case.federation, case.query, case.changes)) and time.monotonic() < deadline:
        with opened(case.federation, servers) as trials:
            way = case.failure.way
            plain = [Way(each, keeps_plan=way.keeps_plan) for each in SETTINGS[way.keeps_plan : 3]]
            ways = [*plain, replace(way, encoding="list", is_shared=True)]
            any(fails(replace(case, failure=replace(case.failure, way=each)), trials) for each in ways)
            descend(_with_fewer_runs, trials)
            descend(lambda it: (replace(it, query=each) for each in dict.fromkeys(smaller(it.query))), trials)
        descend(_on_simpler_federations)
    return case


def failure_of(case: Case, servers: loading.Servers, trials: Trials | None = None) -> Failed | None:
    """Runs the case again. `trials` saves loading the case's federation."""
    way = case.failure.way
    if case.changes:
        return first_failure(after_changes(case.federation, servers, case.query, way, case.changes))
    with contextlib.nullcontext(trials) if trials else opened(case.federation, servers) as loaded:
        if not way.keeps_plan:
            return verdict if isinstance(verdict := loaded.judge(case.query, [way]), Failed) else None
        loaded.connection.refresh()  # The plans of earlier candidates must play no part.
        return first_failure(with_values(loaded, case.query, way))


def _with_fewer_runs(case: Case) -> Iterator[Case]:
    numbers = range(case.query.count_variants())
    for kept in itertools.combinations(numbers, len(numbers) - 1) if len(numbers) > 1 else ():
        yield replace(case, query=case.query.variant(*kept))
    for changes in itertools.combinations(case.changes, len(case.changes) - 1) if case.changes else ():
        yield replace(case, changes=changes)


def _on_simpler_federations(case: Case) -> Iterator[Case]:
    changed = " ".join(f"{each.table} {each.column}" for each in case.changes)
    for federation in _simpler(case.federation, f"{case.query} {changed}"):
        if federation != case.federation:
            yield replace(case, federation=federation)


def _simpler(federation: Federation, sql: str) -> Iterator[Federation]:
    words = set(re.findall(r"\w+", sql))
    named = [table for table in federation.tables if table.name in words]
    yield replace(federation, tables=tuple(_with_columns(table, words) for table in named))
    yield replace(federation, tables=tuple(named))
    yield Federation(federation.tables)
    for place, table in enumerate(federation.tables):
        for other in _simpler_tables(table):
            yield replace(federation, tables=(*federation.tables[:place], other, *federation.tables[place + 1 :]))


def _with_columns(table: Table, words: set[str]) -> Table:
    """The table without the columns that neither the query nor a fragment's condition names."""
    conditions = "" if isinstance(table.home, str) else " ".join(each.where for each in table.home)
    needed = {"id", *words, *re.findall(r"\w+", conditions)}
    return table.without(*(column.name for column in table.columns if column.name not in needed))


def _simpler_tables(table: Table) -> Iterator[Table]:
    yield replace(table, home="duckdb")
    yield replace(table, is_view=False)
    if not isinstance(table.home, str):
        able = (kind for kind in table.sources if all(declarations(kind, each.type) for each in table.columns))
        yield from (replace(table, home=kind) for kind in dict.fromkeys(able))
    yield replace(table, key=(), columns=tuple(Column(each.name, each.type, each.variant) for each in table.columns))
    size = len(table.rows)
    while size:
        yield from (
            replace(table, rows=table.rows[:at] + table.rows[at + size :]) for at in range(0, len(table.rows), size)
        )
        size //= 2


def as_test(case: Case, name: str) -> str:
    """The source of a test for tests/hunt/, whose fixtures it uses."""
    sql, way, is_ordered = str(case.query), _code(case.failure.way), case.query.has(ORDER)
    head = f"    federation = {_code(case.federation)}\n"
    if case.failure.way.keeps_plan:
        texts = [str(case.query.variant(number)) for number in range(case.query.count_variants())]
        options = f", changes={_code(case.changes)}" * bool(case.changes) + ", is_ordered=True" * is_ordered
        check = f"failure = rerun_failure(federation, queries, {way}{options})\n    assert not failure, failure"
        return f"def test_{name}(rerun_failure):\n{head}    queries = {texts}\n    {check}\n"
    try:
        with loading.oracle(case.federation) as oracle:
            rows = Answer([], oracle.execute(*statement(sql)).fetchall()).texts(is_ordered=is_ordered)
        fixture, check = "answer", f"assert answer(federation, sql, {way}{', is_ordered=True' * is_ordered}) == {rows}"
    except duckdb.Error:
        fixture, check = "load", f"with pytest.raises(plait.Error):\n        load(federation).run(sql, {way})"
    return f"def test_{name}({fixture}):\n{head}    sql = {sql!r}\n    {check}\n"


def _code(value: object) -> str:
    """Like `repr`, without the fields that have their defaults."""
    if is_dataclass(value):
        given = (each for each in fields(value) if getattr(value, each.name) != each.default)
        texts = (f"{each.name}=" * (each.default is not MISSING) + _code(getattr(value, each.name)) for each in given)
        return f"{type(value).__name__}({', '.join(texts)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(_code, value))}{',' * (len(value) == 1)})"
    return repr(value)
