"""Sheets of workbooks as tables. `workbooks/` reads their cells, which reach DuckDB in their own types."""

from collections.abc import Iterator, Sequence
from dataclasses import fields as members_of
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa

from plait import embedded
from plait.algebra import types
from plait.algebra.tables import Column, fold
from plait.embedded import quote_text
from plait.sources import decoding
from plait.sources.duckdb.session import plain_type
from plait.sources.files.csv_files import from_text, setting
from plait.sources.files.discovery import File
from plait.sources.files.format import Field, Format, Misfit, Rows
from plait.sources.files.workbooks import columns, layout
from plait.sources.files.workbooks.cells import NO_CELLS, BadWorkbook, Cells, Sheet
from plait.sources.files.workbooks.columns import CellForm
from plait.sources.files.workbooks.layout import Table
from plait.sources.files.workbooks.opening import workbook

__all__ = ["BadWorkbook", "Excel", "sheet_names"]

_BATCH_ROWS = 16_384


def sheet_names(path: Path) -> list[str]:
    """The names of the worksheets that are visible and not empty."""
    with path.open("rb") as stored, workbook(stored) as book:
        return book.names()


class Excel(Format):
    def describe(
        self, files: Sequence[File], known: Sequence[Field] = (), whole: Sequence[File] = ()
    ) -> tuple[list[Field], float]:
        """Learns the types from every row, since a sheet is read whole anyway."""
        tables = [table for table in map(self._table, files) if table.names]
        if not tables:
            raise self.unreadable(files[0], "it is empty, so it has no columns.")
        holders: dict[str, list[tuple[Table, int]]] = {}
        for table in tables:
            for place, name in enumerate(table.names):
                holders.setdefault(fold(name), []).append((table, place))
        forms = ((held[0][0].names[held[0][1]], self._form(held)) for held in holders.values())
        return [Field(name, form.type, form) for name, form in forms], sum(table.rows for table in tables)

    def rows(self, files: Sequence[File], fields: Sequence[Field], every: Sequence[Field]) -> Rows:
        tables = list(map(self._table, files))
        places = [{fold(name): place for place, name in enumerate(table.names)} for table in tables]
        keys = {fold(field.key) for field in every}
        if every and (new := next((name for each in tables for name in each.names if fold(name) not in keys), None)):
            raise Misfit(self.table, None, (), new)

        def cells(index: int, field: Field) -> Cells:
            place = places[index].get(fold(field.key))
            return NO_CELLS if place is None else tables[index].column(place)

        for index in range(len(tables)):
            for field in fields:
                if (value := columns.misfit(cells(index, field), _form(field), self.options)) is not None:
                    raise Misfit(self.table, field, (), value)
        empty = (columns.arrays(NO_CELLS, 0, _form(field)) for field in fields)
        schema = pa.schema([*((f"f{at}", each.type) for at, each in enumerate(empty)), ("file", pa.int32())])

        def batches() -> Iterator[pa.RecordBatch]:
            for index, table in enumerate(tables):
                values = [columns.arrays(cells(index, field), table.rows, _form(field)) for field in fields]
                rows = pa.table([*values, pa.repeat(pa.scalar(index, pa.int32()), table.rows)], schema=schema)
                yield from rows.to_batches(_BATCH_ROWS)

        lacking = [[at for at, held in enumerate(places) if fold(field.key) not in held] for field in fields]
        return Rows(
            f"FROM {self.session.streamed(schema, batches)}",
            [len(each) < len(files) for each in lacking],
            lacking,
            are_files_empty=not any(places),
        )

    def value(self, raw: str, field: Field, column: Column) -> str:
        form, own, text = _form(field), f"{raw}.own", f"{raw}.text"
        if form.timezone is not None:
            own = (
                f"timezone({quote_text(form.timezone)}, {own})" if form.own and form.type == types.TIMESTAMPTZ else own
            )
            value = f"CAST(coalesce({_as_text(own, form.own)}, {text}) AS {form.type})"
            return f"CAST({value} AS VARCHAR)" if column.is_overridden else value
        if column.type == types.VARCHAR:
            return f"coalesce({_as_text(own, form.own)}, {text}, {raw}.missing)"
        if column.is_overridden or form.texts.spelling:
            text = from_text(self, text, replace(field, form=form.texts), column)
        else:
            text = "NULL"
        if not column.is_overridden:
            return f"CAST(coalesce({own if form.own else 'NULL'}, {text}) AS {column.type})"
        # A spreadsheet shows 15 digits, so that 0.1 + 0.2 is the decimal 0.3.
        is_decimal = types.family(column.type) is types.Family.EXACT and form.own == types.DOUBLE
        shown = f"CASE WHEN abs({own}) < 1e15 THEN printf('%.15g', {own}) END" if is_decimal else "NULL"
        return f"coalesce({shown}, {_as_text(own, form.own)}, {text})"

    def remark(self, field: Field, column: Column) -> str | None:
        form, start = _form(field), f"{self.table}.{column.name} is read as text because"
        if form.stray is None or column.is_overridden:
            return None
        if form.texts.spelling is None:
            null = setting(self.table, f'null = "{form.stray.strip()[:40]}"')
            return f"{start} it holds {form.stray[:40]!r}. If that stands for a missing value, set {null}."
        override = decoding.override(replace(column, type=form.texts.type))
        return f"{start} {form.stray[:40]!r} is stored as text. To convert such cells, set {override}."

    def _form(self, held: Sequence[tuple[Table, int]]) -> CellForm:
        cells = Cells.chained([table.column(place) for table, place in held])
        noted = {(export.types[at], export.timezone) if (export := table.export) else None for table, at in held}
        if len(noted) == 1 and (note := noted.pop()) and (type_ := _parsed(note[0])):
            return columns.exported_form(cells, type_, note[1])
        return columns.form_of(cells, self.options)

    def _table(self, file: File) -> Table:
        """Reading a sheet is slow, so its cells are kept in the spill directory until it changes."""
        version = self.session.version(file), self.options
        match self.session.kept.get(file):
            case ((kept, Table() as outline), path) if kept == version:
                return replace(outline, cells=_loaded(path))
        try:
            table = self._read(file)
        except ModuleNotFoundError:
            raise self.session.config.lacks("excel") from None
        except BadWorkbook as error:
            advice = f" If so, set {setting(self.table, error.option)}." if error.option else ""
            raise self.unreadable(file, f"{error}{advice}") from None
        self.session.keep(file, (version, replace(table, cells=NO_CELLS)), self.copy(file, [_saved(table.cells)]))
        return self._table(file) if self.session.version(file) == version[0] else table

    def _read(self, file: File) -> Table:
        with self.session.open(file) as stored, workbook(stored) as book:
            names = book.names() if file.sheet is None else [file.sheet]
            if len(names) > 1:
                raise BadWorkbook(
                    f"it has {len(names)} sheets, and a workbook among a table's files must have one. "
                    "Hide the others, or give the workbook a source of its own."
                )
            sheet = book.sheet(names[0], self.session.raise_if_stopped) if names else Sheet(NO_CELLS)
        if file.sheet is not None and not len(sheet.cells):
            raise self.session.config.changed(f'{file.path} has no cells in a sheet "{file.sheet}"')
        return layout.table_of(sheet, self.options)


def _form(field: Field) -> CellForm:
    assert isinstance(field.form, CellForm)
    return field.form


def _as_text(own: str, type_: str | None) -> str:
    """The cells as a sheet shows them, whatever the other cells of their column are."""
    ending = {types.DOUBLE: r"\.0$", types.TIMESTAMP: " 00:00:00$"}.get(type_ or "")
    return f"regexp_replace({own}::VARCHAR, '{ending}', '')" if ending else f"{own}::VARCHAR"


def _parsed(type_: str) -> str | None:
    with embedded.scratch() as cursor:
        try:
            return plain_type(cursor.sqltype(type_))
        except duckdb.Error:
            return None


def _saved(cells: Cells) -> bytes:
    batch = pa.record_batch({each.name: getattr(cells, each.name) for each in members_of(cells)})
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def _loaded(path: Path) -> Cells:
    with pa.memory_map(str(path)) as mapped:
        row, column, kind, number, text = pa.ipc.open_stream(mapped).read_next_batch().columns
    return Cells(row.to_numpy(), column.to_numpy(), kind.to_numpy(), number.to_numpy(), text)
