"""Chooses how the reads of one query share a snapshot that holds every write made before the query.

The server's snapshot reads see only what a majority of the members has, which is old data while secondaries lag or are
down. A transaction sees the primary's newest data, but it delays changes to collections and ends after a minute. So
Plait uses a snapshot read if the majority catches up at once, else a transaction on the primary, else no snapshot.
"""

import time
from collections.abc import Callable, Hashable
from typing import Any

from pymongo import ReadPreference, WriteConcern
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.errors import ExecutionTimeout, OperationFailure

from plait.algebra.tables import Table
from plait.sources.mongodb.batches import Cursor
from plait.sources.mongodb.connection import MongoConnection

_CATCH_UP_SECONDS, _POLL_SECONDS = 0.5, 0.005
_SHARDS_MILLISECONDS = 2000
_MOST_CLAIMS = 100
_MOST_DOCUMENTS_IN_TRANSACTION = 2_000_000
"""Reading a larger collection might outlast the transaction."""
_SNAPSHOT_READS_WIRE_VERSION = 13
_REFUSALS = frozenset({24, 72, 251, 263, 290})
"""The codes LockTimeout, InvalidOptions, NoSuchTransaction, OperationNotSupportedInTransaction and
TransactionExceededLifetimeLimitSeconds. Views with certain stages cause two of them, and only transactions the rest."""


class Snapshots:
    def __init__(self, connection: MongoConnection) -> None:
        self._connection = connection
        is_replicated = connection.is_sharded or "setName" in connection.hello
        is_able = is_replicated and connection.hello["maxWireVersion"] >= _SNAPSHOT_READS_WIRE_VERSION
        self._is_wanted = is_able and connection.client.read_concern.level is None
        self._session: ClientSession | None = None
        self._is_chosen = False
        self._time: Any = None
        """The cluster time that this query's snapshot reads ask for."""
        self._stalled_at: Any = None
        """Where the majority stood when it last failed to catch up. It is not waited for until it has moved."""
        self._confirmed: dict[Hashable, Any] = {}
        """The cluster time of the snapshot on which each claim was last found true."""

    def begin(self) -> None:
        self._session = self._connection.new_session() if self._is_wanted else None
        self._is_chosen, self._time = False, None

    def end(self) -> None:
        session, self._session = self._session, None
        if session is not None and session.in_transaction:
            # Ending the session aborts its transaction, which takes a round trip.
            self._connection.wait(self._connection.start(session.end_session, session), brief=True)
        elif session is not None:
            session.end_session()
        self._connection.transaction = None

    def session_for(self, table: Table) -> ClientSession | None:
        """The session that holds the query's snapshot, or None if the table must be read without it."""
        session = self._session
        if session is not None and not self._is_chosen:
            self._connection.wait(self._connection.start(lambda: self._choose(session), session))
            self._is_chosen = True
        is_large = (table.rows or 0) > _MOST_DOCUMENTS_IN_TRANSACTION
        return None if session is None or (session.in_transaction and is_large) else session

    def confirms(self, table: Table, claim: Hashable, test: Callable[[], bool]) -> bool:
        """Whether a claim about the data holds. It is not tested again until the server has had a write."""
        self.session_for(table)
        # The time of a router does not cover the writes that reach its shards by other ways.
        now = None if self._session is None or self._connection.is_sharded else self._time
        if now is not None and self._confirmed.get((table.name, claim)) == now:
            return True
        if len(self._confirmed) >= _MOST_CLAIMS:
            self._confirmed.clear()
        if holds := test():
            self._confirmed[table.name, claim] = now
        return holds

    def open(self, collection: Collection[Any], stages: list[Any], session: ClientSession, **options: Any) -> Cursor:
        """Starts a pipeline on the snapshot of `session`, or without it if the server refuses that. It blocks."""
        concern = {"readConcern": {"level": "snapshot", "atClusterTime": self._time}} if self._time else {}
        if session is self._session and (concern or session.in_transaction):
            try:
                if not self._connection.is_sharded or _shards_keep_up(collection, session, concern):
                    return Cursor(collection, stages, session, **concern, **options)
            except OperationFailure as error:
                if error.code not in _REFUSALS and not _is_capped(error):
                    raise
            if session.in_transaction:
                session.abort_transaction()
        return Cursor(collection, stages, session, **options)

    def _choose(self, session: ClientSession) -> None:
        hello = self._connection.greet()
        if self._connection.is_sharded or "lastWrite" not in hello:
            self._time = hello.get("operationTime")
            return
        newest, give_up = hello["lastWrite"]["opTime"]["ts"], time.monotonic() + _CATCH_UP_SECONDS
        while (majority := hello["lastWrite"].get("majorityOpTime", {}).get("ts", 0)) == 0 or majority < newest:
            if majority == self._stalled_at or time.monotonic() > give_up:
                self._stalled_at = majority
                if hello["isWritablePrimary"]:
                    # With a stronger write concern, even the abort would wait for the majority.
                    session.start_transaction(write_concern=WriteConcern(w=1), read_preference=ReadPreference.PRIMARY)
                    self._connection.transaction = session.session_id
                return
            time.sleep(_POLL_SECONDS)
            hello = self._connection.greet()
        self._time = majority


def _shards_keep_up(collection: Collection[Any], session: ClientSession, concern: dict[str, Any]) -> bool:
    """A router does not tell how far each shard's majority is, so an empty first batch tests that with a time limit."""
    try:
        collection.aggregate([], session, batchSize=0, maxTimeMS=_SHARDS_MILLISECONDS, **concern).close()
    except ExecutionTimeout:
        return False
    return True


def _is_capped(error: OperationFailure) -> bool:
    """Before version 8, a capped collection has no snapshots. The error's code also has other causes."""
    return "capped collections" in str(error)
