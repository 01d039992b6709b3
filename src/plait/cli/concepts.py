"""The commands about concepts: `concepts`, `annotate`, `conflicts`, and their part of `check`."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

import plait
from plait import errors
from plait.catalog.documents import file_text
from plait.cli import export, formats
from plait.cli.terminal import tell
from plait.wording import counted, visible

if TYPE_CHECKING:
    from plait.tools.annotating.conflicts import Comparison

_BATCH_ROWS = 1000


def list_concepts(connection: plait.Connection, given: Namespace) -> int:
    if given.output is None:
        sys.stdout.writelines(listing(connection, lambda _: True))
    else:
        draw(connection, given.output)
    return 0


def listing(connection: plait.Connection, is_wanted: Callable[[str], bool]) -> list[str]:
    attributes = {name: places for name, places in _attributes(connection).items() if is_wanted(name)}
    width = max(map(len, attributes), default=0)
    return [f"{visible(name):<{width}}  {visible(', '.join(places))}\n" for name, places in attributes.items()]


def draw(connection: plait.Connection, path: Path) -> None:
    with export.replacing(path) as file:
        file.write(connection._schema_picture().encode())


def annotate(connection: plait.Connection, given: Namespace) -> int:
    sys.stdout.write(connection._draft(given.name))
    return 0


def conflicts(connection: plait.Connection, given: Namespace) -> int:
    comparisons = connection._comparisons(given.concept)
    sources = sorted({source for each in comparisons for source in each.keys}, key=str.lower)
    names = ["key", "attribute", *sources, "winner", "to choose another, put under [resolve]"]
    batches = (batch for each in comparisons for batch in _batches(connection, each, sources, names))
    if (first := next(batches, None)) is None:
        tell(f"The sources do not disagree about any {given.concept}.")
        return 0
    reader = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    result = formats.Result([(name, "VARCHAR") for name in names], reader, "UTC")
    sys.stdout.writelines(formats.text(result, given.format))
    return 0


def check_annotations(connection: plait.Connection, vocabulary: Path | None) -> bool:
    """Whether they and the links passed."""
    remarks = connection._review(None if vocabulary is None else _terms(vocabulary))
    count = len(connection._attributes())
    summaries = {"annotations": f"ok, {counted(count, 'attribute')}" if count else None}
    for subject in dict.fromkeys([*summaries, *(each.subject for each in remarks)]):
        own = [each for each in remarks if each.subject == subject and each.text]
        if summary := summaries.get(subject, "ok"):
            print(visible(f"{subject}: {'failed' if any(each.is_error for each in own) else summary}"), flush=True)
        for remark in own:
            tell(f"{'Error' if remark.is_error else 'Warning'}: {remark.text}")
    return not any(each.is_error for each in remarks)


def _attributes(connection: plait.Connection) -> dict[str, list[str]]:
    if not (attributes := connection._attributes()):
        raise errors.ProgrammingError('No source has "annotations". Draft them with: plait annotate SOURCE')
    return attributes


def _terms(file: Path) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in file_text(file, "vocabulary").splitlines())
    return list(filter(None, lines))


def _batches(
    connection: plait.Connection, comparison: "Comparison", sources: list[str], names: list[str]
) -> Iterator[pa.RecordBatch]:
    cursor = connection.execute(comparison.sql)
    while rows := cursor.fetchmany(_BATCH_ROWS):
        lines = [
            (each.key, each.attribute, *map(each.versions.get, sources), each.winner, each.line)
            for row in rows
            for each in comparison.conflicts(row)
        ]
        yield pa.record_batch([pa.array(column, pa.string()) for column in zip(*lines, strict=True)], names=names)
