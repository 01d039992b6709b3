"""JSON files: an array of objects, or one object after another."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.tables import Column
from plait.sources.duckdb.session import text_list
from plait.sources.files import csv_types, json_records, json_shapes
from plait.sources.files.csv_files import from_text
from plait.sources.files.csv_types import Form
from plait.sources.files.discovery import File
from plait.sources.files.format import EARLY_ROWS, SAMPLE_ROWS, Field, Format, Misfit, Rows, sampled
from plait.sources.files.json_shapes import JSON, NULL, Shape
from plait.sources.files.spellings import Spelling

_RECORDS = pa.schema({"json": pa.string(), "file": pa.int32(), "number": pa.int64()})
"""A record's text, the position of its file, and its number or line there."""
_BATCHES_IN_MEMORY = 512
"""DuckDB's JSON functions take up to 40 times the bytes of a batch, and a value passes through several."""


class Json(Format):
    """A field's form is a `Form` if its values are strings or null, and else their `Shape`."""

    def describe(
        self, files: Sequence[File], known: Sequence[Field] = (), whole: Sequence[File] = ()
    ) -> tuple[list[Field], float]:
        chosen = [files[index] for index in sampled(len(files))]
        limit = SAMPLE_ROWS // len(chosen)
        sample = self._objects(chosen, each=limit)
        [(count, size)] = self.session.fetch(f"SELECT count(*), sum(strlen(json)) FROM ({sample})")
        is_all = count < limit and len(chosen) == len(files)
        later_files, most = (whole, None) if whole else ([] if is_all else files, EARLY_ROWS)
        later = self._objects(later_files, most=most)

        shapes = {field.key: _shape(field.form) for field in known}
        for structure in itertools.chain(
            self._structures(chosen, each=limit), self._structures(later_files, most=most)
        ):
            shapes = json_shapes.merged_members(shapes, structure)
        if not shapes:
            raise self.unreadable(files[0], "it holds no object with a key, so it has no columns.")
        shapes = self._holding(shapes, f"{sample} UNION ALL {later}" if whole else sample)

        forms: dict[str, Shape | Form] = dict(shapes)
        if keys := [key for key, shape in shapes.items() if shape in (types.VARCHAR, NULL)]:
            before = {field.key: field.form for field in known}
            strings = functools.partial(_members, "json_extract_string", keys)
            learned = csv_types.learn(
                self,
                [before.get(key) for key in keys],
                strings(sample),
                lambda: strings(later),
                is_thorough=bool(whole),
            )
            forms |= zip(keys, learned, strict=True)
        # DuckDB prints a name in quotes only where it has to.
        nulls = ", ".join(f"NULL::{_type(form)} AS f{index}" for index, form in enumerate(forms.values()))
        printed = self.session.types_of(f"(SELECT {nulls})").values()
        fields = [Field(key, str(type_), forms[key]) for key, type_ in zip(forms, printed, strict=True)]
        return fields, count if is_all else self.plain_bytes(files) * count / (size or 1)

    def rows(self, files: Sequence[File], fields: Sequence[Field], every: Sequence[Field]) -> Rows:
        for file in files:
            self.require_whole(file)
        objects = self._objects(files, keys=[field.key for field in every])
        select = _members("json_extract", [field.key for field in fields], objects)
        return Rows(select, [True] * len(fields), [range(len(files))] * len(fields))

    def value(self, raw: str, field: Field, column: Column) -> str:
        text, form = f"({raw} ->> '$')", field.form
        if column.is_overridden:
            if column.type == JSON:
                return f"nullif({raw}::VARCHAR, 'null')"
            is_spelled = isinstance(form, Form) and form.spelling is not None
            return from_text(self, text, field, column) if is_spelled else text
        value = json_shapes.converted(raw, _shape(form), lambda _: self.misfit(field, text))
        if isinstance(form, Form) and (dated := from_text(self, text, field, column)) != text:
            return f"CASE WHEN {value} IS NOT NULL THEN {dated} END"
        return value

    @property
    def candidates(self) -> Sequence[Spelling]:
        return csv_types.date_candidates(self.options)

    def _holding(self, shapes: Mapping[str, Shape], objects: str) -> dict[str, Shape]:
        """The shapes, widened until they hold these objects. A structure does not tell how long its numbers are."""
        shapes = dict(shapes)
        while keys := [key for key, shape in shapes.items() if shape not in (types.VARCHAR, NULL, JSON)]:
            values = (
                json_shapes.converted(
                    f"f{index}", shapes[key], functools.partial(self.misfit, Field(key, JSON), f"f{index}")
                )
                for index, key in enumerate(keys)
            )
            counts = ", ".join(f"count({value})" for value in values)
            try:
                self.session.fetch(f"SELECT {counts} FROM ({_members('json_extract', keys, objects)})")
                break
            except Misfit as misfit:
                assert misfit.field is not None
                shapes[misfit.field.key] = json_shapes.loosened(shapes[misfit.field.key], misfit.path)
        return shapes

    def _structures(
        self, files: Sequence[File], *, each: int | None = None, most: int | None = None
    ) -> Iterator[dict[str, object]]:
        """The `json_structure` of each batch. A batch with a broken record is skipped, and the read reports it."""
        with embedded.scratch() as cursor:
            for batch in self._batches(files, each, most):
                joined = pc.binary_join(pa.ListArray.from_arrays([0, len(batch)], batch["json"]), ",")[0]
                try:
                    [(structure,)] = cursor.execute("SELECT json_structure(?)", [f"[{joined.as_py()}]"]).fetchall()
                except duckdb.InvalidInputException:
                    continue
                if structure.startswith("[{"):
                    yield json.loads(structure)[0]

    def _objects(
        self, files: Sequence[File], *, each: int | None = None, most: int | None = None, keys: Sequence[str] = ()
    ) -> str:
        """A SELECT of `json` and `file`. It fails on a record that is no valid object, or has a key not in `keys`."""

        def broken(text: str) -> errors.Error:
            position, number, is_valid, start = text.split(" ", 3)
            file = files[int(position)]
            fault = "not an object" if is_valid == "true" else "not valid JSON"
            return self.unreadable(file, f"{'line' if _is_lines(file) else 'record'} {number} is {fault}: {start!r}.")

        is_object = "starts_with(json, '{') AND json_valid(json)"
        failure = self.session.failing("concat_ws(' ', file, number, json_valid(json), left(json, 60))", broken)
        check = f"WHEN {is_object} THEN true"
        if keys:
            unknown = f"list_filter(json_keys(json), lambda key: NOT list_contains({text_list(keys)}, key))[1]"
            check = f"WHEN TRY({json_shapes.has_only('json', keys)}) THEN true "
            check += f"WHEN {is_object} THEN {self.misfit(None, unknown)}"
        records = self.session.streamed(_RECORDS, lambda: self._batches(files, each, most))
        return f"SELECT json, file FROM {records} WHERE CASE {check} ELSE {failure} END"

    def _batches(self, files: Sequence[File], each: int | None, most: int | None) -> Iterator[pa.RecordBatch]:
        """The first records: at most `each` of a file, and `most` in all."""
        batches = (batch for at, file in enumerate(files) for batch in _first(self._records(file, at), each))
        return _first(batches, most)

    def _records(self, file: File, position: int) -> Iterator[pa.RecordBatch]:
        count, size = 0, self.session.workspace.memory_bytes // _BATCHES_IN_MEMORY
        try:
            for texts in json_records.records(self.chunks(file), is_lines=_is_lines(file)):
                columns = [texts, np.full(len(texts), position, np.int32), np.arange(len(texts)) + count + 1]
                count += len(texts)
                batch = pa.record_batch(columns, schema=_RECORDS).filter(pc.not_equal(texts, ""))
                step = max(len(batch) * size // max(batch.nbytes, 1), 1)
                yield from (batch[start : start + step] for start in range(0, len(batch), step))
        except json_records.BadJson as broken:
            raise self.unreadable(file, str(broken)) from None


def _first(batches: Iterable[pa.RecordBatch], rows: int | None) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch[:rows]
        if rows is not None and (rows := rows - len(batch)) <= 0:
            return


def _is_lines(file: File) -> bool:
    return file.extension != "json"


def _members(function: str, keys: Sequence[str], objects: str) -> str:
    """A SELECT of these members of the objects as `f0`, `f1`, ..., and of `file`."""
    members = f"{function}(json, {json_shapes.pointers(keys)})" if keys else "NULL"
    values = [*(f"members[{index + 1}] AS f{index}" for index in range(len(keys))), "file"]
    return f"SELECT {', '.join(values)} FROM (SELECT {members} AS members, file FROM ({objects}))"


def _shape(form: object) -> Shape:
    if isinstance(form, Form):
        return NULL if form.is_empty else types.VARCHAR
    assert isinstance(form, Shape)
    return form


def _type(form: Shape | Form) -> str:
    return form.type if isinstance(form, Form) else json_shapes.type_of(form)
