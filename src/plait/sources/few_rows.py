"""Decodes a few rows in Python, where the fixed cost of Arrow's kernels for each column would dominate.

Only ordinary values are decoded here. For any other the caller decodes by columns, which also words the errors.
"""

import datetime
import functools
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import pyarrow as pa

from plait.algebra import types
from plait.algebra.queries import Expr, Ref, Select
from plait.sources import decoding

MOST_VALUES = 600
_MOST_REMEMBERED = 500

Parser = Callable[[Any], object]
"""Turns what a source sent into a Python value that Arrow takes for the column's type. Raises if it is unusual."""
_Made = TypeVar("_Made")

_PARSERS: dict[str, Parser] = {
    types.VARCHAR: str,
    types.BOOLEAN: {"t": True, "f": False, "true": True, "false": False, "1": True, "0": False}.__getitem__,
    types.DOUBLE: float,
    types.HUGEINT: lambda text: int(text).to_bytes(16, "little", signed=True),
    types.DATE: datetime.date.fromisoformat,
    types.TIMESTAMP: datetime.datetime.fromisoformat,
    types.TIMESTAMPTZ: datetime.datetime.fromisoformat,
    "UUID": lambda text: bytes.fromhex(text.replace("-", "")),
}


def parser_for(value: Expr) -> Parser | None:
    """The parser for the standard text of a value's type, in which a zoned timestamp is in UTC."""
    if isinstance(value, Ref) and value.column.is_overridden:
        return None
    if types.is_decimal(value.type):
        return Decimal
    is_in_arrow = pa.types.is_integer(decoding.arrow_type(value.type))
    return int if is_in_arrow else _PARSERS.get(value.type)


class RowDecoder:
    def __init__(self, query: Select, parsers: Sequence[Parser | None]) -> None:
        """`parsers` has one for each output, or None for an output that must be decoded as a column."""
        self._schema = decoding.schema_of(query)
        self._parsers = [parser or str for parser in parsers]
        self._unparsed = [place for place, parser in enumerate(parsers) if parser is None]
        fields = [
            it if parser else it.with_type(pa.binary()) for it, parser in zip(self._schema, parsers, strict=False)
        ]
        self._row_type = pa.struct(fields)
        # Arrow builds no extension type from Python values inside a struct.
        self._built_type = pa.struct([it.with_type(getattr(it.type, "storage_type", it.type)) for it in fields])

    def batch(
        self, rows: Sequence[Sequence[object]], decode: Callable[[int, pa.Array], pa.Array]
    ) -> pa.RecordBatch | None:
        """None if a value is unusual. `decode` takes the place and the texts of a column that has no parser."""
        parsers = self._parsers
        try:
            parsed = [
                tuple([None if text is None else parse(text) for parse, text in zip(parsers, row, strict=True)])
                for row in rows
            ]
            built = pa.array(parsed, self._built_type, from_pandas=False)
        except (ValueError, KeyError, ArithmeticError, TypeError):
            return None
        batch = pa.RecordBatch.from_struct_array(
            built if self._built_type == self._row_type else built.view(self._row_type)
        )
        for place in self._unparsed:
            batch = batch.set_column(place, self._schema[place], decode(place, batch.column(place)))
        return batch


def once_for_outputs(make: Callable[[Select], _Made]) -> Callable[[Select], _Made]:
    """Remember the results of a function that looks only at the names, types and columns of a query's outputs."""
    # Hashing a column takes longer than decoding its value, so its id is the key. Keeping the outputs reserves it.
    remembered: dict[Hashable, tuple[_Made, Any]] = {}

    @functools.wraps(make)
    def made(query: Select) -> _Made:
        key = tuple(
            [(it.name, id(it.value.column) if type(it.value) is Ref else it.value.type) for it in query.outputs]
        )
        if (found := remembered.get(key)) is None:
            if len(remembered) >= _MOST_REMEMBERED:
                remembered.clear()
            found = remembered[key] = make(query), query.outputs
        return found[0]

    return made
