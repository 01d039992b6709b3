"""`plait diff`: a summary, and then the rows that differ."""

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

import plait
from plait.cli import export, formats
from plait.cli.arguments import UsageError
from plait.cli.progress import Progress
from plait.cli.queries import print_texts, result_of
from plait.cli.terminal import visible_lines
from plait.driver.connection import DiffCursor
from plait.tools.diff.request import Summary, checked_request
from plait.tools.diff.rows import SOURCE_COLUMNS
from plait.wording import counted

_FAILED, _DIFFERENT = 1, 4


def run(connection: plait.Connection, given: Namespace) -> int:
    """The summary goes to standard error if standard output has rows for a program to read."""
    is_for_people = given.output is None and given.format in ("table", "records")
    is_piped = given.output is None or export.is_stream(given.output)
    stream = sys.stderr if is_piped and not is_for_people else sys.stdout
    options = given.key, given.columns, given.exclude, given.where, given.tolerance, given.precision
    try:
        request = checked_request(given.left, given.right, *options)
    except plait.ProgrammingError as error:
        raise UsageError(error) from None
    with contextlib.ExitStack() as held:
        # The file is opened first, so that nothing is compared if the result cannot be written.
        file = given.output and held.enter_context(export.replacing(given.output))
        progress = held.enter_context(Progress(connection))
        cursor = held.enter_context(DiffCursor(connection, request, warns=False))
        result, summaries = result_of(cursor), cursor.summaries
        is_whole = tuple(result.columns) == SOURCE_COLUMNS
        try:
            with progress.making_way(stream):
                lines = _of_sources(summaries) if is_whole else _of_table(summaries[0])
                print(visible_lines("\n".join(lines)), file=stream, flush=True)
            if file:
                progress.stop()
                export.write(result, given.format, given.output, file)
            elif not is_for_people:
                print_texts(formats.text(result, given.format), progress)
            elif any(each.differing_rows for each in summaries):
                shown = result if is_whole else _narrowed(result, summaries[0])
                print_texts(["\n"], progress)
                print_texts(formats.text(shown, given.format), progress)
        except BrokenPipeError:
            # A reader that has seen enough, such as `head`, must not turn a difference into success.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
    return _FAILED if any(each.error for each in summaries) else 0 if cursor.is_equal else _DIFFERENT


def _of_table(summary: Summary) -> Iterator[str]:
    left, right = summary.rows
    how = f"by {', '.join(summary.key)}" if summary.key else "as bags, without a key"
    if summary.error:
        yield f"{summary.title} could not be compared."
    else:
        rows = f"{counted(left, 'row')} each" if left == right else f"{left:,} and {counted(right, 'row')}"
        yield f"{summary.title} {'are equal' if summary.is_equal else 'differ'}: {rows}, compared {how}."
    if summary.differing_rows:
        changes = ", ".join(f"{name} in {count:,}" for name, count in summary.changed_columns.items())
        changed = f", {summary.changed:,} changed" * bool(summary.key) + f" ({changes})" * bool(changes)
        only = f"{counted(summary.left_only, 'row')} only on the left, {summary.right_only:,} only on the right"
        yield f"  {only}{changed}."
    yield from (f"  {remark}" for remark in summary.remarks())
    for name, (first, second) in summary.types.items():
        yield f"  {name} is {first} on the left, and {second} on the right."


def _of_sources(summaries: Sequence[Summary]) -> Iterator[str]:
    equal = sum(each.is_equal for each in summaries)
    yield f"{equal:,} of {counted(len(summaries), 'table')} {'is' if equal == 1 else 'are'} equal."
    for side, names in (
        ("left", [each.title for each in summaries if each.right is None]),
        ("right", [each.title for each in summaries if each.left is None]),
    ):
        yield from [f"Only on the {side}: {', '.join(names)}."] * bool(names)
    for summary in sorted(summaries, key=lambda each: each.is_equal):
        yield from _of_table(summary) if summary.left and summary.right else ()


def _narrowed(result: formats.Result, summary: Summary) -> formats.Result:
    """Without the columns in which no changed row differs, since a wide table would hide the others."""
    if not summary.changed:
        return result
    first = 1 + len(summary.key)
    changed = [
        at
        for at in range(first, len(result.columns), 2)
        if result.columns[at][0].rpartition("_left")[0] in summary.changed_columns
    ]
    kept = [*range(first), *(at + side for at in changed for side in (0, 1))]
    schema = pa.schema(map(result.batches.schema.field, kept))
    batches = pa.RecordBatchReader.from_batches(schema, (batch.select(kept) for batch in result.batches))
    return replace(result, columns=[result.columns[at] for at in kept], batches=batches)
