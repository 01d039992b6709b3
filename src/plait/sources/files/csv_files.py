"""CSV files. Their fields reach DuckDB as texts, which it converts by each column's spelling."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait import errors
from plait.algebra.tables import Column, TableName, fold
from plait.sources import decoding
from plait.sources.files import csv_types, spellings
from plait.sources.files.csv_header import HEAD_LINES, Header, read_header
from plait.sources.files.csv_records import BadCsv
from plait.sources.files.csv_rows import LONGEST_ROW, Piece, RowReader
from plait.sources.files.csv_types import Form
from plait.sources.files.discovery import File
from plait.sources.files.format import (
    EARLY_ROWS,
    SAMPLE_BYTES,
    SAMPLE_ROWS,
    Field,
    Format,
    Misfit,
    Rows,
    first_rows,
    sampled,
)
from plait.sources.files.spellings import Spelling

_Part = tuple[int, File, Header]
"""A file that is not empty, with its position among the table's files."""


class Csv(Format):
    @property
    def candidates(self) -> Sequence[Spelling]:
        return csv_types.candidates(self.options)

    def describe(
        self, files: Sequence[File], known: Sequence[Field] = (), whole: Sequence[File] = ()
    ) -> tuple[list[Field], float]:
        if not (parts := self._parts(files)):
            raise self.unreadable(files[0], "it is empty, so it has no columns.")
        names: dict[str, str] = {}
        holders = set(sampled(len(parts)))
        for index, (_, _, header) in enumerate(parts):
            if new := {fold(name): name for name in header.names if fold(name) not in names}:
                names |= new
                holders.add(index)
        keys, before = list(names), {fold(field.key): field.form for field in known}

        def first(rows: int, size: float = np.inf) -> Iterator[pa.RecordBatch]:
            for part in (parts[index] for index in sorted(holders)):
                batches = (work() for work in self._work([part], keys))
                yield from first_rows(batches, max(rows // len(holders), 100), size / len(holders))

        def later() -> str:
            batches = functools.partial(self._batches, self._parts(whole), keys) if whole else lambda: first(EARLY_ROWS)
            return f"FROM {self.session.streamed(_schema(len(keys)), batches)}"

        sample = pa.Table.from_batches(first(SAMPLE_ROWS, SAMPLE_BYTES), _schema(len(keys)))
        columns = [each.combine_chunks() for each in sample.columns[:-1]]
        delimiters = {header.dialect.delimiter for _, _, header in parts}
        earlier = [before.get(key) for key in keys]
        forms = csv_types.learn(self, earlier, columns, later, delimiters, is_thorough=bool(whole))
        named = {fold(name) for _, _, header in parts for name in header.names if name not in header.unnamed}
        kept = ((key, form) for key, form in zip(keys, forms, strict=True) if key in named or not form.is_empty)
        size = sum(pc.sum(pc.binary_length(each), min_count=0).as_py() + len(each) for each in columns)
        is_all = len(holders) == len(parts) and len(sample) < SAMPLE_ROWS // len(holders) and size < SAMPLE_BYTES / 4
        count = len(sample) if is_all else self.plain_bytes(files) * len(sample) / max(size, 1)
        return [Field(names[key], form.type, form) for key, form in kept], count

    def rows(self, files: Sequence[File], fields: Sequence[Field], every: Sequence[Field]) -> Rows:
        parts, keys = self._parts(files), [fold(field.key) for field in fields]
        self.require_known((name for _, _, it in parts for name in it.names if name not in it.unnamed), every)
        for file in files:
            self.require_whole(file)
        unused = {name for _, _, it in parts for name in it.unnamed} - {field.key for field in every} if every else ()
        quick = {at: spelling for at, field in enumerate(fields) if (spelling := quick_spelling(field))}
        schema = _schema(len(keys), *((f"f{at}_quick", decoding.arrow_type(it.type)) for at, it in quick.items()))

        def finish(batch: pa.RecordBatch) -> pa.RecordBatch:
            for name, texts in zip(unused, batch.columns[len(keys) :], strict=False):
                if len(spellings.present(texts)):
                    raise Misfit(self.table, None, (), name)
            casts = (spelling.quickly(batch.column(at)) for at, spelling in quick.items())
            return pa.record_batch([*batch.columns[: len(keys)], *casts, batch["file"]], schema=schema)

        stream = self.session.streamed(schema, functools.partial(self._batches, parts, [*keys, *unused], finish))
        held = [(position, set(map(fold, header.names))) for position, _, header in parts]
        return Rows(
            f"FROM {stream}",
            [any(key in names for _, names in held) for key in keys],
            [{position for position, names in held if key not in names} for key in keys],
            are_files_empty=not parts,
        )

    def value(self, raw: str, field: Field, column: Column) -> str:
        value = from_text(self, raw, field, column)
        return f"coalesce({raw}_quick, {value})" if quick_spelling(field) and not column.is_overridden else value

    def remark(self, field: Field, column: Column) -> str | None:
        form = field.form
        if not isinstance(form, csv_types.Form) or form.stray is None or column.is_overridden:
            return None
        option = setting(self.table, f'null = "{form.stray.strip()[:40]}"')
        return (
            f"{self.table}.{column.name} is read as text because it holds {form.stray[:40]!r}. "
            f"If that stands for a missing value, set {option}."
        )

    def _parts(self, files: Sequence[File]) -> list[_Part]:
        headers = (self.session.checked(file, functools.partial(self._header, file), self.options) for file in files)
        parts = [(at, files[at], header) for at, header in enumerate(headers) if header]
        if len({header.has_names for _, _, header in parts}) > 1:
            nameless = next(file for _, file, header in parts if not header.has_names)
            raise self.unreadable(nameless, "it has no header, unlike the table's other files. Add one.")
        return parts

    def _header(self, file: File) -> Header | None:
        lines, head, is_all = (self.options.skip_rows or 0) + HEAD_LINES, b"", False
        with self._explained(file), contextlib.closing(self.utf8_chunks(file, self.options.encoding)) as chunks:
            while max(head.count(b"\n"), head.count(b"\r")) <= lines and len(head) < LONGEST_ROW and not is_all:
                head, is_all = head + (chunk := next(chunks, b"")), not chunk
            if (nul := re.match(rb"[^\r\n]*?\0", head[:100])) is not None:
                raise BadCsv(
                    "it is not UTF-8, and may be UTF-16.", f'encoding = "utf-16-{"be" if nul.end() % 2 else "le"}"'
                )
            text = (head if is_all else b"".join(head.splitlines(True)[:-1][:lines])).decode(errors="surrogateescape")
            if not (text or is_all):
                raise BadCsv("line 1 is longer than 4 MB.")
            return read_header(text, self.options, is_all=is_all, tabs=file.extension == "tsv")

    def _batches(
        self,
        parts: Sequence[_Part],
        keys: Sequence[str],
        finish: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda it: it,
    ) -> Iterator[pa.RecordBatch]:
        return self.in_parallel(lambda work: finish(work()), self._work(parts, keys))

    def _work(self, parts: Sequence[_Part], keys: Sequence[str]) -> Iterator[Callable[[], pa.RecordBatch]]:
        """For each piece of the files, a function that gives the texts of these columns, and the file's position."""
        null, schema = (self.options.null or "").strip(), _schema(len(keys))

        def batch(piece: Piece, position: int, file: File, held: Collection[str]) -> pa.RecordBatch:
            with self._explained(file):
                first, *read = piece()
            if null:
                read = [pc.if_else(pc.equal(pc.ascii_trim(each, " "), null), None, each) for each in read]
            by_key, nulls = dict(zip(held, read, strict=True)), pa.nulls(len(first), pa.string())
            columns = [
                *(by_key.get(key, nulls) for key in keys),
                pa.repeat(pa.scalar(position, pa.int32()), len(first)),
            ]
            return pa.record_batch(columns, schema=schema)

        for position, file, header in parts:
            places = {key: place for place, name in enumerate(header.names) if (key := fold(name)) in keys}
            reader = RowReader(header, self.options, list(places.values()))
            with self._explained(file):
                for piece in reader.pieces(self.utf8_chunks(file, self.options.encoding)):
                    yield functools.partial(batch, piece, position, file, places)

    @contextlib.contextmanager
    def _explained(self, file: File) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            encoding = self.options.encoding or getattr(error, "encoding", "utf-8").upper()
            option = setting(self.table, 'encoding = "cp1252"')
            advice = (
                f"Name its encoding, as in {option}."
                if encoding == "UTF-8"
                else "It is damaged, or has another encoding."
            )
            raise self.unreadable(file, f"it is not {encoding} text. {advice}") from None
        except BadCsv as error:
            advice = f" If so, set {setting(self.table, error.option)}." if error.option else ""
            raise self.unreadable(file, f"{error}{advice}") from None


def _schema(count: int, *more: tuple[str, pa.DataType]) -> pa.Schema:
    return pa.schema([*((f"f{at}", pa.string()) for at in range(count)), *more, ("file", pa.int32())])


def quick_spelling(field: Field) -> Spelling | None:
    """The field's spelling, if Arrow can convert its plainest values."""
    spelling = field.form.spelling if isinstance(field.form, Form) else None
    return spelling if spelling and spelling.quick else None


def from_text(reader: Format, raw: str, field: Field, column: Column) -> str:
    """`Format.value` for a column of texts whose field has a `Form`."""
    table, form = reader.table, field.form
    assert isinstance(form, csv_types.Form)
    if form.ambiguity and csv_types.depends_on_spelling(form, column.type):
        reason, option = form.ambiguity
        as_text = decoding.override(Column(column.name, "VARCHAR", storage=column.storage)).partition(" under ")[0]
        raise errors.DataError(
            f"{table}.{column.name} holds {reason}. Say how it is written, as in {setting(table, option)}, "
            f"or read it as text with {as_text}.",
            table.source,
        )
    if column.is_overridden:
        return csv_types.overriding(raw, form, column.type, reader.options, reader.session.refusal(column, raw))
    if form.is_empty:
        # An empty column is read as text. Only a value that may be a number or a date restarts the query.
        is_spelled = spellings.matches(raw, spellings.ANY if reader.options.date_format is None else ".*")
        return f"CASE WHEN {is_spelled} AND {spellings.is_present(raw)} THEN {reader.misfit(field, raw)} ELSE {raw} END"
    return spellings.strictly(raw, form.spelling.value(raw), reader.misfit(field, raw)) if form.spelling else raw


def setting(table: TableName, option: str) -> str:
    """The line of the federation file that sets a CSV option for a table."""
    name = table.name if re.fullmatch("[A-Za-z0-9_-]+", table.name) else f'"{table.name}"'
    return f"tables.{name}.csv = {{ {option} }} under [sources.{table.source}]"
