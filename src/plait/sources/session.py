"""What Plait needs from a kind of database.

A wrapper makes a `Session` from a `SourceConfig` and a `Workspace`. It raises only Plait's errors, each with its
`source` set: an outage or a timeout is an `OperationalError`, and a value that does not fit a `DataError`.
"""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Select
from plait.algebra.tables import Listing, NativeName, Table, TableName
from plait.sources.dialect import Dialect

BATCH_BYTES = 8 << 20
"""About how much a reader may collect before it hands a batch on."""
_BATCH_VALUES = 100_000
CANCEL_SECONDS = 2
"""How long a server is given to stop a statement."""
GRACE_SECONDS = 3
"""How long past its own statement timeout a server may stay silent."""

Warn = Callable[[str | errors.Warning], None]
"""Takes a message, or a warning of a category of its own."""


def next_batch_rows(last: pa.RecordBatch) -> int:
    """How many rows to ask a driver for next. Batches grow by steps, as only earlier rows show how wide rows are."""
    fitting = BATCH_BYTES * last.num_rows // max(last.nbytes, 1)
    return max(1, min(last.num_rows * 8, fitting, _BATCH_VALUES // last.num_columns))


@dataclass(frozen=True)
class Workspace:
    """The memory, disk and time zone of a source that is read inside this process."""

    memory_bytes: int
    spill_directory: str
    """An existing folder. Whatever is made there is removed when the session closes."""
    spill_bytes: int | None
    timezone: str


class Session:
    """One read-only connection. One thread uses it at a time, though not always the same one.

    The defaults suit a source that has no server, no statistics and no snapshots.
    """

    dialect: Dialect

    def list_tables(self) -> Listing:
        raise NotImplementedError

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        """Those of the tables that still exist, with their own types. The catalog applies `types` afterwards."""
        raise NotImplementedError

    def describe_native(self, name: NativeName) -> Table:
        """The answer to a native query, as a view whose `definition` is the text that the source gets."""
        raise errors.NotSupportedError(f'Source "{name.source}" takes no native queries.', name.source)

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        """The rows of each query by the source's statistics, reading no table; None where those do not tell.

        Each query has one table, and either conditions, or one column to group by, or neither.
        """
        return [None] * len(queries)

    def ping(self) -> None:
        """One round trip that gives the source no work."""

    def begin(self, snapshot: str | None = None) -> None:
        """Make every read until `end` see one state of the data: a new one, or the one that `share` named."""

    def prepare_sharing(self) -> None:
        """Called before the first read if a long one will follow. It is for a source where `share` has a price."""

    def share(self) -> str | None:
        """A name under which other sessions can begin on this one's snapshot; None if the source has no such thing."""
        return None

    def split(self, query: Select, reads: float = 0) -> Sequence[Select]:
        """Queries whose rows together are those of `query`, and which sessions on one snapshot may read at once.

        Several may give partial aggregates of one group. `reads` estimates how many rows of tables the query reads.
        """
        return [query]

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        """The rows, as `decoding.schema_of(query)`. A read that breaks off raises; it never just ends.

        If the caller closes the generator early, the statement stops on the server too.
        """
        raise NotImplementedError

    def read_last(self, query: Select, warn: Warn, text: str = "") -> Generator[pa.RecordBatch, None, None]:
        """Like `read`, where only `end` follows. If it is also the first read, it needs no snapshot but its own.

        `text` is `self.dialect.statement(query)`, if the caller has that already.
        """
        return self.read(query, warn)

    def end(self) -> None:
        """Give up the snapshot and any lock."""

    def cancel(self) -> None:
        """From another thread: stop what is running, on the server too. Never raises; the session is then closed."""
        raise NotImplementedError

    def is_usable(self) -> bool:
        """Whether an idle session is still connected, as far as can be told without a round trip."""
        raise NotImplementedError

    def close(self) -> None:
        """Release the connection, and whatever else the session holds."""


def described(session: Session, names: Sequence[TableName]) -> list[Table]:
    """`describe` for names among which may be those of native queries."""
    stored = [each for each in names if not isinstance(each, NativeName)]
    natives = [session.describe_native(each) for each in names if isinstance(each, NativeName)]
    return [*(session.describe(stored) if stored else ()), *natives]


class LookAlike(Exception):
    """The server speaks a wrapper's protocol, but is another database."""


@runtime_checkable
class MakesSyntheticTables(Protocol):
    def synthetic_tables(self, rows: int) -> tuple[Table, Table]:
        """Temporary tables for `plait calibrate --synthetic`, the only thing that Plait ever writes to a source.

        They have the same rows, and may be one table twice. The session may write afterwards, so it must be cancelled.
        """


@runtime_checkable
class HasUnlistedSchemas(Protocol):
    """A session that can read more schemas than `list_tables` covers, as one on MySQL can the other databases."""

    def list_schemas(self, names: Collection[str]) -> Sequence[TableName]:
        """The tables of every schema that has one of these names, in any case."""
