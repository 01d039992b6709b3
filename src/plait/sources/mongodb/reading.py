"""Reads the rows of a query. If a document does not fit the table, it learns a wider table and raises `Widened`."""

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Generator, Iterator

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Select
from plait.algebra.tables import Table
from plait.sources import decoding
from plait.sources.config import SourceConfig
from plait.sources.mongodb import arrays, guards, pipelines, searches, shapes, widening
from plait.sources.mongodb.connection import TimedOut
from plait.sources.mongodb.expressions import Json
from plait.sources.mongodb.pipelines import Pipeline
from plait.sources.mongodb.raw import Values
from plait.sources.mongodb.runner import Runner
from plait.sources.mongodb.schema import layout_of
from plait.sources.mongodb.shapes import place_of
from plait.sources.mongodb.widening import Learner
from plait.sources.session import Warn

_LOOK_AHEAD_DOCUMENTS, _LOOK_AHEAD_RATIO = 1_000_000, 10
"""After a misfit, a read goes on for so many documents, or so many times those before it, to learn from them too."""
_SEARCH_SECONDS = 5
"""How long the server may look for a field that a query names. A mistyped name costs this on a large collection."""


def rows(query: Select, runner: Runner, config: SourceConfig, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
    made = pipelines.pipeline(query)
    learner = Learner(made.table)
    hidden = searches.passed_over(query, made.table)
    if hidden is not None and not runner.has_none(hidden):
        _learn_from(runner, hidden, learner, adds_columns=False)
        if error := learner.widened():
            raise error
    try:
        yield from _rows(query, made, runner, learner, config, functools.cache(warn))
    except guards.Refusal as refusal:
        raise _after_refusal(refusal, query, made, runner, learner, config) from None


def find_fields(table: Table, missing: Collection[str], mentioned: Collection[str], runner: Runner) -> None:
    """Search the collection for fields that a query names and the sample lacks. Raises `Widened` if any exist."""
    learner, give_up = Learner(table), time.monotonic() + _SEARCH_SECONDS

    def learns_from(condition: Json) -> bool:
        before, seconds = learner.members, max(give_up - time.monotonic(), 0.001)
        for documents in runner.documents([{"$match": condition}, {"$limit": 1}], seconds=seconds):
            learner.see_documents(documents, adds_columns=True)
        return learner.members != before

    with contextlib.suppress(TimedOut):
        while any(map(learns_from, searches.with_named_fields(table, learner.members, missing, mentioned))):
            pass
    if error := learner.widened():
        raise error


def _rows(
    query: Select, made: Pipeline, runner: Runner, learner: Learner, config: SourceConfig, warn: Warn
) -> Generator[pa.RecordBatch, None, None]:
    places = [place_of(output.value) for output in query.outputs]
    readers = [
        arrays.Reader(config.name, place.shape if place else shapes.computed(output.value.type), place)
        for output, place in zip(query.outputs, places, strict=True)
    ]
    top, name = shapes.root(made.table, learner.members), made.table.name
    checks_keys = made.is_whole and made.table.is_starred is not False
    if layout_of(made.table).is_partial and made.table.is_starred:
        warn(
            f"{name.source}.{name.name} has too many different fields for a star, which gives only those named so far."
        )

    def learn(documents: Values) -> None:
        if made.is_whole:
            learner.see_documents(documents, adds_columns=checks_keys)
            return
        fields = documents.fields()
        for place, key in zip(places, made.keys, strict=True):
            if place is not None:
                learner.see_field(place.keys, fields[key.encode()])

    count, width = 0, sum(shapes.width(each.shape) for each in readers)
    explain = functools.partial(guards.refusal, places=made.guarded, source=config.name)
    pieces = runner.documents(made.stages, width=width, explain=explain, avoids_indexes=_keeps_most_documents(query))
    with contextlib.closing(pieces):
        for documents in pieces:
            try:
                fields = documents.fields()
                if checks_keys:
                    arrays.check_keys(fields, top)
                columns = [each.read(fields[key.encode()]) for each, key in zip(readers, made.keys, strict=True)]
            except errors.DataError as misfit:
                learn(documents)
                if learner.widened() is not None:
                    _look_ahead(pieces, learn, count)
                raise learner.widened() or misfit from None
            count += len(documents)
            yield decoding.batch_of(query, columns, len(documents))


def _keeps_most_documents(query: Select) -> bool:
    """The server uses any index that fits a condition, though a scan is quicker if the condition keeps most rows."""
    stored, expected = query.scans()[0].table.rows, query.expected_rows
    is_plain = bool(query.where) and query.group is None and query.limit is None
    return is_plain and stored is not None and expected is not None and expected > stored / 2


def _after_refusal(
    refusal: guards.Refusal, query: Select, made: Pipeline, runner: Runner, learner: Learner, config: SourceConfig
) -> errors.Error:
    """A guard has met a misfit, but can only describe it. So fetch the misfits, first through the query's indexes."""
    plain, is_found = searches.plain_conditions(query), False
    for conditions in [plain, []] if plain else [[]]:
        misfits = {"$and": [*conditions, made.misfits]}
        is_found = _learn_from(runner, misfits, learner, adds_columns=made.guards_keys)
        if error := learner.widened():
            return error
    if is_found:
        return errors.DataError(str(refusal), config.name)
    if made.table.is_view and not shapes.is_fenced(made.table):
        # The server merges a guard with the view's own filter, and may test it on documents that the view hides.
        return widening.fenced(made.table)
    return config.changed(f"a document of {made.table.name.name} was changed during the query")


def _learn_from(runner: Runner, condition: Json, learner: Learner, *, adds_columns: bool) -> bool:
    """Show the learner the documents that meet a condition, and return whether there are any."""
    learn = functools.partial(learner.see_documents, adds_columns=adds_columns)
    with contextlib.closing(runner.documents([{"$match": condition}])) as pieces:
        return _look_ahead(pieces, learn, 0) > 0


def _look_ahead(pieces: Iterator[Values], learn: Callable[[Values], None], count_before: int) -> int:
    """Learn from further documents after a misfit, and return their number."""
    count = 0
    for documents in pieces:
        learn(documents)
        if (count := count + len(documents)) >= max(_LOOK_AHEAD_DOCUMENTS, _LOOK_AHEAD_RATIO * count_before):
            break
    return count
