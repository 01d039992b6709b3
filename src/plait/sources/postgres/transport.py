"""The two forms in which rows travel from PostgreSQL, and their decoding into Arrow.

*Packed*: the server joins each column's values into one string, and sends a single row. That is more than twice
as fast as sending rows, and smaller, but the server holds the whole answer. *Rows*: CSV, which streams.
"""

import functools
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from plait.algebra import types
from plait.algebra.queries import Expr, LeftJoin, Literal, Ref, Select, flattened
from plait.errors import DataError
from plait.sources import decoding, few_rows, learning
from plait.sources.config import SourceConfig
from plait.sources.postgres.binary import BINARY, Binary, OutOfRange
from plait.sources.postgres.dialect import stored_type
from plait.sources.postgres.types import KINDS, PostgresType

CSV_PREFIX = b"\n"
"""A line to skip, lest a first value that begins with U+FEFF lose it as a byte-order mark."""
UNCOMPRESSED_BYTES = 2000
"""The server compresses no row of up to this size, so such rows are no larger in an answer than on disk."""

_FEW_BYTES = 1 << 15
_CSV_FIELD = re.compile(r'("(?:[^"]++|"")*+"|[^,\n]*+)[,\n]')
_BINARY_HEADER = 19
_INTEGER_BYTES = {"int2": 2, "int4": 4, "int8": 8}
_COMPUTED = {
    types.VARCHAR: "text",
    types.DOUBLE: "float8",
    types.DATE: "date",
    types.TIMESTAMP: "timestamp",
    types.TIMESTAMPTZ: "timestamptz",
}


@dataclass(frozen=True)
class Bounds:
    """The most that a packed answer may hold."""

    rows: int | None
    row_bytes: int | None
    """The bytes of one row, counting only the columns whose type does not limit their size."""


class Transport:
    def __init__(self, query: Select, config: SourceConfig) -> None:
        self._query, self._config = query, config
        self._texts, self._names, self._row_decoder = _row_form(query)

    @functools.cached_property
    def _columns(self) -> list["_Column"]:
        return _columns_of(self._query, self._config.name)

    def rows_statement(self, select: str) -> str:
        texts = select if self._texts == self._names else f"SELECT {self._texts} FROM {self._named(select)}"
        return f"COPY ({texts}) TO STDOUT (FORMAT csv)"

    def from_rows(self, piece: bytearray) -> pa.RecordBatch:
        if len(piece) < _FEW_BYTES and (batch := self._from_few_rows(piece)) is not None:
            return batch
        names = [column.name for column in self._columns] or ["c"]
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
        texts = (table[column.name].combine_chunks() for column in self._columns)
        columns = learning.decode_columns(_Column.from_texts, self._columns, texts)
        return decoding.batch_of(self._query, columns, len(table))

    def packed_statement(self, select: str, bounds: Bounds) -> str:
        """A COPY of one row of packed columns, or of no row if the answer would exceed the bounds."""
        rows, packs, limits = self._named(select), [column.pack for column in self._columns], []
        if bounds.rows is not None:
            rows = f"(SELECT * FROM {rows} LIMIT {bounds.rows + 1}) AS q"
            limits.append(f"count(*) <= {bounds.rows}")
        if bounds.row_bytes is not None:
            # The server knows a text's length without decompressing it. OFFSET makes it compute the sum only once.
            texts = (column.name for column in self._columns if _text_width(column.value) != 0)
            size = " + ".join(f"coalesce(octet_length({name}::text), 0)::int8" for name in texts)
            rows = f"(SELECT *, {size} <= {bounds.row_bytes} AS fits FROM {rows} OFFSET 0) AS q"
            packs = [f"{pack} FILTER (WHERE fits)" for pack in packs]
            limits.append("bool_and(fits) IS NOT FALSE")
        having = f" HAVING {' AND '.join(limits)}" if limits else ""
        return f"COPY (SELECT {', '.join(['count(*)', *packs])} FROM {rows}{having}) TO STDOUT (FORMAT binary)"

    def packed_rows(self, answer: bytes) -> int | None:
        """The number of rows that are packed in the answer, or None if it exceeded its bounds."""
        has_row = struct.unpack_from(">h", answer, _BINARY_HEADER)[0] > 0
        return int(struct.unpack_from(">q", answer, _BINARY_HEADER + 6)[0]) if has_row else None

    def from_packed(self, answer: bytes, rows: int) -> pa.RecordBatch:
        buffer, position, packs = pa.py_buffer(answer), _BINARY_HEADER + 14, []
        for _ in self._columns:
            size = max(struct.unpack_from(">i", answer, position)[0], 0)
            packs.append(buffer.slice(position + 4, size))
            position += 4 + size
        columns = learning.decode_columns(_Column.from_packed, self._columns, packs)
        if any(len(values) != rows for values in columns):
            # The server leaves NULL out of a pack, which would move the later values to other rows.
            raise self._config.changed("a column that was declared NOT NULL holds NULL")
        return decoding.batch_of(self._query, columns, rows)

    def _named(self, select: str) -> str:
        return f"({select}) AS q({self._names})"

    def _from_few_rows(self, piece: bytearray) -> pa.RecordBatch | None:
        try:
            fields = _CSV_FIELD.findall(piece.decode(), len(CSV_PREFIX))
        except UnicodeDecodeError:
            return None
        if len(fields) > few_rows.MOST_VALUES or not (width := len(self._query.outputs)):
            return None
        texts = [it[1:-1].replace('""', '"') if it[:1] == '"' else it or None for it in fields]
        rows = [texts[start : start + width] for start in range(0, len(texts), width)]
        return self._row_decoder.batch(rows, lambda place, values: self._columns[place].from_texts(values))


