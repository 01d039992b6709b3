"""Makes a failing case small: its query, then its tables, layout, columns and rows. It keeps the same symptom."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from typing import TypeVar

import duckdb

from hunt import loading
from hunt.federations import Column, Federation, Table
from hunt.parameters import parameters
from hunt.trees import ORDER, Node, smaller
from hunt.trials import Answer, Failed, opened
from hunt.values import declarations
from hunt.ways import SETTINGS, Way

_Shrunk = TypeVar("_Shrunk")


@dataclass(frozen=True)
class Case:
    federation: Federation
    query: Node
    failure: Failed


def shrunk(case: Case, servers: loading.Servers, seconds: float) -> Case:
    """The smallest that is found in about that time. Another query costs little, but other tables must be loaded."""
    deadline = time.monotonic() + seconds

    def keep(verdict: object, federation: Federation, query: Node) -> bool:
        nonlocal case
        if is_same := isinstance(verdict, Failed) and verdict.symptom == case.failure.symptom:
            case = Case(federation, query, verdict)
        return is_same

    def descend(candidates: Callable[[], list[_Shrunk]], fails: Callable[[_Shrunk], bool]) -> None:
        """Goes on from the place of the last success, since what came before it will mostly pass again."""
        place = 0
        while found := candidates()[place:]:
            tried = (offset for offset, each in enumerate(found) if time.monotonic() < deadline and fails(each))
            if (offset := next(tried, None)) is None:
                return
            place += offset

    def fails_on(federation: Federation) -> bool:
        with opened(federation, servers) as trials:
            return keep(trials.judge(case.query, [case.failure.way]), federation, case.query)

    before = None
    while before != (before := (case.federation, case.query)) and time.monotonic() < deadline:
        with opened(case.federation, servers) as trials:
            ways = [*map(Way, SETTINGS[:3]), replace(case.failure.way, encoding="list", is_shared=True)]
            any(keep(trials.judge(case.query, [way]), case.federation, case.query) for way in ways)
            descend(
                lambda: list(dict.fromkeys(smaller(case.query))),
                lambda query: keep(trials.judge(query, [case.failure.way]), case.federation, query),
            )
        descend(
            lambda: [each for each in _simpler(case.federation, str(case.query)) if each != case.federation], fails_on
        )
    return case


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
    """Without those that neither the query nor a fragment names."""
    conditions = "" if isinstance(table.home, str) else " ".join(each.where for each in table.home)
    needed = {"id", *words, *re.findall(r"\w+", conditions)}
    return table.without(*(column.name for column in table.columns if column.name not in needed))


def _simpler_tables(table: Table) -> Iterator[Table]:
    yield replace(table, home="duckdb")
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
    """For tests/hunt/, whose fixtures it uses."""
    sql, way, is_ordered = str(case.query), _code(case.failure.way), case.query.has(ORDER)
    try:
        with loading.oracle(case.federation) as oracle:
            rows = Answer([], oracle.execute(sql, parameters(sql)).fetchall()).texts(is_ordered=is_ordered)
        fixture, check = "answer", f"assert answer(federation, sql, {way}{', is_ordered=True' * is_ordered}) == {rows}"
    except duckdb.Error:
        fixture, check = "load", f"with pytest.raises(plait.Error):\n        load(federation).run(sql, {way})"
    return f"def test_{name}({fixture}):\n    federation = {_code(case.federation)}\n    sql = {sql!r}\n    {check}\n"


def _code(value: object) -> str:
    """Like `repr`, without the fields that have their defaults."""
    if is_dataclass(value):
        given = (each for each in fields(value) if getattr(value, each.name) != each.default)
        texts = (f"{each.name}=" * (each.default is not MISSING) + _code(getattr(value, each.name)) for each in given)
        return f"{type(value).__name__}({', '.join(texts)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(_code, value))}{',' * (len(value) == 1)})"
    return repr(value)
