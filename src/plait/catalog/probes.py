"""Estimates rows from the first rows of a table, where a source has no statistics. Only counts leave the source."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from plait.algebra import types
from plait.algebra.functions.json import PATH_OPS
from plait.algebra.queries import (
    COUNT_ROWS,
    Call,
    Derived,
    Expr,
    Literal,
    Output,
    Ref,
    Scan,
    Select,
    calls,
    combine,
    free_refs,
    substitute,
)
from plait.algebra.tables import Column, Table
from plait.sources.file_sets import FileSet, ReadsFiles
from plait.sources.session import Session

SAMPLE_ROWS = 2000
SAMPLE_FILES = 16
COUNTED_ROWS = 200_000
"""A table of unknown size is counted up to this many rows. A longer one is assumed to have five times as many."""
_SKEW, _LEAST_SKEWED_ROWS = 4, 20
"""A value stands out if the sample has it 4 times as often as the average value, and in at least 20 rows."""


def probe(session: Session, table: Table, queries: Sequence[Select]) -> dict[Select, float]:
    """Answer the planner's questions about one table. `Sources.rows` describes their forms."""
    scan = queries[0].scans()[0]
    if table.files <= 1 or table.rows is None or not isinstance(session, ReadsFiles):
        return _from_sample(session, scan, table.rows, queries)
    # A table's first rows lie in one partition, and a scan opens each of its files before it gives a row.
    needed = {where: session.files(Select((), (scan,), where), scan) for where in {each.where for each in queries}}
    alike: dict[FileSet, list[Select]] = defaultdict(list)
    for query in queries:
        alike[needed[query.where]].append(query)
    answers = dict.fromkeys(alike.pop(FileSet(()), ()), 0.0)
    for part, group in alike.items():
        first = replace(scan, part=FileSet(part.files[:SAMPLE_FILES]))
        rows = table.rows * len(part.files) / table.files
        answers |= _from_sample(session, first, rows, group, is_whole=len(part.files) <= SAMPLE_FILES)
    return answers


