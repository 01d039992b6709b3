"""A result as a table, records, CSV or JSON. DuckDB writes the values, as Python's types cannot hold them all."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from plait import embedded
from plait.algebra import types
from plait.algebra.tables import distinct_names
from plait.cancellation import at_once
from plait.cli import cells
from plait.cli.terminal import visible_lines
from plait.driver import conversion
from plait.driver.values import NUMBER
from plait.embedded import quote_text
from plait.engine.items import EXPLAINED
from plait.wording import visible, width

_BLOCK_ROWS = 1000
_LEAST_THREAD_ROWS = 8192
_WIDEST_PADDING = 80
_FLOATS = ("float", "double")


@dataclass(frozen=True)
class Result:
    columns: Sequence[tuple[str, str]]
    """Each name with its type."""
    batches: pa.RecordBatchReader
    """The rows, in the Arrow extension types that keep every DuckDB value exactly."""
    timezone: str

    def values(self) -> list[str]:
        """An expression for each column, to use in `computed`."""
        return [f"CAST(#{place} AS {type_})" for place, (_, type_) in enumerate(self.columns, 1)]

    def computed(self, expressions: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, pa.Table]]:
        """Each batch, with the values of the expressions for its rows."""
        for batch in self.batches:
            yield batch, _projected(batch, expressions, self.timezone)


def _projected(rows: pa.Table | pa.RecordBatch, expressions: Sequence[str], timezone: str | None = None) -> pa.Table:
    """The scratch instance has no threads of its own, so a long table is divided among Python's."""

    def project(part: pa.Table | pa.RecordBatch) -> pa.Table:
        with embedded.translating(), embedded.scratch(timezone=timezone) as instance:
            stream = conversion.numbered(part).__arrow_c_stream__()
            return instance.from_arrow(stream).project(", ".join(expressions)).to_arrow_table()

    size = max(len(rows) // (os.cpu_count() or 1) + 1, _LEAST_THREAD_ROWS)
    return pa.concat_tables(at_once(project, [rows.slice(start, size) for start in range(0, len(rows) or 1, size)]))


def text(result: Result, format_: str, *, cuts: bool = False) -> Iterator[str]:
    """Yields whole lines as the rows arrive. With `cuts`, a table shortens values that would break its alignment."""
    if format_ in ("table", "records") and tuple(result.columns) == EXPLAINED:
        return (visible_lines(f"{plan}\n") for batch in result.batches for plan in batch.column(1).to_pylist())
    if format_ == "table":
        return _table(result, cuts)
    return {"records": _records, "csv": _csv, "jsonl": _json_lines, "json": _json_array}[format_](result)


def concatenated(rows: pa.Table | pa.RecordBatch, parts: Sequence[str], timezone: str | None = None) -> str:
    """A line for each row, made of the expressions `parts`."""
    lines = _projected(rows, [f"concat({', '.join(parts)}, chr(10))"], timezone)
    return "".join(map(cells.joined, lines.column(0).chunks))


def _lines(result: Result, parts: Sequence[str], heading: str = "") -> Iterator[str]:
    # The heading waits for the first rows, so that a query that fails at once prints nothing.
    for batch in result.batches:
        yield heading + concatenated(batch, parts, result.timezone)
        heading = ""
    yield heading


def _texts(result: Result, quoted: Callable[[str], str]) -> list[str]:
    """An expression for each column's text. `quoted` wraps it, except for numbers and dates, which need no quotes."""
    return [
        f"{value}::VARCHAR" if type_ == NUMBER or type_ == types.DATE else quoted(f"{value}::VARCHAR")
        for value, (_, type_) in zip(result.values(), result.columns, strict=True)
    ]


def _quoted_if(condition: str, value: str, mark: str) -> str:
    one, two = quote_text(mark), quote_text(mark * 2)
    return f"CASE WHEN {condition} THEN {one} || replace({value}, {one}, {two}) || {one} ELSE {value} END"


def _csv(result: Result) -> Iterator[str]:
    # One column has no commas, so a reader would take any other usual delimiter for the file's.
    marks = ',"\r\n' if len(result.columns) > 1 else ',"\r\n;|\t'

    def field(value: str) -> str:
        return _quoted_if(f"{value} = '' OR regexp_matches({value}, {quote_text(f'[{marks}]')})", value, '"')

    names = (embedded.quote_name(name) if set(name) & set(marks) else name for name, _ in result.columns)
    return _lines(result, [", ',', ".join(_texts(result, field))], ",".join(names) + "\n")


def _json_lines(result: Result) -> Iterator[str]:
    with embedded.scratch() as instance:
        parsed = [instance.sqltype(type_) for _, type_ in result.columns]
    names = distinct_names(name for name, _ in result.columns)
    return _lines(result, [_json_object(list(zip(names, result.values(), parsed, strict=True)), 0)])


def _json_array(result: Result) -> Iterator[str]:
    """A line for each object. The last one so far is held back, because a comma may have to follow it."""
    opening, held = "[\n", ""
    for lines in _json_lines(result):
        whole, newline, last = (held + lines).removesuffix("\n").rpartition("\n")
        if newline:
            yield opening + f"{whole}\n".replace("\n", ",\n")
            opening = ""
        held = last and f"{last}\n"
    yield f"{opening}{held}]\n"


def _json_object(members: Sequence[tuple[str, str, DuckDBPyType]], depth: int) -> str:
    pairs = (
        f"{quote_text(json.dumps(name, ensure_ascii=False) + ':')}, {_json(value, type_, depth)}"
        for name, value, type_ in members
    )
    listed = ", ',', ".join(pairs) or "''"
    return f"concat('{{', {listed}, '}}')"


def _json(value: str, type_: DuckDBPyType, depth: int) -> str:
    """DuckDB's `to_json` would turn a long decimal into a double, and write NaN bare, which is not JSON."""
    item = f"item{depth}"

    def joined(items: str, each: str, brackets: str) -> str:
        listed = f"array_to_string(list_transform({items}, lambda {item}: {each}), ',')"
        return f"concat('{brackets[0]}', {listed}, '{brackets[1]}')"

    children: list[tuple[str, Any]] = type_.children if type_.id in ("struct", "list", "array", "map") else []
    if type_.id == "struct" and all(name for name, _ in children):
        members = [(name, f"struct_extract_at({value}, {at})", each) for at, (name, each) in enumerate(children, 1)]
        written = _json_object(members, depth)
    elif type_.id in ("list", "array"):
        written = joined(value, _json(item, children[0][1], depth + 1), "[]")
    elif type_.id == "map":
        entry = f"to_json({item}.key::VARCHAR) || ':' || {_json(f'{item}.value', children[1][1], depth + 1)}"
        written = joined(f"map_entries({value})", entry, "{}")
    elif type_.id in _FLOATS:
        written = f"""CASE WHEN isfinite({value}) THEN {value}::VARCHAR ELSE '"' || {value} || '"' END"""
    elif str(type_) == NUMBER or type_.id == "boolean":
        written = f"{value}::VARCHAR"
    elif str(type_) == "JSON":
        # A line break can stand only between the tokens of a JSON text.
        written = f"regexp_replace({value}::VARCHAR, '[\\r\\n]', ' ', 'g')"
    elif type_.id in ("struct", "tuple", "union", "variant"):
        written = f"to_json({value})::VARCHAR"
    else:
        written = f"to_json({value}::VARCHAR)::VARCHAR"
    return f"CASE WHEN {value} IS NULL THEN 'null' ELSE {written} END"


def _cells(result: Result) -> Iterator[list[pa.StringArray]]:
    """The columns of each batch, for a person. A text has quotes if it could be taken for NULL or for padding."""

    def cell(value: str) -> str:
        is_unclear = f"{value} = '' OR {value} = 'NULL' OR prefix({value}, ' ') OR suffix({value}, ' ')"
        return _quoted_if(is_unclear, value, "'")

    for _, table in result.computed([f"coalesce({text}, 'NULL')" for text in _texts(result, cell)]):
        if len(table):
            yield [cells.escaped(column.combine_chunks()) for column in table.columns]


def _blocks(result: Result) -> Iterator[list[pa.StringArray]]:
    """The cells again, in multiples of `_BLOCK_ROWS` rows. The remaining rows come last, even if there are none."""
    rest = [pa.array([], pa.string())] * len(result.columns)
    for columns in _cells(result):
        rest = [pa.concat_arrays(pair) for pair in zip(rest, columns, strict=True)]
        if whole := len(rest[0]) // _BLOCK_ROWS * _BLOCK_ROWS:
            yield [column[:whole] for column in rest]
            rest = [column[whole:] for column in rest]
    yield rest


def _table(result: Result, cuts: bool) -> Iterator[str]:
    """A long result is not held in memory, so a column widens from the first block of rows that needs more room."""
    names = [visible(name) for name, _ in result.columns]
    to_right = [type_ == NUMBER for _, type_ in result.columns]
    spaces = pa.array([" " * count for count in range(2 * _WIDEST_PADDING + 3)])

    def aligned(columns: list[pa.StringArray], rooms: Iterable[cells.Integers]) -> str:
        """`rooms` gives each column's width, in each row."""
        if cuts:
            columns = [*(cells.shortened(column, _WIDEST_PADDING) for column in columns[:-1]), columns[-1]]
        parts, gap = [], np.zeros(1, int)
        for column, room, is_right in zip(columns, rooms, to_right, strict=True):
            padding = np.maximum(room - cells.widths(column), 0)
            parts += [
                pa.DictionaryArray.from_arrays(cells.integers(gap + padding * is_right), spaces, safe=False),
                column,
            ]
            gap = 2 + padding * (not is_right)
        return concatenated(pa.table(parts, [""] * len(parts)), [f"#{place + 1}" for place in range(len(parts))])

    widest = np.array([[width(name)] for name in names])
    for number, columns in enumerate(_blocks(result)):
        count = len(columns[0])
        needed = [np.maximum.reduceat(cells.widths(column), np.arange(0, count, _BLOCK_ROWS)) for column in columns]
        # There is a row for each column, with its width before these blocks and then in each of them.
        rooms = np.maximum.accumulate(np.hstack([widest, needed]), axis=1).clip(max=_WIDEST_PADDING)
        widest = rooms[:, -1:]
        if not number:
            first = rooms[:, :2].max(axis=1)
            heading = aligned([pa.array([name, "-" * room]) for name, room in zip(names, first, strict=True)], first)
            yield re.sub(" +\n", "\n", heading)
        if count:
            yield aligned(columns, (room[1:].repeat(_BLOCK_ROWS)[:count] for room in rooms))


def _records(result: Result) -> Iterator[str]:
    """Each value on a line of its own, under the number of its row."""
    names = [visible(name) for name, _ in result.columns]
    room, printed = max(map(width, names)) + 2, 0
    labels = [quote_text(f"\n{name}{' ' * (room - width(name))}") for name in names]
    parts = ["'-- '", "#1", *(f"{label}, #{place}" for place, label in enumerate(labels, 2))]
    for columns in _cells(result):
        numbers = cells.integers(np.arange(len(columns[0])) + printed + 1)
        yield concatenated(pa.table([numbers, *columns], ["", *names]), parts)
        printed += len(columns[0])
