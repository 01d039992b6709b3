"""Compares two tables, views or queries.

The planner compiles a query for each side. A side is *remote* if that is one statement to a server that can hash its
rows. Any other side is read once. `buckets.py` then finds the few rows that the remote sides need to send, and DuckDB
compares those exactly (`rows.py`). So a checksum only ever decides that rows need no comparing.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from plait import errors
from plait.algebra.tables import distinct_names
from plait.cancellation import at_once
from plait.catalog.entries import name_parts
from plait.embedded import quote_name, quote_text
from plait.engine.attempt import Attempt
from plait.engine.bound import Bound
from plait.engine.doors import read
from plait.engine.items import Header, Items
from plait.engine.retries import attempts
from plait.engine.runner import QueryRunner
from plait.execution.workbench import Workbench
from plait.planner.steps import Compute
from plait.sql.original_text import as_subquery
from plait.tools.context import ToolContext
from plait.tools.diff import buckets, rows
from plait.tools.diff.columns import Matching, matched
from plait.tools.diff.request import DiffReport, Request, Summary
from plait.tools.diff.sides import Reader, Side, local_side, remote_side

_FOR_ANOTHER_ATTEMPT = (errors.Widened, errors.Outage, errors.SchemaChanged, errors.MemoryContention)


@dataclass(frozen=True)
class Operand:
    """One side as the user has named it."""

    label: str
    relation: str
    """What stands for it in FROM."""
    primary_key: tuple[str, ...] = ()


def operand(written: str, place: int, context: ToolContext) -> Operand:
    if not is_name(written):
        return Operand(("the left query", "the right query")[place], as_subquery(written))
    if written[0] == "'" or not name_parts(written) or ("/" in written and '"' not in written):
        return Operand(written, written if written[0] == "'" else quote_text(written))
    key: tuple[str, ...] = ()
    # A file that is named by its path is not listed. If the name is simply wrong, the query will say so.
    with contextlib.suppress(errors.ProgrammingError, errors.OperationalError):
        key = context.runner.browse(lambda it: it.relation(written), context.cancellation, lambda _: None).primary_key
    context.cancellation.check()
    return Operand(written, ".".join(map(quote_name, name_parts(written))), key)


def is_name(written: str) -> bool:
    return bool(re.fullmatch(r"""'(?:[^']|'')+'|(?:"[^"]*"|[^\s"'(])+""", written))


def compare(
    request: Request, operands: Sequence[Operand], presented: Callable[[Matching], str], context: ToolContext
) -> Items:
    """A header whose report has the summary, and then the rows of the query that `presented` gives."""
    runner = context.runner

    def once(attempt: Attempt) -> Items:
        summary = Summary(operands[0].label, operands[1].label)
        report, timezone = DiffReport(summaries=[summary]), attempt.catalog.settings.timezone
        bench = Workbench(runner.instances, attempt.cancellation, attempt.catalog.outages.needs_all_memory, timezone)
        with contextlib.closing(bench):
            bound = [_bound(f"SELECT * FROM {each.relation}", runner, attempt) for each in operands]
            matching = matched(
                request, [it.columns or () for it in bound], [it.primary_key for it in operands], summary
            )
            queries = [_query(request, place, it.relation, bound[place], matching) for place, it in enumerate(operands)]
            sides = _fetched(queries, matching, Reader(runner, attempt, bench, report), summary)
            if missing := attempt.catalog.outages.missing:
                raise errors.OperationalError(f"Tables cannot be compared without the rows of {', '.join(missing)}.")
            _find(matching, sides, bench, summary)
            with contextlib.closing(bench.result(Compute("result", presented(matching), ()))) as items:
                for item in items:
                    yield Header(item[0], item[1], report) if isinstance(item, tuple) else item

    return attempts(once, None, runner.catalog, runner.binders, runner._cluster, context.cancellation, context.warn)


def _bound(sql: str, runner: QueryRunner, attempt: Attempt) -> Bound:
    if (bound := runner._compiler.bound(read(sql, attempt), attempt)).columns is None:
        raise errors.NotSupportedError("The columns of a PIVOT without IN are not known beforehand. List them with IN.")
    return bound


def _query(request: Request, place: int, relation: str, bound: Bound, matching: Matching) -> str:
    items = [quote_name(pair.names[place]) for pair in matching.pairs]
    if request.columns is None and any(table.is_open for table in bound.tables):
        # Under a star, a field that the table's sample has missed starts the comparison again, and is not overlooked.
        known = distinct_names(name for name, _ in bound.columns or ())
        items.append(f"* EXCLUDE ({', '.join(map(quote_name, known))})")
    where = f" WHERE {as_subquery(request.where)}" if request.where else ""
    return f"SELECT {', '.join(items)} FROM {relation}{where}"


def _fetched(queries: Sequence[str], matching: Matching, reader: Reader, summary: Summary) -> list[Side]:
    attempt, local, sides = reader.attempt, [], []
    for place, sql in enumerate(queries):
        prepared = reader.runner._compiler.compiled(read(sql, attempt), attempt)
        local.append(local_side(place, prepared, matching))
        sides.append(remote_side(place, prepared, matching, attempt) or local[-1])
    if len({each.source for each in sides if each.source}) > attempt.catalog.settings.max_total_connections:
        sides[1] = local[1]
    is_small = all((each.expected_rows or buckets.ASSUMED_ROWS) <= buckets.FEW_ROWS for each in sides if each.is_remote)
    if not is_small and all(each.dialect.is_exact(each.hash_of(matching.pairs)) for each in sides):
        at_once(reader.read_whole, [each for each in sides if not each.is_remote])
        try:
            with reader.snapshots(sides):
                summary.rows = buckets.Narrowing(reader, sides, matching).run()
            return sides
        except (errors.DataError, errors.OperationalError) as error:
            # A row may be too long to hash, or the sum may take too long. Any other cause will stop the reading too.
            attempt.cancellation.check()
            if isinstance(error, _FOR_ANOTHER_ATTEMPT) or any(each.is_remote and each.is_read for each in sides):
                raise
            attempt.warn(f"All rows are read, because a checksum could not be computed: {error}")
    at_once(reader.read_whole, [each for each in local if not each.is_read])
    summary.rows = local[0].fetched, local[1].fetched
    return local


def _find(matching: Matching, sides: Sequence[Side], bench: Workbench, summary: Summary) -> None:
    """Leaves the differences in the workbench, and counts them."""

    def numbers(sql: str) -> list[int]:
        (batch,) = (each for each in bench.rows(Compute("counts", sql, ())) if each.num_rows)
        return [values[0].as_py() for values in batch.columns]

    names, relations, odd = tuple(side.name for side in sides), [side.relation for side in sides], 0
    is_unique = all(side.has_unique(matching.key) for side in sides) and not any(it.is_mixed for it in matching.key)
    if matching.key and not is_unique:
        odd = bench.keep(Compute(rows.ODD_KEYS, rows.odd_keys(matching, relations), names))
    if odd:
        repeated_left, repeated_right, null_left, null_right = numbers(rows.COUNT_ODD_KEYS)
        summary.repeated_keys, summary.null_keys = (repeated_left, repeated_right), (null_left, null_right)
    summary.fetched = sides[0].fetched, sides[1].fetched
    if bench.keep(Compute(rows.FOUND, rows.differences(matching, relations, has_odd_keys=bool(odd)), names)):
        summary.left_only, summary.right_only, summary.changed, *changes = numbers(rows.counts(matching))
        summary.changed_columns = {it.names[0]: n for it, n in zip(matching.others, changes, strict=True) if n}
