"""JSON files: an array of objects, or one object after another."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.tables import Column, fold
from plait.sources import decoding
from plait.sources.duckdb.session import text_list
from plait.sources.files import csv_types, json_arrow, json_numbers, json_records, json_shapes
from plait.sources.files.csv_files import from_text, quick_spelling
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
from plait.sources.files.json_shapes import JSON, NULL, Object, Shape
from plait.sources.files.spellings import Spelling

_RECORDS = pa.schema({"json": pa.string(), "file": pa.int32(), "number": pa.int64()})
"""A record's text, the position of its file, and its number or line there."""
_BATCHES_IN_MEMORY = 512
"""DuckDB's JSON functions take up to 40 times the bytes of a batch, and a value passes through several."""


class Json(Format):
    """A field's form is a `Form` if its values are strings or null, and else their `Shape`."""

    _parsed: Mapping[Field, str]
    """The fields that Arrow may read, from `rows` for `value`."""

    def describe(
        self, files: Sequence[File], known: Sequence[Field] = (), whole: Sequence[File] = ()
    ) -> tuple[list[Field], float]:
        chosen = [files[index] for index in sampled(len(files))]
        limit, room = SAMPLE_ROWS // len(chosen), SAMPLE_BYTES / len(chosen)
        sample = [it for at, file in enumerate(chosen) for it in first_rows(self._records(file, at), limit, room)]
        count, size = sum(map(len, sample)), sum(batch["json"].nbytes for batch in sample)
        is_all = count < limit and size < room / 4 and len(chosen) == len(files)

        def later() -> Iterator[pa.RecordBatch]:
            return self._batches(whole) if whole else first_rows(self._batches(files), EARLY_ROWS)

        earlier = {field.key: _shape(field.form) for field in known}
        shapes = _merged(earlier, sample)
        if is_thorough := bool(whole or not shapes):
            shapes = _merged(shapes, later())
        first = functools.cache(lambda: self._objects(chosen, lambda: sample))
        rest = functools.cache(lambda: self._objects(whole or files, later))
        if not shapes:
            self.session.fetch(f"SELECT count(*) FROM ({rest()})")
            raise self.unreadable(files[0], "it holds no object with a key, so it has no columns.")

        def objects() -> str:
            return f"{first()} UNION ALL {rest()}" if is_thorough else first()

        shapes |= self._unmixed(shapes, earlier, objects)
        read = None if is_thorough else _parsed(sample, shapes)
        if read is None:
            shapes = self._holding(shapes, objects())

        forms: dict[str, Shape | Form] = dict(shapes)
        if keys := [key for key, shape in shapes.items() if shape in (types.VARCHAR, NULL)]:
            before = {field.key: field.form for field in known}
            strings = functools.partial(_members, "json_extract_string", keys)
            learned = csv_types.learn(
                self,
                [before.get(key) for key in keys],
                [pa.concat_arrays([each[key] for each in read]) for key in keys] if read else strings(first()),
                lambda: strings(rest()),
                is_thorough=is_thorough,
            )
            forms |= zip(keys, learned, strict=True)
        # DuckDB prints a name in quotes only where it has to.
        nulls = ", ".join(f"NULL::{_type(form)} AS f{index}" for index, form in enumerate(forms.values()))
        printed = self.session.types_of(f"(SELECT {nulls})").values()
        fields = [Field(key, str(type_), forms[key]) for key, type_ in zip(forms, printed, strict=True)]
        return fields, count if is_all else self.plain_bytes(files) * count / (size or 1)

    def rows(self, files: Sequence[File], fields: Sequence[Field], every: Sequence[Field]) -> Rows:
        """Where Arrow reads a batch, `f0` is NULL, and the values are in `f0_parsed`, and for dates in `f0_quick`."""
        for file in files:
            self.require_whole(file)
        # Arrow notices an unknown key in a nested object only if it is told of all the fields.
        is_closed = bool(every) or any("STRUCT" in field.type for field in fields)
        schema = _schema({field.key: _shape(field.form) for field in (self.fields if is_closed else fields)})
        # An override converts the text as it is written, and a folder's value stands in for a key that is absent.
        in_folders = {fold(key) for file in files for key, _ in file.partition}
        if any(self.fields[field].is_overridden or fold(field.key) in in_folders for field in fields):
            schema = None
        self._parsed = parsed = {} if schema is None else {field: f"f{at}" for at, field in enumerate(fields)}
        quick = {field: spelling for field in parsed if (spelling := quick_spelling(field))}
        more = pa.schema(
            [(f"{raw}_parsed", json_arrow.arrow_type(_shape(field.form))) for field, raw in parsed.items()]
            + [(f"{parsed[field]}_quick", decoding.arrow_type(field.type)) for field in quick]
        )

        def work(batch: pa.RecordBatch) -> pa.RecordBatch:
            read = None if schema is None else json_arrow.parsed(batch["json"], schema, is_closed=is_closed)
            if read is None:
                columns = [*batch.columns, *(pa.nulls(len(batch), type_) for type_ in more.types)]
            else:
                casts = (spelling.quickly(read[field.key]) for field, spelling in quick.items())
                texts = pa.nulls(len(batch), pa.string())
                columns = [texts, *batch.columns[1:], *(read[field.key] for field in parsed), *casts]
            return pa.record_batch(columns, schema=pa.schema([*_RECORDS, *more]))

        known = [field.key for field in every]
        objects = self._objects(files, lambda: self.in_parallel(work, self._batches(files)), known, more)
        select = _members("json_extract", [field.key for field in fields], objects, more.names)
        return Rows(select, [True] * len(fields), [range(len(files))] * len(fields))

    def value(self, raw: str, field: Field, column: Column) -> str:
        text, form = f"({raw} ->> '$')", field.form
        if column.is_overridden:
            if column.type == JSON:
                return f"nullif({json_numbers.unmarked(f'{raw}::VARCHAR')}, 'null')"
            is_spelled = isinstance(form, Form) and form.spelling is not None
            return from_text(self, text, field, column) if is_spelled else json_numbers.unmarked(text)
        value = json_shapes.converted(raw, _shape(form), lambda *_: self.misfit(field, json_numbers.unmarked(text)))
        if field in self._parsed:
            value, text = (f"coalesce({raw}_parsed, {each})" for each in (value, text))
        if isinstance(form, Form) and (dated := from_text(self, text, field, column)) != text:
            value = f"CASE WHEN {value} IS NOT NULL THEN {dated} END"
        return f"coalesce({raw}_quick, {value})" if field in self._parsed and quick_spelling(field) else value

    @property
    def candidates(self) -> Sequence[Spelling]:
        return csv_types.date_candidates(self.options)

    def _unmixed(
        self, shapes: Mapping[str, Shape], earlier: Mapping[str, Shape], objects: Callable[[], str]
    ) -> dict[str, Shape]:
        """The shapes of the columns of numbers or booleans whose only strings are missing values, such as "NA"."""
        if not (keys := [key for key, shape in shapes.items() if json_shapes.type_of(shape) == JSON]):
            return {}
        kinds = (
            f"list(DISTINCT json_type(f{at})) FILTER ({json_shapes.is_present(f'f{at}')})" for at in range(len(keys))
        )
        [found] = self.session.fetch(f"SELECT {', '.join(kinds)} FROM ({_members('json_extract', keys, objects())})")
        unmixed = (
            json_shapes.of_scalars(earlier.get(key, NULL), it or ()) for key, it in zip(keys, found, strict=True)
        )
        return {key: shape for key, shape in zip(keys, unmixed, strict=True) if shape}

    def _holding(self, shapes: Mapping[str, Shape], objects: str) -> dict[str, Shape]:
        """The shapes, widened until they hold these objects. A structure does not tell how long its numbers are."""
        shapes = dict(shapes)
        while keys := [key for key, shape in shapes.items() if shape not in (types.VARCHAR, NULL, JSON)]:
            values = (
                json_shapes.converted(f"f{index}", shapes[key], functools.partial(self.misfit, Field(key, JSON)))
                for index, key in enumerate(keys)
            )
            counts = ", ".join(f"count({value})" for value in values)
            try:
                self.session.fetch(f"SELECT {counts} FROM ({_members('json_extract', keys, objects)})")
                break
            except Misfit as misfit:
                assert misfit.field is not None
                shapes[misfit.field.key] = json_shapes.loosened(shapes[misfit.field.key], misfit.path, misfit.value)
        return shapes

    def _objects(
        self,
        files: Sequence[File],
        batches: Callable[[], Iterable[pa.RecordBatch]],
        keys: Sequence[str] = (),
        more: Iterable[pa.Field] = (),
    ) -> str:
        """A SELECT of the batches. It fails on a record that is no valid object, or has a key not in `keys`."""

        def broken(text: str) -> errors.Error:
            position, number, is_valid, start = text.split(" ", 3)
            file = files[int(position)]
            fault = "not an object" if is_valid == "true" else "not valid JSON"
            return self.unreadable(file, f"{'line' if _is_lines(file) else 'record'} {number} is {fault}: {start!r}.")

        def for_duckdb() -> Iterator[pa.RecordBatch]:
            size = self.session.workspace.memory_bytes // _BATCHES_IN_MEMORY
            for batch in batches():
                if batch["json"].null_count:
                    yield batch
                    continue
                marked = batch.set_column(0, "json", json_numbers.marked(batch["json"]))
                step = max(len(batch) * size // max(batch.nbytes, 1), 1)
                yield from (marked[start : start + step] for start in range(0, len(batch), step))

        is_object, start = "starts_with(json, '{') AND json_valid(json)", f"left({json_numbers.unmarked('json')}, 60)"
        failure = self.session.failing(f"concat_ws(' ', file, number, json_valid(json), {start})", broken)
        check = f"WHEN {is_object} THEN true"
        if keys:
            unknown = f"list_filter(json_keys(json), lambda key: NOT list_contains({text_list(keys)}, key))[1]"
            check = f"WHEN TRY({json_shapes.has_only('json', keys)}) THEN true "
            check += f"WHEN {is_object} THEN {self.misfit(None, unknown)}"
        records = self.session.streamed(pa.schema([*_RECORDS, *more]), for_duckdb)
        return f"FROM {records} WHERE CASE WHEN json IS NULL THEN true {check} ELSE {failure} END"

    def _batches(self, files: Sequence[File]) -> Iterator[pa.RecordBatch]:
        return (batch for at, file in enumerate(files) for batch in self._records(file, at))

    def _records(self, file: File, position: int) -> Iterator[pa.RecordBatch]:
        count = 0
        try:
            for texts in json_records.records(self.utf8_chunks(file), is_lines=_is_lines(file)):
                columns = [texts, np.full(len(texts), position, np.int32), np.arange(len(texts)) + count + 1]
                count += len(texts)
                batch, is_filled = pa.record_batch(columns, schema=_RECORDS), pc.binary_length(texts).cast(pa.bool_())
                if is_filled.true_count:
                    yield batch.filter(is_filled) if is_filled.false_count else batch
        except json_records.BadJson as broken:
            raise self.unreadable(file, str(broken)) from None
        except UnicodeError:
            raise self.unreadable(file, "it is damaged, or not in the encoding of its byte-order mark.") from None


def _merged(shapes: dict[str, Shape], batches: Iterable[pa.RecordBatch]) -> dict[str, Shape]:
    """The shapes, widened for these records. A batch with a broken record is skipped, and the read reports it."""
    with embedded.scratch() as cursor:
        for batch in batches:
            shapes = json_shapes.merged_members(shapes, _structure(cursor, batch["json"]))
    return shapes


def _structure(cursor: embedded.Instance, records: pa.Array) -> dict[str, object]:
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(records)], records), ",")[0]
    try:
        [(structure,)] = cursor.execute("SELECT json_structure(?)", [f"[{joined.as_py()}]"]).fetchall()
    except duckdb.InvalidInputException:
        return {}
    return dict(json.loads(structure)[0]) if structure.startswith("[{") else {}


