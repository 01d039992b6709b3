"""The session around a `Reader`: its types and its errors."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator, Sequence

import pyarrow as pa

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.queries import Ref, Select
from plait.algebra.tables import Column, ForeignKey, Listing, Table, TableName, distinct_names
from plait.sources import decoding, learning
from plait.sources.config import SourceConfig
from plait.sources.duckdb.session import plain_type
from plait.sources.readers import filters
from plait.sources.readers.dialect import ReaderDialect, columns_of
from plait.sources.readers.protocol import Description, Entry, Reader
from plait.sources.session import Warn, Workspace
from plait.sources.stoppable import StoppableSession

Open = Callable[[Entry], Reader]


class ReaderSession(StoppableSession):
    """There is no snapshot, so each table is read in one scan."""

    dialect = ReaderDialect()

    def __init__(self, open_reader: Open, config: SourceConfig, workspace: Workspace) -> None:
        super().__init__(config)
        with self._calling("Cannot connect to source {}"):
            self._reader = open_reader(
                Entry(config.name, config.url, config.password, config.folder, config.connect_timeout)
            )

    def list_tables(self) -> Listing:
        with self._calling():
            return Listing(tuple(TableName(self.config.name, "", name) for name in self._reader.tables()), ("",))

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        present = set(self.list_tables().tables)
        with self._calling():
            return [_table(name, self._reader.describe(name.name)) for name in names if name in present]

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        table, refs = query.scans()[0].table, [each.value for each in query.outputs if isinstance(each.value, Ref)]
        sent = [each for condition in query.where for each in filters.filters_of(condition)]
        # Rows that a filter let through may yet be discarded, so they do not count towards a limit.
        wanted = None if query.where else query.limit
        if wanted == 0 or any(each.op == "in" and not each.value for each in sent):
            return
        with self._time_limit(), contextlib.ExitStack() as cleanup:
            with self._calling():
                batches = iter(self._reader.scan(table.name.name, columns_of(query), sent))
            if isinstance(batches, Generator):
                cleanup.callback(self._finish, batches)
            while wanted != 0:
                with self._calling():
                    if (batch := next(batches, None)) is None:
                        return
                    if wanted is not None:
                        batch, wanted = batch.slice(0, wanted), max(wanted - batch.num_rows, 0)
                    columns = learning.decode_columns(functools.partial(self._converted, batch, query), refs)
                yield decoding.batch_of(query, columns, batch.num_rows)

    def close(self) -> None:
        self._retire()
        with contextlib.suppress(Exception):
            self._reader.close()

    def _interrupt(self) -> None:
        with contextlib.suppress(Exception):
            self._reader.cancel()

    def _finish(self, batches: Generator[object, None, object]) -> None:
        try:
            batches.close()
        except Exception:
            self._retire()

    @contextlib.contextmanager
    def _calling(self, failure: str = "Source {} failed") -> Iterator[None]:
        """Translate a reader's errors. A stopped reader may just return, which must not pass for the end of rows."""
        self.raise_if_stopped()
        try:
            yield
        except Exception as error:
            self.raise_if_stopped()
            if isinstance(error, errors.Widened):
                raise
            if isinstance(error, errors.Error):
                raise self.config.error(type(error), str(error)) from None
            kind = errors.Outage if isinstance(error, ConnectionError) else errors.OperationalError
            what = failure.format(f'"{self.config.name}"')
            raise self.config.error(kind, f"{what}: {type(error).__name__}: {str(error).rstrip('.')}.") from None
        self.raise_if_stopped()

    def _converted(self, batch: pa.RecordBatch, query: Select, ref: Ref) -> pa.Array:
        table, stored, target = query.scans()[0].table, ref.column.storage, decoding.arrow_type(ref.type)
        assert stored is not None and isinstance(table.layout, pa.Schema)
        if stored.name not in batch.schema.names:
            raise self.config.changed(f'{table.name.name} no longer has the column "{stored.name}"')
        values = batch.column(stored.name)
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        if values.type == target:
            return values
        if values.type == table.layout.field(stored.name).type and not stored.overridden:
            return decoding.converted(values, ref.type).cast(target)
        is_text = values.type in (pa.string(), pa.binary())
        texts = values if is_text else decoding.converted(values, types.VARCHAR)
        return decoding.decode(texts, ref, self.config.name)


def _table(name: TableName, description: Description) -> Table:
    schema = description.schema
    if not schema.names or len(set(schema.names)) < len(schema.names):
        raise errors.DataError(f"{name} must have columns, each with a name of its own.")
    with embedded.scratch() as cursor:
        plain = [plain_type(each) for each in cursor.from_arrow(pa.Table.from_batches([], schema)).types]
    names = dict(zip(schema.names, distinct_names(each or "_" for each in schema.names), strict=True))
    columns = tuple(
        Column(
            names[field.name],
            type_,
            storage=_storage(name, field, description),
            comment=description.column_comments.get(field.name, ""),
        )
        for field, type_ in zip(schema, plain, strict=True)
    )
    primary_key = tuple(names[key] for key in description.primary_key)
    foreign_keys = tuple(
        ForeignKey(tuple(names[key] for key in own), TableName(name.source, "", other), tuple(referenced))
        for own, other, referenced in description.foreign_keys
    )
    indexes = (primary_key,) if primary_key and description.primary_key[0] in description.filterable else ()
    return Table(
        name,
        columns,
        primary_key,
        foreign_keys,
        rows=description.rows,
        indexes=indexes,
        layout=schema,
        comment=description.comment,
    )


def _storage(table: TableName, field: pa.Field, description: Description) -> filters.ReaderType:
    return filters.ReaderType(table, field.name, "", is_filterable=field.name in description.filterable)
