"""Reads a pandas or Polars frame, or Arrow data, into a temporary table. DuckDB reads it, so the types are DuckDB's."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any, cast

import pyarrow as pa

from plait import embedded, errors
from plait.algebra.tables import Table
from plait.cancellation import Cancellation
from plait.sources.batches import BoundedReader
from plait.sources.session import Workspace
from plait.sources.temporary import stored

_FRAMES = frozenset(itertools.product(("pandas", "polars"), ("DataFrame", "LazyFrame", "Series")))
"""The classes of frames, by name, so that neither library has to be imported."""
_ALL_ROWS = 1 << 62


def copy_of(name: str, data: object, room: Workspace, cancellation: Cancellation) -> Table:
    def checked(batches: BoundedReader) -> Iterator[pa.RecordBatch]:
        with _reading(name):
            for batch in batches:
                cancellation.check()
                yield batch

    readable = _readable(data)
    with embedded.open_instance(timezone=room.timezone, arrow_lossless_conversion=True) as instance:
        # By a sample, a column of Python objects may get a type to which the others would be rounded.
        instance.execute(f"SET GLOBAL pandas_analyze_sample = {_ALL_ROWS}")
        with _reading(name, data):
            relation = instance.register(name, readable).sql(f"FROM {embedded.quote_name(name)}")
            typed = list(zip(relation.columns, map(str, relation.types), strict=True))
            batches = BoundedReader(relation)
        with batches:
            return stored(name, typed, batches.schema, checked(batches), room)


@contextlib.contextmanager
def _reading(name: str, data: object = None) -> Iterator[None]:
    try:
        yield
    except embedded.FAILURES as error:
        reason = re.sub(r" Detail: Python exception.*", "", embedded.message_of(error)).rstrip(".")
        if (unknown := re.fullmatch("Data type '(.*)' not recognized", reason)) and hasattr(data, "columns"):
            column = next((each for each, type_ in cast(Any, data).dtypes.items() if str(type_) == unknown[1]), None)
            if column is not None:
                reason = f'DuckDB has no type for its column "{column}", of {unknown[1]}. Convert it, as by astype(str)'
        raise errors.DataError(f'The data for "{name}" cannot be read: {reason}.') from None


def _readable(data: object) -> object:
    if any((kind.__module__.partition(".")[0], kind.__name__) in _FRAMES for kind in type(data).__mro__):
        return data
    if hasattr(data, "__arrow_c_stream__"):
        # DuckDB would ask for the stream several times, and some objects can give theirs only once.
        return data.__arrow_c_stream__()
    raise errors.ProgrammingError(
        f"register takes a pandas or Polars frame, or an Arrow table or stream, not {type(data).__name__}."
    )