@few_rows.once_for_outputs
def _row_form(query: Select) -> tuple[str, str, few_rows.RowDecoder]:
    """The SQL for the texts of the outputs, their names in it, and the decoder for a few rows of them."""
    columns = _columns_of(query, "")
    texts, names = ", ".join(it.text for it in columns), ", ".join(it.name for it in columns)
    return texts or "1", names or "c", few_rows.RowDecoder(query, [it.parser for it in columns])


def _columns_of(query: Select, source: str) -> list["_Column"]:
    outer = any(isinstance(relation, LeftJoin) for relation in flattened(query.relations))
    return [_Column(f"c{at}", it.value, query, source, may_lack_row=outer) for at, it in enumerate(query.outputs)]


class _Column:
    """One output: the SQL that sends it in each form, and its decoding."""

    def __init__(self, name: str, value: Expr, query: Select, source: str, *, may_lack_row: bool) -> None:
        self.name, self.value, self._query, self._source = name, value, query, source
        self._stored = stored = _stored(value)
        is_text = value.type == types.VARCHAR
        self._binary = None if is_text else BINARY.get(stored.kind)
        self._integer_bytes = 0
        is_required = isinstance(value, Ref) and not (value.column.nullable or value.column.is_overridden)
        if is_required and not (may_lack_row or stored.dimensions):
            self._integer_bytes = _INTEGER_BYTES.get(stored.kind, 0)
        spell = self._binary.text if self._binary else _hexadecimal if stored.kind == "bytea" else None
        self.text = name
        """The value as a text that no setting of the server changes, unless its type is VARCHAR."""
        if stored.dimensions and not is_text:
            self.text = f"to_json({_spelled_array(name, stored.dimensions, spell)})::text"
        elif spell and not is_text:
            self.text = spell(name)

    @property
    def pack(self) -> str:
        if self._integer_bytes:
            return f"string_agg({self._stored.kind}send({self.name}), '')"
        if self._binary and not self._stored.dimensions:
            return f"string_agg({self._binary.bytes(self.name)}, '')"
        if self._is_number:
            return f"string_agg(coalesce({self.text}::text, ''), ',')"
        # Text holds no NUL, and 0xFF is not UTF-8.
        return rf"string_agg(coalesce(textsend({self.text}::text), E'\\xff'), E'\\x00')"

    @property
    def parser(self) -> few_rows.Parser | None:
        if self._binary is None or self._stored.dimensions or _is_overridden(self.value):
            return few_rows.parser_for(self.value)
        return self._binary.parse if self._binary.layout else None

    def from_packed(self, data: pa.Buffer) -> pa.Array:
        if size := self._integer_bytes:
            return pa.array(np.frombuffer(data, f">i{size}").astype(f"i{size}"))
        if (binary := self._binary) and not self._stored.dimensions:
            return self._converted(lambda: binary.from_bytes(data))
        return self.from_texts(_split(data, b",", b"") if self._is_number else _split(data, b"\0", b"\xff"))

    def from_texts(self, texts: pa.Array) -> pa.Array:
        value, dimensions = self.value, self._stored.dimensions
        if binary := self._binary:
            return self._converted(lambda: _leaves(self._lists(texts) if dimensions else texts, binary))
        if value.type == types.VARCHAR or (_is_overridden(value) and not dimensions and value.type != "BLOB"):
            return decoding.decode(texts, value, self._source)
        learning.check_digits(texts, value, self._query)
        through = KINDS[self._stored.kind].through
        if dimensions:
            return decoding.decode(texts, value, self._source, through=_array(dimensions, through or "{}"))
        return decoding.decode(texts, value, self._source, through=through and through.format("v"))

    @property
    def _is_number(self) -> bool:
        return KINDS[self._stored.kind].native and not self._stored.dimensions and self.value.type != types.VARCHAR

    def _converted(self, decode: Callable[[], pa.Array]) -> pa.Array:
        try:
            values = decode()
        except OutOfRange as error:
            raise decoding.unfit(self.value, str(error), self._source) from None
        if _is_overridden(self.value):
            return decoding.decode(decoding.converted(values, types.VARCHAR), self.value, self._source)
        return values.cast(decoding.arrow_type(self.value.type))

    def _lists(self, texts: pa.Array) -> pa.Array:
        dimensions = self._stored.dimensions
        shape = Literal(None, types.VARCHAR + "[]" * dimensions)
        try:
            return decoding.decode(texts, shape, self._source, through=_array(dimensions, "{}"))
        except DataError:
            raise OutOfRange("an array of other dimensions") from None


