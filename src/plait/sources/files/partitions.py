"""The columns that folders named like `year=2024` give to the files under them."""

from collections.abc import Collection, Sequence

from plait.algebra import types
from plait.algebra.queries import Expr, Ref, Select, Subquery, conjuncts, walk
from plait.algebra.tables import Column, Table, fold
from plait.algebra.types import Family
from plait.embedded import quote_name
from plait.sources.duckdb.session import DuckDBSession, text_list
from plait.sources.files import spellings
from plait.sources.files.discovery import File
from plait.sources.files.format import Field

_SPELLINGS = (spellings.BOOLEAN, spellings.INTEGER, *spellings.ISO[:3])


def describe(files: Sequence[File]) -> list[Field]:
    keys = list({fold(key): key for file in files for key, _ in file.partition}.values())
    forms = (spellings.first_fitting([_text(file, key) for file in files], _SPELLINGS) for key in keys)
    return [Field(key, form.type if form else types.VARCHAR, form) for key, form in zip(keys, forms, strict=True)]


def count(files: Sequence[File], field: Field) -> int:
    return len({_text(file, field.key) for file in files})


def value(session: DuckDBSession, files: Sequence[File], field: Field, column: Column) -> str:
    """The column's value for the file at the position `file`."""
    texts = f"{text_list([_text(file, field.key) for file in files])}::VARCHAR[]"
    if isinstance(field.form, spellings.Spelling) and not column.is_overridden:
        converted = spellings.strictly("v", field.form.value("v"), session.refusal(column, "v"))
        texts = f"(SELECT list_transform({texts}, lambda v: {converted}))"
    return f"({texts})[file::BIGINT + 1]"


def given(files: Sequence[File], lacking: Collection[int], field: Field) -> list[str | None]:
    """For each file that lacks the column, the value in its folder's name. Only some writers store it in both."""
    return [_text(file, field.key) if index in lacking else None for index, file in enumerate(files)]


def filled(session: DuckDBSession, stored: str, raw: str, texts: Sequence[str | None], column: Column) -> str:
    """The `stored` value, or what is `given` where a row lacks the column. A NULL that is stored stays."""
    if not any(texts):
        return stored
    text = f"{text_list(texts)}[file::BIGINT + 1]"
    if column.is_overridden:
        return f"coalesce({stored}, CASE WHEN {raw} IS NULL THEN cast_to_type({text}, {stored}) END)"
    exact = f"list_transform({text_list(texts)}, lambda v: {_exactly('v', column.type)})[file::BIGINT + 1]"
    converted = spellings.strictly(text, exact, session.refusal(column, text))
    return f"coalesce({stored}, CASE WHEN {raw} IS NULL THEN {converted} END)"


def _exactly(text: str, type_: str) -> str:
    """A cast that gives NULL where DuckDB's would guess: that rounds 2.5 to 3, and reads 01-02-24 as in the year 1."""
    cast = f"TRY_CAST({text} AS {type_})"
    if types.family(type_) is Family.EXACT:
        return f"CASE WHEN {cast} = TRY_CAST({text} AS DOUBLE) THEN {cast} END"
    if type_ == types.DATE or type_.startswith(types.TIMESTAMP):
        whole = f"TRY_CAST({text} AS {types.TIMESTAMP if type_ == types.DATE else type_})"
        return f"CASE WHEN regexp_matches({text}, '^[0-9]{{4}}') AND {cast} = {whole} THEN {cast} END"
    return f"coalesce({cast}, to_json({text}))" if type_ == "JSON" else cast


def needed(
    session: DuckDBSession, files: Sequence[File], table: Table, fields: dict[str, Field], query: Select
) -> list[File]:
    """The files whose folders meet the query's conditions. `fields` are the partition columns, by name.

    Sound only if the table is scanned once, and not on the inner side of an outer join.
    """
    scans = [scan for scan in query.scans() if scan.table is table]
    level = next((level for level in query.levels() if scans[0] in level.relations), None)
    if len(scans) > 1 or level is None:
        return list(files)
    alias = scans[0].alias

    def is_decided(node: Expr) -> bool:
        if isinstance(node, Ref):
            return node.alias == alias and node.column.stored_name in fields
        return not isinstance(node, Subquery)

    conditions = [part for each in level.where for part in conjuncts(each) if all(map(is_decided, walk(part)))]
    columns = list({node.column for each in conditions for node in walk(each) if isinstance(node, Ref)})
    if not columns:
        return list(files)
    values = ", ".join(value(session, files, fields[column.stored_name], column) for column in columns)
    # The names are given outside, so that a column called `file` hides nothing.
    names = ", ".join(quote_name(column.stored_name) for column in columns)
    holds = " AND ".join(session.dialect.conditions(conditions))
    kept = session.fetch(
        f"SELECT (SELECT {holds} FROM (SELECT {values}) AS {quote_name(alias)}({names})) "
        f"FROM range({len(files)}) AS files(file) ORDER BY file"
    )
    return [file for file, (is_kept,) in zip(files, kept, strict=True) if is_kept]


def _text(file: File, key: str) -> str | None:
    return next((text for name, text in reversed(file.partition) if fold(name) == fold(key)), None)
