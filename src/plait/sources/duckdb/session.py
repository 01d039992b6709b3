"""A private DuckDB instance that runs the fetches of a DuckDB file, of other files, or of temporary tables."""

import contextlib
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from plait import embedded, errors
from plait.algebra import types
from plait.algebra.queries import Expr, Ref, Select, walk
from plait.algebra.tables import Column, Table
from plait.embedded import quote_text
from plait.sources import decoding
from plait.sources.batches import BoundedReader
from plait.sources.config import SourceConfig
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.sources.session import Warn, Workspace
from plait.sources.stoppable import StoppableSession

_FAILED = re.compile(r"(?:Invalid Input Error: )+failure (\d+) (.*)", re.DOTALL)
_INTERRUPT_SECONDS = 0.01


class DuckDBSession(StoppableSession):
    """A subclass lists and describes its tables, and gives the subquery that reads one."""

    dialect = DuckDBDialect()

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        super().__init__(config)
        self.workspace = workspace
        self._spill = os.path.join(workspace.spill_directory, f"source-{uuid.uuid4().hex}")
        limit = {} if workspace.spill_bytes is None else {"max_temp_directory_size": f"{workspace.spill_bytes}B"}
        self._instance = embedded.open_instance(
            timezone=workspace.timezone,
            enable_external_access=True,
            enable_external_file_cache=False,
            arrow_lossless_conversion=True,
            memory_limit=f"{workspace.memory_bytes}B",
            temp_directory=self._spill,
            **limit,
        )
        self._failures: list[Callable[[str], errors.Error]] = []
        self._busy = False
        self._closing = threading.Lock()

    def relation(self, table: Table, columns: Sequence[Column], query: Select, warn: Warn) -> str:
        """A SELECT of these columns under their stored names: an overridden one as text, any other in its type."""
        raise NotImplementedError

    def reading(self) -> contextlib.AbstractContextManager[object]:
        """Holds what one read needs."""
        raise NotImplementedError

    def with_builtins(self, relations: dict[Table, str]) -> contextlib.AbstractContextManager[dict[Table, str]]:
        """Makes each function and type in a statement DuckDB's own. It gives the subqueries to read meanwhile."""
        return contextlib.nullcontext(relations)

    def reworded(self, message: str) -> errors.Error | None:
        """A better error than DuckDB's `message`, if there is one."""
        if (failed := _FAILED.match(message)) and int(failed[1]) < len(self._failures):
            return self._failures[int(failed[1])](failed[2])
        return None

    def failing(self, text: str, error: Callable[[str], errors.Error]) -> str:
        """An expression that fails its statement, with the error that `error` makes of the expression `text`."""
        self._failures.append(error)
        return f"error('failure {len(self._failures) - 1} ' || {text})"

    def refusal(self, column: Column, value: str) -> str:
        """An expression that fails because the expression `value` does not fit the column, and names the override."""

        def unfit(text: str) -> errors.Error:
            is_fraction = types.is_integer(column.type) and re.fullmatch(r"-?\d+\.\d+", text)
            instead = types.DOUBLE if is_fraction else types.VARCHAR
            return decoding.unfit(Ref("", column), text, self.config.name, instead=instead)

        return self.failing(f"CAST({value} AS VARCHAR)", unfit)

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        self._failures.clear()
        with self._time_limit(), self.reading(), contextlib.ExitStack() as stack:
            relations = {
                table: self.relation(table, columns, query, warn) for table, columns in _columns_used(query).items()
            }
            statement = DuckDBDialect(stack.enter_context(self.with_builtins(relations))).statement(query)
            with self._running():
                reader = BoundedReader(self._instance.sql(statement))
            # DuckDB runs no other statement while a result is open.
            with reader:
                while True:
                    with self._running():
                        batch = next(reader, None)
                    if batch is None:
                        return
                    pairs = zip(batch.columns, query.outputs, strict=False)
                    columns = [self._converted(values, output.value) for values, output in pairs]
                    yield decoding.batch_of(query, columns, batch.num_rows)

    def fetch(self, statement: str) -> list[tuple[Any, ...]]:
        with self._running():
            return self._instance.execute(statement).fetchall()

    def fetch_arrow(self, statement: str) -> pa.Table:
        with self._running():
            return self._instance.sql(statement).to_arrow_table()

    def types_of(self, relation: str) -> dict[str, duckdb.sqltypes.DuckDBPyType]:
        with self._running():
            bound = self._instance.sql(f"SELECT * FROM {relation}")
            return dict(zip(bound.columns, bound.types, strict=True))

    def close(self) -> None:
        self._retire()
        with self._closing, contextlib.suppress(duckdb.Error):
            self._instance.close()
        shutil.rmtree(self._spill, ignore_errors=True)

    def _interrupt(self) -> None:
        threading.Thread(target=self._interrupt_until_idle, daemon=True).start()

    def _interrupt_until_idle(self) -> None:
        # DuckDB forgets an interrupt that comes just before its statement starts.
        while self._busy:
            with self._closing, contextlib.suppress(duckdb.Error):
                self._instance.interrupt()
            time.sleep(_INTERRUPT_SECONDS)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        self._busy = True
        try:
            self.raise_if_stopped()
            yield
        except (*embedded.FAILURES, UnicodeDecodeError) as error:
            self.raise_if_stopped()
            # An error that quotes a file's bytes may itself not be UTF-8.
            message = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)
            cause = OSError(message) if isinstance(error, UnicodeDecodeError) else error
            raise self.reworded(message) or embedded.translate(cause, self.config.name) from None
        finally:
            self._busy = False

    def _converted(self, values: pa.Array, of: Expr) -> pa.Array:
        if isinstance(of, Ref) and of.column.is_overridden:
            return decoding.decode(values, of, self.config.name)
        return values.cast(decoding.arrow_type(of.type))