def _from_sample(
    session: Session, scan: Scan, rows: float | None, queries: Sequence[Select], *, is_whole: bool = True
) -> dict[Select, float]:
    """Count over a sample of the scan, and scale up to `rows`. `is_whole` says that the scan covers all those rows."""
    skews = [query for query in queries if query.outputs]
    queries = [query for query in queries if not query.outputs]
    counts = {query: count for query in queries if (count := _count_for(query)) and session.dialect.is_exact(count)}
    found = _measure(session, scan, [COUNT_ROWS, *counts.values()], SAMPLE_ROWS)
    sampled = found[COUNT_ROWS]
    largest = {query: _largest_group(session, scan, query.group[0]) for query in skews if query.group}
    if sampled < SAMPLE_ROWS and is_whole:
        return largest | {
            query: found[counts.get(query, COUNT_ROWS)]
            for query in queries
            if query in counts or not (query.where or query.group)
        }
    answers = {}
    if rows is None:
        rows = _measure(session, scan, [COUNT_ROWS], COUNTED_ROWS)[COUNT_ROWS]
        rows *= 5 if rows == COUNTED_ROWS else 1
        answers[Select((), (scan,))] = rows
    scale = max(rows / max(sampled, 1), 1)
    answers |= {query: size * scale for query, size in largest.items()}
    unsure = [count for query, count in counts.items() if query.group and 50 < found[count] < 0.999 * sampled]
    fewer = _measure(session, scan, unsure, int(sampled) // 4) if unsure else {}
    for query, count in counts.items():
        if query.where and not found[count] and calls(query.where, "<", "<=", ">", ">="):
            continue  # Tables are often in date or id order, so later rows may match where the first do not.
        if query.where:
            answers[query] = max(found[count], 0.3) * scale
        elif count in fewer and calls([count], "json_piece"):
            answers[query] = _equally_common(found[count], sampled)
        elif count in fewer:
            # Assume that the distinct count keeps growing at its rate between a quarter of the sample and all of it.
            answers[query] = found[count] * scale ** min(math.log(found[count] / max(fewer[count], 1), 4), 1)
        else:
            answers[query] = found[count] * (scale if found[count] > 50 else 1)
    return answers


def _equally_common(seen: float, sampled: float) -> float:
    """How many equally common values there are, if a sample has so many different ones.

    A piece of JSON is counted only to decide whether to group by it, for which its rare values matter little.
    """
    return bisect.bisect(range(1, int(sampled) ** 2), seen, key=lambda count: -count * math.expm1(-sampled / count)) + 1


def _count_for(query: Select) -> Expr | None:
    if query.group:
        return Call("count_distinct", query.group, types.BIGINT)
    if not query.where:
        return None
    one, nothing = Literal("1", types.INTEGER), Literal(None, types.INTEGER)
    one_if_met = Call("case", (combine("and", list(query.where)), one, nothing), types.INTEGER)
    return Call("count", (one_if_met,), types.BIGINT)


def _largest_group(session: Session, scan: Scan, key: Expr) -> float:
    """The sample's rows with the commonest value, or 0 unless that value is far commoner than the others.

    In a table that is stored in the key's order all groups of the sample are large, which says nothing of skew.
    """
    groups = _over_sample(session, scan, [Call("count", (key,), types.BIGINT)], (key,), SAMPLE_ROWS)
    sizes = [Ref("groups", Column(each.name, types.BIGINT)) for each in groups.outputs]
    values = [COUNT_ROWS, *(Call("max", (each,), types.BIGINT) for each in sizes)]
    count, most, *_ = _numbers(session, Select(_named(values), (Derived(groups, "groups"),), group=()))
    stands_out = most >= max(_LEAST_SKEWED_ROWS, _SKEW * SAMPLE_ROWS / max(count, 1)) or most >= SAMPLE_ROWS / _SKEW
    return most if stands_out else 0


def _measure(session: Session, scan: Scan, counts: Sequence[Expr], limit: int) -> dict[Expr, float]:
    return dict(zip(counts, _numbers(session, _over_sample(session, scan, counts, (), limit)), strict=False))


def _over_sample(session: Session, scan: Scan, counts: Sequence[Expr], keys: Sequence[Expr], limit: int) -> Select:
    """The query that computes these counts over the first rows. It may have one further output, to be ignored."""
    counts = [*counts, *_count_outside_indexes(session, scan, counts)]
    inputs = dict.fromkeys(each for count in counts for each in _inputs_of(count))
    sampled = {each: Ref("sample", Column(f"c{place}", each.type)) for place, each in enumerate(inputs)}
    sample = Select(tuple(Output(ref.column.name, value) for value, ref in sampled.items()), (scan,), limit=limit)
    outputs = _named([substitute(count, sampled.get) for count in counts])
    return Select(outputs, (Derived(sample, "sample"),), group=tuple(substitute(key, sampled.get) for key in keys))


def _inputs_of(count: Expr) -> Sequence[Expr]:
    """What the sample gives a count. A source computes with JSON and lists only where they are stored."""
    refs = free_refs(count)
    is_nested = calls([count], *PATH_OPS) or any(types.family(ref.type) is types.Family.OTHER for ref in refs)
    return count.args if is_nested and isinstance(count, Call) else refs


def _count_outside_indexes(session: Session, scan: Scan, counts: Sequence[Expr]) -> list[Expr]:
    """A source would take the sample from an index that holds all its columns, and so see only the least values.

    Counting one more column, which no such index holds, makes it read the table.
    """
    table, read = scan.table, {ref.column.name for count in counts for ref in free_refs(count)}
    secondary = ({*index, *table.primary_key} for index in table.indexes if index != table.primary_key)
    held = {name for index in secondary if read and read <= index for name in index}
    others = (Ref(scan.alias, column) for column in table.columns if held and column.name not in held)
    usable = (Call("count", (ref,), types.BIGINT) for ref in others if session.dialect.can_sort(ref))
    return list(itertools.islice(usable, 1))


def _named(values: Sequence[Expr]) -> tuple[Output, ...]:
    return tuple(Output(f"n{place}", value) for place, value in enumerate(values))


def _numbers(session: Session, query: Select) -> list[float]:
    if not session.dialect.can_run(query):
        raise Unprobeable
    (batch,) = session.read(query, lambda _: None)
    return [float(values[0].as_py() or 0) for values in batch.columns]


class Unprobeable(Exception):
    """The source cannot count over a sample of these columns."""
