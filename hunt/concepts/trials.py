"""Has Plait translate each query with the sources and annotations in two orders, and compares with its meaning.

Planning takes several times as long as the rest, and `python -m hunt` tries it. So one DuckDB database that holds all
the tables runs each translation, and only some queries also go through Plait to the sources.
"""

import contextlib
import itertools
import random
import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

import plait
from hunt.concepts import loading, queries
from hunt.concepts.features import features
from hunt.concepts.federations import CONCEPTS, VALUES, Federation
from hunt.concepts.meaning import Meaning, comparable
from hunt.concepts.objects import Objects
from hunt.concepts.routes import Refused, Routes
from hunt.concepts.syntax import Nested, Query
from plait.cancellation import Cancellation
from plait.engine.translating import read_as_sql
from plait.sql.statements import Statement
from plait.tools.annotated import comparisons
from testbed.login import Login

SEEDS_PER_FEDERATION = 25
_REFUSAL = "^(ProgrammingError|AmbiguousRoute): .*([Nn]othing connects|several ways)"


class Finding(NamedTuple):
    seed: int
    question: str
    failure: str | None
    is_refused: bool = False
    features: Iterable[str] = ()


class _Translation(NamedTuple):
    sql: str = ""
    warnings: Sequence[str] = ()
    error: str = ""


def search(seeds: Iterable[int], kinds: Sequence[str], servers: Mapping[str, Login], every: int) -> Iterator[Finding]:
    """One seed in `every` goes to the sources. The last of each federation lists a concept's conflicts there."""
    for number, own in itertools.groupby(seeds, lambda seed: seed // SEEDS_PER_FEDERATION):
        with contextlib.ExitStack() as cleanup:
            trials = _Trials(random.Random(f"federation {number}"), kinds, servers, cleanup)
            for seed in own:
                is_last = (seed + 1) % SEEDS_PER_FEDERATION == 0
                yield trials.conflicts(seed) if is_last else trials.query(seed, goes_to_sources=seed % every == 0)


class _Trials:
    def __init__(
        self, rng: random.Random, kinds: Sequence[str], servers: Mapping[str, Login], cleanup: contextlib.ExitStack
    ) -> None:
        self._federation = federation = Federation(rng, kinds)
        self._objects, self._routes = Objects(federation), Routes(federation)
        self._metrics = metrics = queries.metrics(rng, federation)
        self._whole = cleanup.enter_context(loading.in_one_database(federation))
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="plait-hunt-")))
        urls = cleanup.enter_context(loading.loaded(federation, folder, servers))
        self._connections = [
            cleanup.enter_context(
                plait.connect(loading.write_files(federation, metrics, urls, folder / it, rng), pushdown=it)
            )
            for it in ("cost", rng.choice(["copy", "smallest", "largest"]))
        ]

    def query(self, seed: int, *, goes_to_sources: bool) -> Finding:
        query, meaning = self._drawn(rng := random.Random(seed))
        text = str(query)
        one, other = (_translated(each, text, self._whole) for each in self._connections)
        if (one.warnings, one.error) != (other.warnings, other.error):
            return Finding(seed, text, f"The order matters:\n{one._replace(sql='')}\n{other._replace(sql='')}")
        if isinstance(meaning, Refused):
            # If the query has several mistakes, the error may name any of them.
            failure = None if re.search(_REFUSAL, one.error) else f"Not refused, though {meaning}. {one.error}"
            return Finding(seed, text, failure, True, [f"refused, as {meaning}"])
        reached = features(query, meaning, self._federation)
        runs = [("Its SQL", self._whole, sql) for sql in dict.fromkeys((one.sql, other.sql))]
        if goes_to_sources:
            runs.append(("From the sources", rng.choice(self._connections), text))
            reached |= {"run on the sources", *(f"run with a source in {it}" for it in self._federation.kinds.values())}
        failure = one.error or _wrong_warnings(one.warnings)
        is_ordered = isinstance(query, Query) and bool(query.order)
        for name, database, sql in runs:
            if not failure and (found := _wrong_answer(database, sql, one.warnings, meaning.rows, is_ordered)):
                failure = f"{name}: {found}"
        if (
            not failure
            and isinstance(query, Query)
            and len(query.measures) > 1
            and (query.outer_paths or not query.counts_rows)
        ):
            failure = self._dependence(query)
            reached.add("aggregates compared with each alone")
        return Finding(seed, text, failure, features=reached)

    def _dependence(self, query: Query) -> str | None:
        """Describes an aggregate whose values change with the others. This check does not rely on `Meaning`."""

        def rows(measures: Sequence[Any]) -> list[Any]:
            text = str(Query(query.shown, query.conditions, measures, query.grouping, query.grouped))
            return self._whole.execute(_translated(self._connections[0], text, self._whole).sql).fetchall()

        together, width = rows(query.measures), len(query.shown)
        for place, measure in enumerate(query.measures, width):
            among = Counter(comparable((*row[:width], row[place])) for row in together)
            alone = Counter(comparable(rows([measure])))
            # A group that only another aggregate finds has no objects of this one.
            if alone - among or any(row[-1] for row in among - alone):
                return f"{measure} depends on the others.\nAlone: {alone - among}\nWith them: {among - alone}"
        return None

    def conflicts(self, seed: int) -> Finding:
        rng = random.Random(seed)
        concept, connection = rng.choice(CONCEPTS), rng.choice(self._connections)
        right = list(self._objects.conflicts(concept))
        try:
            failure = _difference(list(_conflicts(connection, concept)), right)
        except Exception as error:
            failure = _told(error)
        return Finding(seed, f"plait conflicts {concept}", failure, features=["conflicts" if right else "no rows"])

    def _drawn(self, rng: random.Random) -> tuple[Query | Nested, Meaning | Refused]:
        """A query and its meaning. Most queries without rows are drawn again, since they show few mistakes."""
        while True:
            query = queries.query(rng, self._federation, self._metrics)
            try:
                meaning = Meaning(query, self._objects, self._routes)
            except Refused as refusal:
                meaning = refusal
            if (isinstance(meaning, Meaning) and meaning.rows) or rng.random() < 0.2:
                return query, meaning