def plain_type(type_: duckdb.sqltypes.DuckDBPyType) -> str:
    """The type that Plait gives to a DuckDB type: enums are text, at any depth."""
    if type_.id not in ("struct", "list", "array", "map", "union"):
        return types.VARCHAR if type_.id in ("enum", "null", "variant") else str(type_)
    return _with_type(str(type_), r"ENUM\((?:'(?:[^']|'')*'(?:, )?)*\)", types.VARCHAR)


def _with_type(type_: str, pattern: str, instead: str) -> str:
    """Replaces the types that match, at any depth, and leaves the quoted names of members."""
    return re.sub(f'("(?:[^"]|"")*")|{pattern}', lambda found: found[1] or instead, type_)


def typed_value(value: str, present: duckdb.sqltypes.DuckDBPyType, column: Column, session: DuckDBSession) -> str:
    """The expression that reads a stored value, whose type may have changed since the column was described."""
    if column.is_overridden:
        return value if present.id == "blob" else f"CAST({value} AS VARCHAR)"
    if plain_type(present) == column.type:
        return value if str(present) == column.type else f"CAST({value} AS {column.type})"
    if present.id == "varchar" and column.type == "BLOB":
        return f"encode({value})"
    cast = f"TRY_CAST({value} AS {column.type})"
    is_kept = f"TRY_CAST({cast} AS {plain_type(present)}) IS NOT DISTINCT FROM {value}"
    if "DECIMAL" in str(present) and (floating := re.search("DOUBLE|FLOAT", column.type)):
        # No double is 69.79 to 18 places, but the nearest one is written so.
        loose = _with_type(plain_type(present), r"DECIMAL\(\d+, ?\d+\)", floating[0])
        written = f"CAST(TRY_CAST(CAST({value} AS VARCHAR) AS {loose}) AS VARCHAR)"
        is_kept += (
            f" OR (TRY_CAST({cast} AS {loose}) IS NOT DISTINCT FROM TRY_CAST({value} AS {loose})"
            f" AND TRY_CAST({written} AS {plain_type(present)}) IS NOT DISTINCT FROM {value})"
        )
    return f"CASE WHEN {is_kept} THEN {cast} ELSE {session.refusal(column, value)} END"


def gone(table: Table, column: Column) -> errors.SchemaChanged:
    """The error for a column that its table no longer has."""
    source = table.name.source
    return errors.SchemaChanged(
        f'{source}.{table.name.name} no longer has the column "{column.stored_name}". Call refresh() to read it anew.',
        source,
    )


def text_list(texts: Sequence[str | None]) -> str:
    return f"[{', '.join('NULL' if text is None else quote_text(text) for text in texts)}]"


def _columns_used(query: Select) -> dict[Table, list[Column]]:
    tables = {scan.alias: scan.table for scan in query.scans()}
    used: dict[Table, dict[str, Column]] = {table: {} for table in tables.values()}
    for node in (node for level in query.levels() for expr in level.expressions() for node in walk(expr)):
        if isinstance(node, Ref) and node.alias in tables:
            used[tables[node.alias]][node.column.stored_name] = node.column
    return {table: list(columns.values()) for table, columns in used.items()}
