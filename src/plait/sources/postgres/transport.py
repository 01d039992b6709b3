"""The two forms in which rows travel from PostgreSQL, and their decoding into Arrow.

*Packed*: the server joins each column's values into one string, and sends a single row. That is smaller than rows and
spares the client a step for each, but the server holds the whole answer. *Rows*: a binary COPY, which streams.
In both, a value of a fixed size travels as its bytes, and any other as text.
"""

import functools
import struct
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from plait.algebra import types
from plait.algebra.queries import Expr, LeftJoin, Literal, Ref, Select, flattened
from plait.errors import DataError
from plait.sources import decoding, few_rows, learning
from plait.sources.config import SourceConfig
from plait.sources.postgres.binary import ALWAYS_BINARY, QUICKER_IN_BINARY, UUID, Binary, OutOfRange
from plait.sources.postgres.dialect import stored_type
from plait.sources.postgres.rows import Fields, Rows
from plait.sources.postgres.types import KINDS, PostgresType

UNCOMPRESSED_BYTES = 2000
"""The server compresses no row of up to this size, so such rows are no larger in an answer than on disk."""

_FEW_BYTES = 1 << 15
_SHORT_TEXT = 32
"""The server compresses no value of fewer bytes."""
_MOST_REPEATED_SIZES = 2
"""To add up so many sizes again for each pack is quicker than to pass the rows through another subquery."""
_INTEGERS = ("int2", "int4", "int8")
_NUMBERS = (*_INTEGERS, "bool", "numeric", "wide numeric", "loose numeric")
_COMPUTED = {
    types.VARCHAR: "text",
    types.BOOLEAN: "bool",
    types.UUID: "uuid",
    "BLOB": "bytea",
    "TIME": "time",
    "INTERVAL": "interval",
    "FLOAT": "float4",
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
        self._fields, self._names, self._is_text, self._row_decoder = _row_form(query)

    @functools.cached_property
    def _columns(self) -> list["_Column"]:
        return _columns_of(self._query, self._config.name)

    def rows_statement(self, select: str) -> str:
        return f"COPY (SELECT {self._fields} FROM {self._named(select)}) TO STDOUT (FORMAT binary)"

    def from_rows(self, rows: Rows) -> pa.RecordBatch:
        if (batch := self._from_few_rows(rows)) is not None:
            return batch
        columns = learning.decode_columns(_Column.from_fields, self._columns, rows.columns(len(self._columns)))
        return decoding.batch_of(self._query, columns, len(rows))

    def packed_statement(self, select: str, bounds: Bounds) -> str:
        """A COPY of one row of packed columns, or of no row if the answer cannot be packed within the bounds."""
        rows, limits = self._named(select), [it.unambiguous for it in self._columns if it.unambiguous]
        long = [it for it in self._columns if bounds.row_bytes is not None and _may_be_long(it.value)]
        # A LIMIT or an OFFSET makes the server compute each value only once.
        fence = "OFFSET 0" if any(not _is_stored_text(it.value) for it in long) else ""
        if bounds.rows is not None:
            fence = f"LIMIT {bounds.rows + 1}"
            limits.append(f"count(*) <= {bounds.rows}")
        if fence:
            rows = f"(SELECT {self._fields} FROM {rows} {fence}) AS q({self._names})"
        packs = {it: it.pack(it.name if fence else it.field) for it in self._columns}
        if long:
            # The server knows a stored text's length without decompressing it.
            size = " + ".join(f"coalesce(octet_length({it.name}::text), 0)" for it in long)
            fits = f"0::int8 + {size} <= {bounds.row_bytes}"
            if len(long) > _MOST_REPEATED_SIZES:
                rows, fits = f"(SELECT *, {fits} AS fits FROM {rows} OFFSET 0) AS q", "fits"
            packs |= {it: f"{packs[it]} FILTER (WHERE {fits})" for it in long}
            limits.append(f"bool_and({fits}) IS NOT FALSE")
        having = f" HAVING {' AND '.join(limits)}" if limits else ""
        selected = ", ".join(["count(*)", *packs.values()])
        return f"COPY (SELECT {selected} FROM {rows}{having}) TO STDOUT (FORMAT binary)"

    def from_packed(self, answer: Rows) -> pa.RecordBatch:
        count, *packs = (pa.py_buffer(each or b"") for each in answer.fields(0, 1 + len(self._columns)))
        if not (rows := int.from_bytes(count)):
            return pa.RecordBatch.from_pylist([], decoding.schema_of(self._query))
        columns = learning.decode_columns(_Column.from_packed, self._columns, packs)
        if any(len(values) != rows for values in columns):
            # The server leaves NULL out of a pack, which would move the later values to other rows.
            raise self._config.changed("a column that was declared NOT NULL holds NULL")
        return decoding.batch_of(self._query, columns, rows)

    def _named(self, select: str) -> str:
        return f"({select}) AS q({self._names})"

    def _from_few_rows(self, rows: Rows) -> pa.RecordBatch | None:
        width = len(self._is_text)
        if not 0 < len(rows) * width <= few_rows.MOST_VALUES or len(rows.data) > _FEW_BYTES or not self._row_decoder:
            return None
        try:
            few = [
                [
                    str(field, "utf-8") if is_text and field is not None else field
                    for field, is_text in zip(rows.fields(row, width), self._is_text, strict=True)
                ]
                for row in range(len(rows))
            ]
        except UnicodeDecodeError:
            return None
        return self._row_decoder.batch(few, lambda place, values: self._columns[place].from_texts(values))


@few_rows.once_for_outputs
def _row_form(query: Select) -> tuple[str, str, list[bool], few_rows.RowDecoder | None]:
    """The SQL for the fields of a row, the outputs' names in it, which are text, and any decoder for a few rows."""
    columns = _columns_of(query, "")
    fields, names = ", ".join(it.field for it in columns), ", ".join(it.name for it in columns)
    can_parse = all(it.is_text or it.parser for it in columns)
    decoder = few_rows.RowDecoder(query, [it.parser for it in columns]) if can_parse else None
    return fields or "1", names or "c", [it.is_text for it in columns], decoder


def _columns_of(query: Select, source: str) -> list["_Column"]:
    outer = any(isinstance(relation, LeftJoin) for relation in flattened(query.relations))
    return [_Column(f"c{at}", it.value, query, source, may_lack_row=outer) for at, it in enumerate(query.outputs)]


class _Column:
    """One output: the SQL that sends it in each form, and its decoding."""

    def __init__(self, name: str, value: Expr, query: Select, source: str, *, may_lack_row: bool) -> None:
        self.name, self.value, self._query, self._source = name, value, query, source
        self._stored = stored = _stored(value)
        self._binary = None if value.type == types.VARCHAR else ALWAYS_BINARY.get(stored.kind)
        """The form of the value, or of the items of an array."""
        if not (self._binary or stored.dimensions or _is_overridden(value)):
            self._binary = QUICKER_IN_BINARY.get(stored.kind)
        self._scalar = None if stored.dimensions else self._binary
        self.is_text = self._scalar is None
        is_declared = isinstance(value, Ref) and not (value.column.nullable or value.column.is_overridden)
        self._is_integer = stored.kind in _INTEGERS
        is_required = is_declared and not may_lack_row
        self._packed = None if self._is_integer and not is_required else self._scalar
        """The form in a pack, or None for text. An integer has no bytes to spare for NULL, and its text is quick."""

    @property
    def field(self) -> str:
        """The value in a form that no setting of the server changes, unless its type is VARCHAR."""
        if self._scalar:
            return f"{self.name}::{self._scalar.type}"
        spell = self._binary.text if self._binary else _hexadecimal if self._stored.kind == "bytea" else None
        if self.value.type == types.VARCHAR:
            return f"{self.name}::text"
        if dimensions := self._stored.dimensions:
            return f"to_json({_spelled_array(self.name, dimensions, spell)})::text"
        return spell(self.name) if spell else f"{self.name}::text"

    def pack(self, field: str) -> str:
        if binary := self._packed:
            return f"string_agg({binary.sent(field) if self._is_integer else binary.sent_or_null(field)}, '')"
        if self._is_number:
            return f"string_agg(coalesce({field}::text, ''), ',')"
        # Text holds no NUL, and 0xFF is not UTF-8.
        return rf"string_agg(coalesce(textsend({field}), E'\\xff'), E'\\x00')"

    @property
    def unambiguous(self) -> str | None:
        """The condition that no value in the pack would be taken for NULL, if one might."""
        if self._packed is not UUID:
            return None
        return f"bool_and({self.name}::uuid <> '{UUID.null}') IS NOT FALSE"

    @property
    def parser(self) -> few_rows.Parser | None:
        if self._scalar is None or _is_overridden(self.value):
            return few_rows.parser_for(self.value)
        return self._scalar.parse if self._scalar.layout else None

    def from_packed(self, data: pa.Buffer) -> pa.Array:
        if binary := self._packed:
            return self._converted(lambda: binary.from_bytes(data, has_nulls=not self._is_integer))
        return self.from_texts(_split(data, b",", b"") if self._is_number else _split(data, b"\0", b"\xff"))

    def from_fields(self, fields: Fields) -> pa.Array:
        if binary := self._scalar:
            return self._converted(lambda: binary.convert(fields.words(binary.word), fields.missing))
        return self.from_texts(fields.strings())

    def from_texts(self, texts: pa.Array) -> pa.Array:
        value, dimensions = self.value, self._stored.dimensions
        if dimensions and (binary := self._binary):
            return self._converted(lambda: _leaves(self._lists(texts), binary))
        if value.type == types.VARCHAR or (_is_overridden(value) and not dimensions and value.type != "BLOB"):
            return decoding.decode(texts, value, self._source)
        if self._stored == PostgresType("jsonb"):
            # The server prints it from a parsed form, so there is no syntax to check.
            checked = decoding.decode(texts, Literal(None, types.VARCHAR), self._source)
            return checked.cast(decoding.arrow_type(value.type))
        learning.check_digits(texts, value, self._query)
        through = KINDS[self._stored.kind].through
        if dimensions:
            return decoding.decode(texts, value, self._source, through=_array(dimensions, through or "{}"))
        return decoding.decode(texts, value, self._source, through=through and through.format("v"))

    @property
    def _is_number(self) -> bool:
        """Its text has no comma and is never empty."""
        return self._stored.kind in _NUMBERS and not self._stored.dimensions and self.value.type != types.VARCHAR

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


def _may_be_long(value: Expr) -> bool:
    width = _text_width(value)
    return width is None or width >= _SHORT_TEXT


def _is_stored_text(value: Expr) -> bool:
    stored = _stored(value)
    return isinstance(value, Ref) and stored.kind in ("text", "varchar") and not stored.dimensions


def _is_overridden(value: Expr) -> bool:
    return isinstance(value, Ref) and value.column.is_overridden


def _stored(value: Expr) -> PostgresType:
    if isinstance(value, Ref) and value.column.storage:
        return stored_type(value)
    is_number = types.family(value.type) is types.Family.EXACT
    return PostgresType("numeric" if is_number else _COMPUTED.get(value.type, "other"))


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
