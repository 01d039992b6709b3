"""CSV files. DuckDB only splits their lines into texts: the header and the types are Plait's to decide."""

import codecs
import contextlib
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TextIO

import pyarrow as pa

from plait import errors
from plait.algebra.tables import Column, TableName, fold
from plait.embedded import quote_text
from plait.sources import decoding
from plait.sources.files import csv_buffers, csv_extras, csv_types, spellings
from plait.sources.files.csv_header import BadCsv, Header, data_records, read_header
from plait.sources.files.discovery import File
from plait.sources.files.format import CHUNK_BYTES, EARLY_ROWS, SAMPLE_ROWS, Field, Format, Rows, path_list, sampled
from plait.sources.files.spellings import Spelling

_CELL_BYTES = 16
_END_BYTES = 4096
_VISIBLE = r"[^\t-\r\x1c-\x1f\x85\pZ]"
"""Matches a character that `str.strip` does not remove."""


class Csv(Format):
    @property
    def candidates(self) -> Sequence[Spelling]:
        return csv_types.candidates(self.options)

    def describe(
        self, files: Sequence[File], known: Sequence[Field] = (), whole: Sequence[File] = ()
    ) -> tuple[list[Field], float]:
        headers = [(file, header) for file in files if (header := self._header(file))]
        if not headers:
            raise self.unreadable(files[0], "it is empty, so it has no columns.")
        names: dict[str, str] = {}
        holders = set(sampled(len(headers)))
        for index, (_, header) in enumerate(headers):
            for name in header.names:
                if name and fold(name) not in names:
                    names[fold(name)] = name
                    holders.add(index)
        keys, before = list(names), {fold(field.key): field.form for field in known}

        def first(rows: int) -> str:
            limit = max(rows // len(holders), 100)
            scans = (self._scan([(index, *headers[index])], keys, limit) for index in sorted(holders))
            return " UNION ALL ".join(f"(FROM ({scan}) LIMIT {limit})" for scan in scans)

        forms = csv_types.learn(
            self,
            [before.get(key) for key in keys],
            first(SAMPLE_ROWS),
            lambda: self._texts_of(whole, keys).select if whole else first(EARLY_ROWS),
            {header.delimiter for _, header in headers},
            is_thorough=bool(whole),
        )
        fields = [Field(name, form.type, form) for name, form in zip(names.values(), forms, strict=True)]
        return fields, self._estimate(files, *headers[0])

    def rows(self, files: Sequence[File], fields: Sequence[Field], every: Sequence[Field]) -> Rows:
        return self._texts_of(files, [fold(field.key) for field in fields])

    def _texts_of(self, files: Sequence[File], keys: Sequence[str]) -> Rows:
        alike: dict[object, list[tuple[int, File, Header]]] = {}
        for index, file in enumerate(files):
            if header := self._header(file):
                header = self._as_checked(file, header)
                alike.setdefault((header, file.compression), []).append((index, file, header))
        if not alike:
            nulls = "".join(f"NULL::VARCHAR AS f{index}, " for index in range(len(keys)))
            return Rows(f"SELECT {nulls}0 AS file LIMIT 0", [False] * len(keys), [()] * len(keys), are_files_empty=True)
        held = [({fold(name) for name in group[0][2].names if name}, group) for group in alike.values()]
        return Rows(
            " UNION ALL ".join(self._scan(group, keys) for group in alike.values()),
            [any(key in names for names, _ in held) for key in keys],
            [{index for names, group in held if key not in names for index, _, _ in group} for key in keys],
        )

    def value(self, raw: str, field: Field, column: Column) -> str:
        return from_text(self, raw, field, column)

    def remark(self, field: Field, column: Column) -> str | None:
        form = field.form
        if not isinstance(form, csv_types.Form) or form.stray is None or column.is_overridden:
            return None
        option = setting(self.table, f'null = "{form.stray.strip()[:40]}"')
        return (
            f"{self.table}.{column.name} is read as text because it holds {form.stray[:40]!r}. "
            f"If that stands for a missing value, set {option}."
        )

    @property
    def _is_utf8(self) -> bool:
        return codecs.lookup(self.options.encoding or "utf-8").name in ("utf-8", "utf-8-sig")

    @contextlib.contextmanager
    def _text(self, file: File) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if self._is_utf8 else self.options.encoding
        try:
            with self.opened(file) as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
                yield text
        except UnicodeError:
            raise self.unreadable(file, _undecodable(self.table, self.options.encoding or "UTF-8")) from None
        except BadCsv as error:
            advice = f" If so, set {setting(self.table, error.option)}." if error.option else ""
            raise self.unreadable(file, f"{error}{advice}") from None

    def _header(self, file: File) -> Header | None:
        with self._text(file) as text:
            header = read_header(text, self.options, lambda: self._last_lines(file), tabs=file.extension == "tsv")
        is_foreign = not self._is_utf8 or file.compression == "bz2"
        return replace(header, is_regular=False) if header and is_foreign else header

    def _as_checked(self, file: File, header: Header) -> Header:
        """The header, with what the rest of the file says about how DuckDB may read it.

        A compressed file is read to its end, which tests its checksum.
        """

        def check() -> Header:
            with self.opened(file) as stream:
                if csv_buffers.has_safe_boundaries(stream, header, self.session.raise_if_stopped):
                    return replace(header, is_parallel=True)
            with self._text(file) as text:
                is_regular = csv_buffers.are_rows_whole(text, header, self.session.raise_if_stopped)
            return replace(header, is_regular=is_regular)

        if header.is_regular:
            return self.session.checked(file, check, header)
        self.require_whole(file)
        return header

    def _last_lines(self, file: File) -> list[str]:
        """The file's last lines. A compressed file gives none, since all of it would have to be read."""
        if file.compression:
            return []
        with self.opened(file) as stream:
            # A multiple of 4 is the start of a character in any encoding of fixed width.
            stream.seek(max(self.session.size(file) - _END_BYTES, 0) // 4 * 4)
            return stream.read().decode(self.options.encoding or "utf-8", "replace").splitlines()[1:]

    def _scan(self, group: Sequence[tuple[int, File, Header]], keys: Sequence[str], limit: int | None = None) -> str:
        """Reads files that have the same header and compression."""
        _, file, header = group[0]
        cells = [f"c{index}" for index in range(len(header.names))]
        by_key = {fold(name): cell for name, cell in zip(header.names, cells, strict=True) if name}
        values = [f"{self._nullified(by_key.get(key, 'NULL::VARCHAR'))} AS f{index}" for index, key in enumerate(keys)]
        values.append(f"{[index for index, _, _ in group]}[file_index::BIGINT + 1] AS file")
        if not header.is_regular:
            used = [cell for key, cell in by_key.items() if key in keys]
            schema = pa.schema([*((cell, pa.string()) for cell in used), ("file_index", pa.int32())])
            places = [cells.index(cell) for cell in used]

            def batches() -> Iterator[pa.RecordBatch]:
                for position, (_, file, _) in enumerate(group):
                    for rows in self._split(file, header, limit):
                        texts = [[row[place] or None for row in rows] for place in places]
                        yield pa.record_batch([*texts, [position] * len(rows)], schema=schema)

            return f"SELECT {', '.join(values)} FROM {self.session.streamed(schema, batches)}"
        paths = [file.path for _, file, _ in group]
        form = f"delim = {quote_text(header.delimiter)}, skip = {header.skipped}"
        form += f", compression = '{file.compression or 'none'}'"
        columns = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
        filled = " ".join(f"WHEN regexp_matches({cell}, '{_VISIBLE}') THEN true" for cell in cells)
        return (
            f"SELECT {', '.join(values)} FROM read_csv({path_list(paths)}, {form}, columns = {{{columns}}}, "
            """auto_detect = false, header = false, quote = '"', escape = '"', hive_partitioning = false, """
            f"buffer_size = {csv_buffers.BUFFER_BYTES}, parallel = {header.is_parallel}) WHERE CASE {filled} END"
        )

    def _nullified(self, cell: str) -> str:
        null = self.options.null
        return f"CASE WHEN trim({cell}) <> {quote_text(null.strip())} THEN {cell} END" if null else cell

    def _split(self, file: File, header: Header, limit: int | None) -> Iterator[list[list[str]]]:
        """The rows of a file that DuckDB cannot read as it is, in batches of a bounded size."""
        batch, size, width = [], 0, len(header.names)
        with self._text(file) as text:
            rows = data_records(text, header)
            kept = (row for row in rows if not row.is_blank and not csv_extras.is_ignored(row.cells, self.options))
            for row in itertools.islice(kept, limit):
                if len(row.cells) < width or any(row.cells[width:]):
                    raise BadCsv(_ragged(row.first_line, len(row.cells), width))
                if csv_buffers.is_too_long(row.cells):
                    raise BadCsv(_too_long(row.first_line))
                batch.append(row.cells)
                if (size := size + sum(map(len, row.cells)) + width * _CELL_BYTES) >= CHUNK_BYTES:
                    self.session.raise_if_stopped()
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch

    def _estimate(self, files: Sequence[File], file: File, header: Header) -> float:
        with self._text(file) as text:
            lengths = [len(line) for line in itertools.islice(text, header.skipped, header.skipped + 1000)]
        if len(files) == 1 and len(lengths) < 1000:
            return len(lengths)
        return self.plain_bytes(files) * (len(lengths) + 1) / (sum(lengths) + len(header.names) * 8)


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
        is_spelled = spellings.matches(raw, "|".join(dict.fromkeys(each.pattern for each in reader.candidates)))
        return f"CASE WHEN {is_spelled} AND trim({raw}) <> '' THEN {reader.misfit(field, raw)} ELSE {raw} END"
    return spellings.strictly(raw, form.spelling.value(raw), reader.misfit(field, raw)) if form.spelling else raw


def setting(table: TableName, option: str) -> str:
    """The line of the federation file that sets a CSV option for a table."""
    name = table.name if re.fullmatch("[A-Za-z0-9_-]+", table.name) else f'"{table.name}"'
    return f"tables.{name}.csv = {{ {option} }} under [sources.{table.source}]"


def reason_of(message: str, table: TableName) -> str | None:
    """Rewords DuckDB's error about a CSV file, because it recommends options that Plait does not have."""
    if "CSV Parser state machine" in message:
        return "it mixes line ends, or has a quote that is not closed where its field ends."
    if "Parallel CSV Reader" in message:
        return "a quoted field of over 32 kB has lines that look like rows. Export the table as Parquet or JSON."
    if (line := re.search(r"CSV Error on Line: (\d+)", message)) is None:
        return None
    if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        return _ragged(int(line[1]), int(counts[2]), int(counts[1]))
    if "Invalid unicode" in message:
        return _undecodable(table, "UTF-8")
    if "Maximum line size" in message:
        return _too_long(int(line[1]))
    return f"a quote in line {line[1]} is not closed where its field ends."


def _ragged(line: int, found: int, expected: int) -> str:
    return f"line {line} has {'more' if found > expected else 'fewer'} fields than the {expected} of the header."


def _too_long(line: int) -> str:
    return f"line {line} is longer than 2 MB, or has a quote that is not closed."


def _undecodable(table: TableName, encoding: str) -> str:
    option = setting(table, 'encoding = "cp1252"')
    return f"it is not {encoding} text. Name its encoding, as in {option}."
