"""A result as a table, as CSV or as JSON Lines. DuckDB writes the values, as Python's types cannot hold them all."""

import itertools
import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from plait import embedded
from plait.algebra import types
from plait.algebra.tables import distinct_names
from plait.cli.terminal import visible
from plait.driver import conversion
from plait.embedded import quote_text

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
        with embedded.open_instance(timezone=self.timezone) as instance:
            for batch in self.batches:
                stream = conversion.numbered(batch).__arrow_c_stream__()
                with embedded.translating():
                    table = instance.from_arrow(stream).project(", ".join(expressions)).to_arrow_table()
                yield batch, table


def text(result: Result, format_: str) -> Iterator[str]:
    """Whole lines, as the rows arrive."""
    return {"table": _table, "csv": _csv, "jsonl": _json_lines}[format_](result)


def _is_number(type_: str) -> bool:
    return types.family(type_) is types.Family.EXACT or type_ in (types.DOUBLE, "FLOAT", "UHUGEINT", "BIGNUM")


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
        value if _is_number(type_) or type_ == types.DATE else field(f"{value}::VARCHAR")
        for value, (_, type_) in zip(result.values(), result.columns, strict=True)
    ]
    names = (embedded.quote_name(name) if set(name) & set(',"\r\n') else name for name, _ in result.columns)
    return _lines(result, [", ',', ".join(fields)], ",".join(names) + "\n")


def _json_lines(result: Result) -> Iterator[str]:
    with embedded.open_instance(threads=1) as instance:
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
    elif _is_number(str(type_)) or type_.id == "boolean":
        written = f"{value}::VARCHAR"
    elif str(type_) == "JSON":
        # A line break can stand only between the tokens of a JSON text.
        written = f"regexp_replace({value}::VARCHAR, '[\\r\\n]', ' ', 'g')"
    elif type_.id in ("struct", "tuple", "union", "variant"):
        written = f"to_json({value})::VARCHAR"
    else:
        written = f"to_json({value}::VARCHAR)::VARCHAR"
    return f"CASE WHEN {value} IS NULL THEN 'null' ELSE {written} END"


def _table(result: Result) -> Iterator[str]:
    """The first rows decide the widths, so that a long result need not be held."""
    tables = (table for _, table in result.computed([f"{value}::VARCHAR" for value in result.values()]))
    rows = (
        [_cell(value) for value in row]
        for table in tables
        for row in zip(*(column.to_pylist() for column in table.columns), strict=True)
    )
    names = [visible(name) for name, _ in result.columns]
    first = list(itertools.islice(rows, _MEASURED_ROWS))
    widths = [min(max(map(_width, column)), _WIDEST_PADDING) for column in zip(names, *first, strict=True)]
    to_right = [_is_number(type_) for _, type_ in result.columns]
    for row in itertools.chain([names, ["-" * width for width in widths]], first, rows):
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, to_right, strict=True)]
        yield "  ".join(cells).rstrip(" ") + "\n"


def _cell(value: str | None) -> str:
    if value is None:
        return "NULL"
    return visible(quote_text(value) if value in ("", "NULL") or value != value.strip(" ") else value)


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    spacing = (each for each in cell if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)