def _schema(shapes: Mapping[str, Shape]) -> pa.Schema | None:
    type_ = json_arrow.arrow_type(Object(tuple(shapes.items())))
    return None if type_ is None else pa.schema(type_)


def _parsed(batches: Iterable[pa.RecordBatch], shapes: Mapping[str, Shape]) -> list[dict[str, pa.Array]] | None:
    """The members in each batch, if Arrow finds that all fit these shapes."""
    if (schema := _schema(shapes)) is None:
        return None
    read = [json_arrow.parsed(batch["json"], schema, is_closed=True) for batch in batches]
    return None if None in read else [each for each in read if each is not None]


def _is_lines(file: File) -> bool:
    return file.extension != "json"


def _members(function: str, keys: Sequence[str], objects: str, more: Sequence[str] = ()) -> str:
    """A SELECT of these members of the objects as `f0`, `f1`, ..., of `file`, and of `more` columns."""
    members = f"{function}(json, {json_shapes.pointers(keys)})" if keys else "NULL"
    values = [*(f"members[{index + 1}] AS f{index}" for index in range(len(keys))), "file", *more]
    return f"SELECT {', '.join(values)} FROM (SELECT {members} AS members, * FROM ({objects}))"


def _shape(form: object) -> Shape:
    if isinstance(form, Form):
        return NULL if form.is_empty else types.VARCHAR
    assert isinstance(form, Shape)
    return form


def _type(form: Shape | Form) -> str:
    return form.type if isinstance(form, Form) else json_shapes.type_of(form)