def row_width(query: Select) -> int | None:
    """The most characters that a row takes, or None if its texts may be long."""
    widths = [_text_width(output.value) for output in query.outputs]
    if None in widths or sum(filter(None, widths)) > UNCOMPRESSED_BYTES:
        return None
    return sum((_width(output.value) or 0) + 1 for output in query.outputs) + 1


def _width(value: Expr) -> int | None:
    stored = _stored(value)
    is_declared = stored == PostgresType("numeric") and types.is_decimal(value.type) and not _is_overridden(value)
    return types.digits(value.type)[0] + 3 if is_declared else stored.width


def _text_width(value: Expr) -> int | None:
    """The width of a value that the server may have compressed, and 0 for a value of a fixed size."""
    stored = _stored(value)
    return _width(value) if stored.width is None or stored.length else 0


def _is_overridden(value: Expr) -> bool:
    return isinstance(value, Ref) and value.column.is_overridden


def _stored(value: Expr) -> PostgresType:
    if isinstance(value, Ref) and value.column.storage:
        return stored_type(value)
    return PostgresType(_COMPUTED.get(value.type, "numeric"))


def _hexadecimal(value: str) -> str:
    return rf"(E'\\x' || encode({value}, 'hex'))"


def _spelled_array(array: str, dimensions: int, spell: Callable[[str], str] | None) -> str:
    """The array as one of texts. One that is empty, or has other dimensions than declared, is only cast."""
    if spell is None:
        return f"{array}::text[]"
    row = "".join(f"[i{level}:i{level}]" for level in range(1, dimensions))
    spelled = f"ARRAY(SELECT {spell('item')} FROM unnest({array}{row}) AS item)"
    for level in reversed(range(1, dimensions)):
        spelled = f"ARRAY(SELECT {spelled} FROM generate_subscripts({array}, {level}) AS i{level})"
    return f"CASE WHEN array_ndims({array}) = {dimensions} THEN {spelled} ELSE {array}::text[] END"


def _array(dimensions: int, element: str) -> str:
    """Reads a JSON array of texts. PostgreSQL does not enforce the declared dimensions, so they are checked."""
    elements = f"from_json_strict(v, '{'[' * dimensions}\"VARCHAR\"{']' * dimensions}')"
    reader = element.format(f"e{dimensions}")
    for level in range(dimensions, 0, -1):
        reader = f"list_transform({f'e{level - 1}' if level > 1 else elements}, lambda e{level}: {reader})"
    return rf"CASE WHEN regexp_matches(v, '^\[{{{dimensions}}}[^\[]|^\[\]$') THEN {reader} END"


def _leaves(values: pa.Array, binary: Binary) -> pa.Array:
    """Decodes hexadecimal texts, also inside lists."""
    if not pa.types.is_list(values.type):
        return binary.from_texts(values)
    return pa.ListArray.from_arrays(values.offsets, _leaves(values.values, binary), mask=values.is_null())


def _split(data: pa.Buffer, separator: bytes, null: bytes) -> pa.Array:
    whole = pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(struct.pack("=ii", 0, data.size)), data])
    values = pc.split_pattern(whole, separator).values
    missing = pc.equal(values, null)
    return pc.if_else(missing, pa.scalar(None, pa.binary()), values) if missing.true_count else values
