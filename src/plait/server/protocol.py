"""Answers the messages of a client that has logged in, in the simple and in the extended protocol."""

import logging
import struct
from collections.abc import Callable

from plait import errors
from plait.server import grammar
from plait.server.commands import Control, Copy, Execute, Fetch, Query, Set, Show
from plait.server.copying import copied
from plait.server.limits import Limits
from plait.server.messages import Fields, message, report, row_description, text
from plait.server.portals import Portal, Statement
from plait.server.session import Session
from plait.server.settings import REPORTED
from plait.server.sqlstate import Fatal, Refusal, code_of, violation
from plait.server.transport import Transport
from plait.server.values import framing, parameters
from plait.server.values.codecs import ChangedType

log = logging.getLogger("plait.server")
_COUNTED = ("SELECT", "FETCH", "MOVE", "COPY")


class Protocol:
    def __init__(self, transport: Transport, session: Session, limits: Limits) -> None:
        self._transport, self._session, self._limits = transport, session, limits
        self._send = transport.send
        self._told: dict[str, str] = {}
        self._told_version = -1
        self._is_skipping = False
        """After an error in the extended protocol, messages are ignored until Sync."""
        self.is_working = self.is_cancelled = False

    def cancel(self) -> None:
        """From any thread. It stops only a statement that is running."""
        if self.is_working:
            self.is_cancelled = True
            self._session.backend.cancel()

    def serve(self) -> None:
        """Returns when the client says goodbye."""
        self._ready()
        while True:
            kind, body = self._next_message()
            if kind == b"X":
                return
            if kind not in _HANDLERS:
                raise Fatal("08P01", f"There is no message of the type 0x{kind.hex()}.")
            if self._is_skipping and kind != b"S":
                continue
            self.is_cancelled, self.is_working = False, True
            try:
                _HANDLERS[kind](self, Fields(body))
            except (Fatal, ConnectionError):
                raise
            except Exception as error:
                self._fail(error)
                self._is_skipping = kind not in b"QSF"
            self.is_working = False
            self._session.rest()
            if kind in b"QSF":
                self._ready()

    def _next_message(self) -> tuple[bytes, bytes]:
        is_idle = self._session.transaction.status == b"I"
        asked = self._session.settings.seconds(f"idle_{'' if is_idle else 'in_transaction_'}session_timeout")
        self._transport.be_patient(seconds := min(self._limits.idle_seconds, asked or self._limits.idle_seconds))
        try:
            found = self._transport.message(self._limits.message_bytes)
        except TimeoutError:
            raise Fatal("57P05" if is_idle else "25P03", f"The session was idle for {seconds:g} s.") from None
        self._transport.be_patient(self._limits.idle_seconds)
        return found

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, errors.Error):
            # Its message is not known to be free of what the client may not see.
            log.error("A statement has failed on a fault in Plait.", exc_info=error)
            error = errors.InternalError(f"A fault in Plait ended the statement ({type(error).__name__}).")
        self._send(
            report("ERROR", code_of(error), str(error), "RevalidateCachedQuery" * isinstance(error, ChangedType))
        )
        self._session.fail()
        self._transport.flush()

    def _ready(self) -> None:
        transaction, settings = self._session.transaction, self._session.settings
        if transaction.status == b"I":
            transaction.commit()
        if self._told_version != settings.version:
            now = {name: settings.get(name) for name in REPORTED}
            for name in (name for name in now if now[name] != self._told.get(name)):
                self._send(message(b"S", text(name) + text(now[name])))
            self._told, self._told_version = now, settings.version
        self._send(message(b"Z", transaction.status))
        self._transport.flush()

    def _query(self, fields: Fields) -> None:
        sql, session = fields.text(), self._session
        fields.end()
        session.statements.pop("", None)
        for command in grammar.read(sql) or [Control("")]:
            session.rest()
            self._check_cancelled()
            session.transaction.open("", portal := Portal(Statement(command), is_simple=True))
            session.start(portal)
            if portal.rows and portal.tag not in ("COPY", "MOVE"):
                self._send(row_description(portal.rows.columns, portal.formats))
            self._send_result(portal, None)
        session.transaction.close("")

    def _parse(self, fields: Fields) -> None:
        name, sql = fields.text(), fields.text()
        oids = [fields.integer() for _ in range(fields.count())]
        fields.end()
        if not name:
            self._session.statements.pop("", None)
        command, *more = grammar.read(sql) or [Control("")]
        if more:
            raise Refusal("42601", "A prepared statement cannot hold several statements.")
        self._session.prepare(name, command, oids, len(sql))
        self._send(message(b"1"))

    def _bind(self, fields: Fields) -> None:
        name, statement, formats = fields.text(), self._session.statement(fields.text()), fields.formats()
        sent = [fields.value() for _ in range(fields.count())]
        result_formats = fields.formats()
        fields.end()
        self._session.check_allowed(statement.command)
        if len(sent) != len(statement.oids):
            raise violation(f"The statement takes {len(statement.oids)} parameters, but got {len(sent)}.")
        values = parameters.read_all(sent, self._session.parameters(statement), formats)
        self._session.transaction.open(name, Portal(statement, values, result_formats))
        self._send(message(b"2"))

    def _describe(self, fields: Fields) -> None:
        session, (is_statement, name) = self._session, _target(fields)
        if is_statement:
            session.check_allowed((statement := session.statement(name)).command)
            oids = [type_.oid for type_ in session.parameters(statement)]
            statement.columns = session.describe(statement)
            self._send(message(b"t", struct.pack(f"!H{len(oids)}I", len(oids), *oids)))
            self._send(row_description(statement.columns))
            return
        portal = session.transaction.portal(name)
        match portal.statement.command:
            case Query(tag="SELECT" | "EXPLAIN") | Execute() | Fetch("FETCH") | Show() | Set(tag="SELECT"):
                # Only a run knows the columns of a PIVOT, and the types that the parameters' values lead to.
                session.start(portal)
                self._send(row_description(portal.rows.columns if portal.rows else None, portal.formats))
            case _:
                self._send(row_description(None))

    def _execute(self, fields: Fields) -> None:
        portal, most = self._session.transaction.portal(fields.text()), fields.integer()
        fields.end()
        self._session.start(portal)
        self._send_result(portal, most if most > 0 and portal.tag != "MOVE" else None)

    def _close(self, fields: Fields) -> None:
        is_statement, name = _target(fields)
        if is_statement:
            self._session.statements.pop(name, None)
        else:
            self._session.transaction.close(name)
        self._send(message(b"3"))

    def _sync(self, fields: Fields) -> None:
        self._is_skipping = False
        fields.end()

    def _flush(self, fields: Fields) -> None:
        fields.end()
        self._transport.flush()

    def _call(self, _: Fields) -> None:
        raise Refusal("0A000", "Plait does not support the protocol's function calls.")

    def _send_result(self, portal: Portal, most: int | None) -> None:
        rows, tag, zone = portal.rows, portal.tag, self._session.settings.get("TimeZone")
        if rows is not None:
            first = rows.position
            if isinstance(copy := portal.statement.command, Copy):
                pieces, most = copied(copy, rows, zone), None
            else:
                codecs = rows.codecs(portal.formats, zone)
                pieces = (b"" if tag == "MOVE" else framing.data_rows(batch, codecs) for batch in rows.take(most))
            for piece in pieces:
                self._check_cancelled()
                self._send(piece)
            if rows.position - first == most:
                self._send(message(b"s"))
                return
            tag = f"{tag} {rows.position - first}" if tag in _COUNTED else tag
        self._send(message(b"C", text(tag)) if tag else message(b"I"))

    def _check_cancelled(self) -> None:
        if self.is_cancelled:
            raise Refusal("57014", "The query was cancelled.")


def _target(fields: Fields) -> tuple[bool, str]:
    """Whether a Describe or a Close means a statement and not a portal, and its name."""
    kind, name = fields.take(1), fields.text()
    fields.end()
    if kind not in b"SP":
        raise violation("The message must name a statement or a portal.")
    return kind == b"S", name


_HANDLERS: dict[bytes, Callable[[Protocol, Fields], None]] = {
    b"Q": Protocol._query,
    b"P": Protocol._parse,
    b"B": Protocol._bind,
    b"D": Protocol._describe,
    b"E": Protocol._execute,
    b"C": Protocol._close,
    b"S": Protocol._sync,
    b"H": Protocol._flush,
    b"F": Protocol._call,
    # A client may still be sending the data of a COPY FROM that has been refused.
    **dict.fromkeys((b"d", b"c", b"f"), lambda *_: None),
}
