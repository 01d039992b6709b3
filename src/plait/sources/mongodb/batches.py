"""Fetches the documents of an open cursor, batch by batch, without decoding any."""

from typing import Any

from bson import Int64
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS
from pymongo import ReadPreference
from pymongo.client_session import ClientSession
from pymongo.collection import Collection

from plait.sources.mongodb import raw
from plait.sources.mongodb.raw import Values

_FIRST_DOCUMENTS, _MORE_DOCUMENTS = 2048, 65_536


class Cursor:
    """The driver makes an object of every document, even of a raw one, which takes longer than the server does.

    So later batches are asked for by plain commands, wherever those cannot go to another server than the cursor's.
    """

    def __init__(self, collection: Collection[Any], stages: list[Any], session: ClientSession, **options: Any) -> None:
        self._database, self._session = collection.database, session
        # With `aggregate_raw_batches` the first batch is always empty, which would cost a small answer a round trip.
        undecoded = collection.with_options(codec_options=DEFAULT_RAW_BSON_OPTIONS)
        self._cursor = undecoded.aggregate(stages, session, batchSize=_FIRST_DOCUMENTS, **options)
        self._name, client = collection.name, collection.database.client
        topology = client.topology_description.topology_type_name
        self._is_pinned = topology == "Single" or (
            topology == "ReplicaSetWithPrimary" and client.read_preference == ReadPreference.PRIMARY
        )
        self.first = self._through_driver()
        self._cursor.batch_size(_MORE_DOCUMENTS)
        self._id = self._cursor.cursor_id or 0

    def more(self) -> Values:
        if not self._is_pinned:
            return self._through_driver()
        command = {"getMore": Int64(self._id), "collection": self._name, "batchSize": _MORE_DOCUMENTS}
        reply = self._database.command(command, codec_options=DEFAULT_RAW_BSON_OPTIONS, session=self._session)
        fields = raw.documents(bytes(reply["cursor"].raw)).fields()
        self.has_more = fields[b"id"].decoded(0) != 0
        return fields[b"nextBatch"].documents()

    def close(self) -> None:
        self._cursor.close()

    def _through_driver(self) -> Values:
        batch = [self._cursor.try_next()]
        while self._cursor._has_next():
            batch.append(next(self._cursor))
        self.has_more = self._cursor.alive
        return raw.documents(b"".join(document.raw for document in batch if document is not None))
