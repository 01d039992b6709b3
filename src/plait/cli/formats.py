"""A result as a table, records, CSV or JSON Lines. DuckDB writes the values, as Python's types cannot hold them all."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from plait import embedded
from plait.algebra import types
from plait.algebra.tables import distinct_names
from plait.cli.terminal import visible_lines
from plait.driver import conversion
from plait.driver.values import NUMBER
from plait.embedded import quote_text
from plait.engine.items import EXPLAINED
from plait.wording import visible, width

_MEASURED_ROWS = 1000
_WIDEST_PADDING = 80
_FLOATS = ("float", "double")


@dataclass(frozen=True)
class Result:
    columns: Sequence[tuple[str, str]]
    """Each name with its type."""
    batches: pa.RecordBatchReader
    """With the extension types in which DuckDB loses nothing."""
    timezone: str

    def values(self) -> list[str]:
        """An expression for each column, to use in `computed`."""
        return [f"CAST(#{place} AS {type_})" for place, (_, type_) in enumerate(self.columns, 1)]

    def computed(self, expressions: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, pa.Table]]:
        """Each batch, with the values of the expressions for its rows."""
        with embedded.scratch(timezone=self.timezone) as instance:
            for batch in self.batches:
                stream = conversion.numbered(batch).__arrow_c_stream__()
                with embedded.translating():
                    table = instance.from_arrow(stream).project(", ".join(expressions)).to_arrow_table()
                yield batch, table


def text(result: Result, format_: str, *, cuts: bool = False) -> Iterator[str]:
    """Whole lines, as the rows arrive. `cuts` lets a table shorten the values that would push others out of line."""
    if format_ in ("table", "records") and tuple(result.columns) == EXPLAINED:
        return (visible_lines(f"{plan}\n") for batch in result.batches for plan in batch.column(1).to_pylist())
    if format_ == "table":
        return _table(result, cuts)
    return {"records": _records, "csv": _csv, "jsonl": _json_lines}[format_](result)


def _lines(result: Result, parts: Sequence[str], heading: str = "") -> Iterator[str]:
    # The heading waits for the first rows, so that a query that fails at once prints nothing.
    for _, table in result.computed([f"concat({', '.join(parts)}, chr(10))"]):
        yield heading + "".join(table.column(0).to_pylist())
        heading = ""
    yield heading


def _csv(result: Result) -> Iterator[str]:
    def field(value: str) -> str:
        quoted = f"""'"' || replace({value}, '"', '""') || '"'"""
        return f"""CASE WHEN {value} = '' OR regexp_matches({value}, '[,"\\r\\n]') THEN {quoted} ELSE {value} END"""

    fields = [
        value if type_ == NUMBER or type_ == types.DATE else field(f"{value}::VARCHAR")
        for value, (_, type_) in zip(result.values(), result.columns, strict=True)
    ]
    names = (embedded.quote_name(name) if set(name) & set(',"\r\n') else name for name, _ in result.columns)
    return _lines(result, [", ',', ".join(fields)], ",".join(names) + "\n")


def _json_lines(result: Result) -> Iterator[str]:
    with embedded.scratch() as instance:
        parsed = [instance.sqltype(type_) for _, type_ in result.columns]
    names = distinct_names(name for name, _ in result.columns)
    return _lines(result, [_json_object(list(zip(names, result.values(), parsed, strict=True)), 0)])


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


def _blocks(result: Result) -> Iterator[list[list[str]]]:
    """Rows of cells. The first block comes even if it is empty."""
    tables = (table for _, table in result.computed([f"{value}::VARCHAR" for value in result.values()]))
    rows = (
        [_cell(value) for value in row]
        for table in tables
        for batch in table.to_batches(_MEASURED_ROWS)
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
    )
    yield list(itertools.islice(rows, _MEASURED_ROWS))
    while block := list(itertools.islice(rows, _MEASURED_ROWS)):
        yield block


def _table(result: Result, cuts: bool) -> Iterator[str]:
    """A long result is not held: a column widens from the block of rows that needs it."""
    names = [visible(name) for name, _ in result.columns]
    widths, to_right = [0] * len(names), [type_ == NUMBER for _, type_ in result.columns]

    def line(row: list[str]) -> str:
        row = [*map(_cut, row[:-1]), row[-1]] if cuts else row
        gaps = [" " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)]
        cells = [gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, to_right, strict=True)]
        return "  ".join(cells).rstrip(" ") + "\n"

    for number, block in enumerate(_blocks(result)):
        needed = (min(max(map(width, column)), _WIDEST_PADDING) for column in zip(names, *block, strict=True))
        widths[:] = map(max, widths, needed)
        heading = [] if number else [names, ["-" * room for room in widths]]
        yield "".join(map(line, [*heading, *block]))


def _records(result: Result) -> Iterator[str]:
    """Each value on a line of its own."""
    names = [visible(name) for name, _ in result.columns]
    labels = [name + " " * (max(map(width, names)) - width(name) + 2) for name in names]
    numbers = itertools.count(1)
    for block in _blocks(result):
        yield "".join(
            f"-- {next(numbers)}\n" + "".join(f"{label}{cell}\n" for label, cell in zip(labels, row, strict=True))
            for row in block
        )


def _cell(value: str | None) -> str:
    if value is None:
        return "NULL"
    return visible(quote_text(value) if value in ("", "NULL") or value != value.strip(" ") else value)


def _cut(cell: str) -> str:
    if width(cell) <= _WIDEST_PADDING:
        return cell
    ends = itertools.accumulate(map(width, cell))
    return cell[: sum(1 for _ in itertools.takewhile(lambda end: end < _WIDEST_PADDING, ends))] + "…"
