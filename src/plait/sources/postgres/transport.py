"""The two forms in which rows travel from PostgreSQL, and their decoding into Arrow.

*Packed*: the server joins each column's values into one string, and sends a single row. That is more than twice
as fast as sending rows, and smaller, but the server holds the whole answer. *Rows*: CSV, which streams.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from plait.algebra import types
from plait.algebra.queries import Expr, LeftJoin, Ref, Select, flattened
from plait.algebra.tables import Column
from plait.sources import decoding
from plait.sources.postgres.dialect import stored_type
from plait.sources.postgres.types import KINDS, LOOSE_SCALE, Stored
from plait.sources.session import Warn

CSV_PREFIX = b"\n"
"""A line to skip, lest a first value that begins with U+FEFF lose it as a byte-order mark."""

_BINARY_HEADER = 19
_DAYS_TO_2000 = 10957
_NULL_DATE = 0x7FFFFFFE
_INFINITE_DATE = 0x7FFFFFFF
_INTEGER_BYTES = {"int2": 2, "int4": 4, "int8": 8}
_COMPUTED = {"DATE": "date", "TIMESTAMP": "timestamp", types.TIMESTAMPTZ: "timestamptz"}
_ROUNDED = rf"\.[0-9]{{{LOOSE_SCALE}}}0*[1-9]"


@dataclass(frozen=True)
class _Packing:
    aggregate: str
    unpack: Callable[[pa.Buffer], pa.Array]
    is_text: bool = True


class Transport:
    def __init__(self, query: Select, source: str, warn: Warn) -> None:
        self._query, self._source, self._warn = query, source, warn
        self._values = [output.value for output in query.outputs]
        outer = any(isinstance(relation, LeftJoin) for relation in flattened(query.relations))
        self._packings = [_packing(value, outer) for value in self._values]

    def rows_statement(self, select: str) -> str:
        return f"COPY ({select}) TO STDOUT (FORMAT csv)"

    def from_rows(self, piece: bytearray) -> pa.RecordBatch:
        names = [str(place) for place in range(len(self._values) or 1)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(piece),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(piece) + 1, skip_rows=1, column_names=names),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        columns = [self._decoded(table[place].combine_chunks(), value) for place, value in enumerate(self._values)]
        return decoding.batch_of(self._query, columns, len(table))

    def packed_statement(self, select: str) -> str:
        names = [f"c{place}" for place in range(len(self._values))]
        packs = [packing.aggregate.format(name) for packing, name in zip(self._packings, names, strict=True)]
        return (
            f"COPY (SELECT {', '.join(['count(*)', *packs])} FROM ({select}) AS q({', '.join(names) or 'c'}))"
            " TO STDOUT (FORMAT binary)"
        )

    def packed_rows(self, answer: bytes | bytearray) -> int:
        rows: int = struct.unpack_from(">q", answer, _BINARY_HEADER + 6)[0]
        return rows

    def from_packed(self, answer: bytes | bytearray) -> pa.RecordBatch:
        buffer, position, columns = pa.py_buffer(answer), _BINARY_HEADER + 14, []
        for packing, value in zip(self._packings, self._values, strict=True):
            (size,) = struct.unpack_from(">i", answer, position)
            column = packing.unpack(buffer.slice(position + 4, size))
            columns.append(self._decoded(column, value) if packing.is_text else column)
            position += 4 + size
        return decoding.batch_of(self._query, columns, self.packed_rows(answer))

    def _decoded(self, text: pa.Array, value: Expr) -> pa.Array:
        stored = _stored(value)
        through = KINDS[stored.kind].through
        overridden = _is_overridden(value)
        if value.type != types.VARCHAR and not stored.dimensions and (respelling := KINDS[stored.kind].respelling):
            return decoding.decode(_respelled(text, *respelling), value, self._source)
        if value.type == types.VARCHAR or (overridden and not stored.dimensions and value.type != "BLOB"):
            return decoding.decode(text, value, self._source)
        if stored.kind == "loose numeric" and not overridden and isinstance(value, Ref):
            through = "{}" if self._warn_if_rounded(text, value.column) else None
        elif respelling := KINDS[stored.kind].respelling:
            through = "regexp_replace({{}}, '{1}', '{2}', 'g')".format(*respelling)
        if stored.dimensions:
            return decoding.decode(text, value, self._source, through=_array(stored.dimensions, through or "{}"))
        return decoding.decode(text, value, self._source, through=through and through.format("v"))

    def _warn_if_rounded(self, text: pa.Array, column: Column) -> bool:
        if not pc.any(pc.match_substring_regex(text, _ROUNDED)).as_py():
            return False
        assert column.storage is not None
        wider = Column(column.name, column.type.replace("(38,10)", "(38, 20)"), storage=column.storage)
        self._warn(
            f"{self._source}.{column.storage.table.name}.{column.storage.name} was rounded to {LOOSE_SCALE} decimal "
            f"places. Keep more with {decoding.override(wider)}."
        )
        return True


def row_width(query: Select) -> int | None:
    """The most characters that a row takes, or None if a column has no bound."""
    widths = [_width(output.value) for output in query.outputs]
    return None if None in widths else sum(filter(None, widths)) + len(widths) + 1


def _width(value: Expr) -> int | None:
    stored = _stored(value)
    is_declared = stored == Stored("numeric") and types.is_decimal(value.type) and not _is_overridden(value)
    return types.digits(value.type)[0] + 3 if is_declared else stored.width


def _is_overridden(value: Expr) -> bool:
    return isinstance(value, Ref) and value.column.is_overridden


def _stored(value: Expr) -> Stored:
    if isinstance(value, Ref) and value.column.storage:
        return stored_type(value)
    return Stored("text" if value.type == types.VARCHAR else _COMPUTED.get(value.type, "numeric"))


def _respelled(text: pa.Array, sign: str, pattern: str, replacement: str) -> pa.Array:
    is_needed = pc.any(pc.match_substring(text, sign)).as_py()
    return pc.replace_substring_regex(text, pattern, replacement) if is_needed else text


def _array(dimensions: int, element: str) -> str:
    """Reads a JSON array of texts. PostgreSQL does not enforce the declared dimensions, so they are checked."""
    elements = f"from_json_strict(v, '{'[' * dimensions}\"VARCHAR\"{']' * dimensions}')"
    reader = element.format(f"e{dimensions}")
    for level in range(dimensions, 0, -1):
        reader = f"list_transform({f'e{level - 1}' if level > 1 else elements}, lambda e{level}: {reader})"
    return rf"CASE WHEN regexp_matches(v, '^\[{{{dimensions}}}[^\[]|^\[\]$') THEN {reader} END"


def _packing(value: Expr, outer: bool) -> _Packing:
    stored = _stored(value)
    if stored.dimensions or stored.width is None or value.type == types.VARCHAR or not KINDS[stored.kind].native:
        # Text holds no NUL, and 0xFF is not UTF-8.
        return _Packing(
            r"string_agg(coalesce(textsend({}::text), E'\\xff'), E'\\x00')", lambda data: _split(data, b"\0", b"\xff")
        )
    if value.type == KINDS[stored.kind].type:
        if stored.kind == "date":
            return _Packing(rf"string_agg(coalesce(date_send({{}}), E'\\x{_NULL_DATE:x}'), '')", _dates, is_text=False)
        if stored.kind in _INTEGER_BYTES and isinstance(value, Ref) and not (value.column.nullable or outer):
            size = _INTEGER_BYTES[stored.kind]
            return _Packing(
                f"string_agg({stored.kind}send({{}}), '')",
                lambda data: pa.array(np.frombuffer(data, f">i{size}").astype(f"i{size}")),
                is_text=False,
            )
    return _Packing("string_agg(coalesce({}::text, ''), ',')", lambda data: _split(data, b",", b""))


def _split(data: pa.Buffer, separator: bytes, null: bytes) -> pa.Array:
    whole = pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(struct.pack("=ii", 0, data.size)), data])
    values = pc.split_pattern(whole, separator).values
    missing = pc.equal(values, null)
    return pc.if_else(missing, pa.scalar(None, pa.binary()), values) if missing.true_count else values


def _dates(data: pa.Buffer) -> pa.Array:
    days = np.frombuffer(data, ">i4").astype("i4")
    missing, late, early = days == _NULL_DATE, days == _INFINITE_DATE, days == -_INFINITE_DATE - 1
    days += _DAYS_TO_2000
    days[late], days[early] = _INFINITE_DATE, -_INFINITE_DATE
    return pa.array(days, pa.date32(), mask=missing if missing.any() else None)