def _translated(connection: plait.Connection, query: str, whole: duckdb.DuckDBPyConnection) -> _Translation:
    def binds(statement: Statement) -> bool:
        with contextlib.suppress(duckdb.Error):
            return whole.sql(statement.text) is not None
        return False

    catalog, said = connection._runner.catalog.for_one_query(), []
    try:
        return _Translation(read_as_sql(query, catalog, Cancellation(), said.append, binds).text, said)
    except Exception as error:
        return _Translation(error=_told(error))


def _wrong_warnings(said: Sequence[str]) -> str | None:
    doubts = [
        each
        for each in said
        if not re.search(r"otherwise than by|not that of the outer query|count\(\*\)|combination", each)
    ]
    return f"Needless warnings: {doubts}" if doubts else None


def _wrong_answer(database: Any, sql: str, said: Sequence[str], right: Sequence[Any], is_ordered: bool) -> str | None:
    """Describes what is wrong with the answer, if anything is. `said` holds the warnings that are expected."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", plait.Warning)
        try:
            rows = database.execute(sql).fetchall()
        except Exception as error:
            return _told(error)
    unexpected = (f"Warning: {each.message}" for each in caught if str(each.message) not in said)
    return next(unexpected, None) or _difference(rows, right, is_ordered=is_ordered)


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _conflicts(connection: plait.Connection, concept: str) -> Iterator[tuple[str, dict[str, Any], Any]]:
    for comparison in connection._use(comparisons, concept):
        for row in connection.execute(comparison.sql).fetchall():
            for each in (it for it in comparison.conflicts(row) if it.attribute.partition(".")[2] in VALUES):
                versions = {source: _parsed(text) for source, text in each.versions.items()}
                yield each.attribute, versions, _parsed(each.winner)


def _parsed(text: str | None) -> float | str | None:
    return float(text) if text and text[0].isdigit() else text


def _difference(found: Sequence[Any], right: Sequence[Any], *, is_ordered: bool = False) -> str | None:
    ours, theirs = Counter(comparable(found)), Counter(comparable(right))
    if ours != theirs:
        return (
            f"Wrong rows.\nExtra:   {[*(ours - theirs).elements()][:9]}\nMissing: {[*(theirs - ours).elements()][:9]}"
        )
    return f"Wrong order: {found[:9]}" if is_ordered and comparable(found) != comparable(right) else None
