"""The commands that print what a tool has found out about the federation."""

import sys
from argparse import Namespace
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import pyarrow as pa

import plait
from plait.cli import export, formats
from plait.cli.annotating import annotate_all
from plait.cli.arguments import UsageError
from plait.cli.terminal import tell
from plait.tools import annotated, calibration, inspection
from plait.tools.annotating.conflicts import report
from plait.tools.verdicts import Severity
from plait.wording import visible


def tables(connection: plait.Connection, given: Namespace) -> int:
    names, failures = connection._use(inspection.list_tables)
    sys.stdout.writelines(f"{visible(name)}\n" for name in names)
    for error in failures:
        tell(f"Error: {error}")
    return int(bool(failures))


def concepts(connection: plait.Connection, given: Namespace) -> int:
    if given.output is None:
        sys.stdout.writelines(attribute_lines(connection, lambda _: True))
    else:
        draw_schema(connection, given.output)
    return 0


def attribute_lines(connection: plait.Connection, is_wanted: Callable[[str], bool]) -> list[str]:
    """A line for each attribute and metric, and for each concept that has a description."""
    terms = [each for each in connection._use(annotated.glossary) if is_wanted(each.name)]
    names, lines = max((len(each.name) for each in terms), default=0), []
    for name, meaning, description in terms:
        parts = (f"{name:<{names}}", meaning, description and f"-- {' '.join(description.split())}")
        lines.append(f"{visible('  '.join(filter(None, parts)))}\n")
    return lines


def draw_schema(connection: plait.Connection, path: Path) -> None:
    with export.replacing(path) as file:
        file.write(connection._use(annotated.schema_picture).encode())


def annotate(connection: plait.Connection, given: Namespace) -> int:
    if given.name is None:
        return annotate_all(connection, given)
    if given.output is not None:
        raise UsageError("The draft of one source is printed, so -o does not go with it. Leave out either.")
    sys.stdout.write(connection._use(annotated.draft_annotation, given.name))
    return 0


def conflicts(connection: plait.Connection, given: Namespace) -> int:
    batches = report(connection._use(annotated.comparisons, given.concept), connection.execute)
    if (first := next(batches, None)) is None:
        tell(f"The sources do not disagree about any {given.concept}.")
        return 0
    reader = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    result = formats.Result([(name, "VARCHAR") for name in first.schema.names], reader, "UTC")
    sys.stdout.writelines(formats.text(result, given.format))
    return 0


def check(connection: plait.Connection, given: Namespace) -> int:
    """Prints first what will make a query fail."""
    verdicts = [*connection._use(inspection.check, given.data), *connection._use(annotated.check, given.vocabulary)]
    for verdict in sorted(verdicts, key=lambda each: each.severity):
        if verdict.success:
            print(visible(f"{verdict.subject}: {verdict.summary}"), flush=True)
        for remark in sorted(verdict.remarks, key=lambda each: each.severity):
            tell(f"{'Error' if remark.severity is Severity.ERROR else 'Warning'}: {remark.text}")
    return int(any(each.severity is Severity.ERROR for each in verdicts))


def calibrate(connection: plait.Connection, given: Namespace) -> int:
    outcomes = connection._use(calibration.calibrate, given.names, given.synthetic)
    for outcome in outcomes:
        if outcome.error is not None:
            tell(f"Error: {outcome.error}")
            continue
        print(visible(f"{outcome.source}: on {outcome.basis}, with a round trip of {outcome.round_trip * 1e3:.2f} ms"))
        for key, (cost, origin) in outcome.costs.items():
            print(f"  {key:<20} {cost:>10,.2f}  {origin}", flush=True)
    return int(any(outcome.error is not None for outcome in outcomes))
