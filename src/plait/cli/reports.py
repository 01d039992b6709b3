"""The commands that print what a tool has found out about the federation."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa

import plait
from plait.cli import export, formats
from plait.cli.terminal import tell
from plait.tools import annotated, calibration, inspection
from plait.tools.annotating.conflicts import report
from plait.tools.verdicts import Verdict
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
    attributes = {name: places for name, places in connection._use(annotated.attributes).items() if is_wanted(name)}
    width = max(map(len, attributes), default=0)
    return [f"{visible(name):<{width}}  {visible(', '.join(places))}\n" for name, places in attributes.items()]


def draw_schema(connection: plait.Connection, path: Path) -> None:
    with export.replacing(path) as file:
        file.write(connection._use(annotated.schema_picture).encode())


def annotate(connection: plait.Connection, given: Namespace) -> int:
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
    _print_verdicts(of_tables := connection._use(inspection.check, given.data))
    _print_verdicts(of_annotations := connection._use(annotated.check, given.vocabulary))
    return int(any(each.has_failed for each in (*of_tables, *of_annotations)))


def _print_verdicts(verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        if verdict.success:
            print(visible(f"{verdict.subject}: {'failed' if verdict.has_failed else verdict.success}"), flush=True)
        for remark in verdict.remarks:
            tell(f"{'Error' if remark.is_error else 'Warning'}: {remark.text}")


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
