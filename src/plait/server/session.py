"""Runs the statements of one client, and keeps what they leave behind."""

from collections.abc import Callable, Sequence

from plait import errors
from plait.catalog.users import User
from plait.driver.engine import Engine
from plait.server import grammar, lexer, types
from plait.server.backend import Backend
from plait.server.commands import (
    Begin,
    Command,
    Control,
    Copy,
    Declare,
    End,
    Execute,
    Fetch,
    Prepare,
    Query,
    Set,
    Show,
)
from plait.server.limits import Limits
from plait.server.messages import Column, report
from plait.server.portals import Portal, Rows, Statement
from plait.server.settings import Settings, spelled
from plait.server.sqlstate import Refusal
from plait.server.transactions import Transaction
from plait.server.values import parameters


class Session:
    def __init__(
        self, engine: Engine, user: User, settings: Settings, limits: Limits, send: Callable[[bytes], None]
    ) -> None:
        self.settings, self._limits, self._send = settings, limits, send
        self.backend = Backend(engine, user, settings, self._warn)
        self.transaction = Transaction(settings, limits)
        self.statements: dict[str, Statement] = {}
        self._running: Portal | None = None
        """The portal whose rows the present message reads."""

    def prepare(self, name: str, command: Command, oids: Sequence[int], size: int) -> None:
        self.check_allowed(command)
        if name in self.statements and name:
            raise Refusal("42P05", f'The prepared statement "{name}" already exists.')
        most, most_size = self._limits.statements, 4 * self._limits.message_bytes
        kept = [each.size for key, each in self.statements.items() if key] if name else []
        if len(kept) >= most or sum(kept) + size > most_size:
            raise Refusal("54000", f"A session may keep {most:,} prepared statements, of {most_size:,} bytes in all.")
        count = lexer.parameter_count(text) if (text := _text_of(command)) else 0
        self.statements[name] = Statement(command, [*oids, *[0] * (count - len(oids))], size + len(name))

    def statement(self, name: str) -> Statement:
        if name not in self.statements:
            raise Refusal("26000", f'The prepared statement "{name}" does not exist.')
        return self.statements[name]

    def check_allowed(self, command: Command) -> None:
        is_way_out = isinstance(command, End) or (isinstance(command, Control) and command.tag in ("ROLLBACK", ""))
        if self.transaction.status == b"E" and not is_way_out:
            raise Refusal("25P02", "The transaction has failed, so statements are ignored until ROLLBACK.")

    def parameters(self, statement: Statement) -> Sequence[types.PgType]:
        return self.backend.parameters(_text_of(statement.command), statement)

    def describe(self, statement: Statement) -> Sequence[Column] | None:
        """The columns that it will give. It is not run."""
        match statement.command:
            case Query(text) as query if query.has_rows:
                return self.backend.describe(text, statement)
            case Execute(name):
                return self.describe(self.statement(name))
            case Fetch("FETCH", name) if name in self.transaction.portals:
                return self._cursor(name).columns
            case Show(name):
                return self._shown(name).columns
            case Set(tag="SELECT"):
                return [Column("set_config", types.TEXT)]
        return None

    def start(self, portal: Portal) -> None:
        """Runs the statement as far as its first rows, unless that has been done."""
        self.check_allowed(portal.statement.command)
        self._running = portal
        if not portal.has_started:
            portal.has_started = True
            portal.tag, portal.rows = self._run(portal)
            if portal.rows and portal.statement.columns is not None:
                portal.rows.promise(portal.statement.columns)
        if isinstance(command := portal.statement.command, Fetch):
            self._running = self.transaction.portals.get(command.name)

    def rest(self) -> None:
        self._running = None

    def fail(self) -> None:
        """A cursor that was being read may have lost rows, so it is closed even if the rollback would keep it."""
        self.transaction.close(*[name for name, it in self.transaction.portals.items() if it is self._running])
        self.transaction.fail()

    def _run(self, portal: Portal) -> tuple[str, Rows | None]:
        statement, transaction = portal.statement, self.transaction
        match statement.command:
            case Query(text, tag) as query:
                rows = self._query(text, portal)
                return (tag, rows) if query.has_rows else (_ended(tag, rows), None)
            case Copy(query):
                return "COPY", self._query(query.text, portal)
            case Begin(tag):
                if transaction.status != b"I":
                    self._notify("25001", "A transaction is already in progress.")
                transaction.status = b"T"
                return tag, None
            case End() as end:
                return self._end(end), None
            case Set(name, value, is_local, tag):
                self.settings.set(name, value, is_local)
                return tag, Rows.of_texts({"set_config": [self.settings.get(name)]}) if tag == "SELECT" else None
            case Show(name):
                return "SHOW", self._shown(name)
            case Prepare(name, oids, query):
                self.prepare(name, query, oids, len(query.text))
                try:
                    self.describe(self.statements[name])
                except errors.Error:
                    del self.statements[name]
                    raise
                return "PREPARE", None
            case Execute(name, arguments):
                prepared = self.statement(name)
                if not isinstance(prepared.command, Query):
                    raise Refusal("0A000", "EXECUTE runs only queries.")
                return self._run(Portal(prepared, self._arguments(name, arguments)))
            case Declare(name, query, is_binary, is_held):
                if not is_held:
                    transaction.check_in_block("A cursor without WITH HOLD")
                declared = Statement(query, statement.oids, parameters=statement.parameters)
                transaction.open(name, cursor := Portal(declared, portal.values, [is_binary], is_held))
                self.start(cursor)
                return "DECLARE CURSOR", None
            case Fetch(tag, name) as fetch:
                rows = self._cursor(name).fetched(fetch)
                portal.formats = transaction.portal(name).formats if portal.is_simple else portal.formats
                return tag, rows
            case Control(tag, name):
                self._control(tag, name)
                return tag if name or tag not in ("DEALLOCATE", "CLOSE CURSOR") else f"{tag} ALL", None

    def _query(self, text: str, portal: Portal) -> Rows:
        if portal.is_simple and lexer.parameter_count(text):
            raise Refusal("42P02", "The query has a parameter, but no value for it.")
        return self.backend.run(text, portal.statement, portal.values)

    def _end(self, end: End) -> str:
        transaction = self.transaction
        if end.chains:
            transaction.check_in_block("AND CHAIN")
        elif transaction.status == b"I":
            self._notify("25P01", "No transaction is in progress.")
        commits = end.commits and transaction.status != b"E"
        (transaction.commit if commits else transaction.rollback)()
        transaction.status = b"T" if end.chains else b"I"
        return "COMMIT" if commits else "ROLLBACK"

    def _control(self, tag: str, name: str | None) -> None:
        transaction = self.transaction
        match tag, name:
            case "WRITE", str(verb):
                raise grammar.read_only(verb)
            case "SAVEPOINT", str(name):
                transaction.save(name)
            case "RELEASE", str(name):
                transaction.release(name)
            case "ROLLBACK", str(name):
                transaction.rollback_to(name)
            case "DEALLOCATE", str(name):
                self.statement(name)
                del self.statements[name]
            case "DEALLOCATE", None:
                self.statements.clear()
            case "CLOSE CURSOR", str(name):
                transaction.portal(name)
                transaction.close(name)
            case "CLOSE CURSOR", None:
                transaction.close(*transaction.portals)
            case "RESET", _:
                self.settings.reset()
            case "DISCARD TEMP", _:
                self.backend.discard()
            case "DISCARD ALL", _:
                if transaction.status != b"I":
                    raise Refusal("25001", "DISCARD ALL cannot run inside a transaction.")
                for each in ("CLOSE CURSOR", "DEALLOCATE", "RESET", "DISCARD TEMP"):
                    self._control(each, None)

    def _cursor(self, name: str) -> Rows:
        portal = self.transaction.portal(name)
        if isinstance(portal.statement.command, Query):
            self.start(portal)
        if portal.rows is None or isinstance(portal.statement.command, Fetch):
            raise Refusal("55000", f'The portal "{name}" is not that of a query.')
        return portal.rows

    def _arguments(self, name: str, arguments: Sequence[str]) -> list[object]:
        """The engine computes each, and its text is read as a client's would be."""
        wanted = self.parameters(self.statement(name))
        if len(arguments) != len(wanted):
            raise Refusal("42601", f'The statement "{name}" takes {len(wanted)} parameters, not {len(arguments)}.')
        if not wanted:
            return []
        select = Query("SELECT " + ", ".join(f"({each})" for each in arguments))
        rows = self._query(select.text, Portal(Statement(select), is_simple=True))
        batch, codecs = next(rows.take(1), None), rows.codecs((), self.settings.get("TimeZone"))
        rows.close()
        if batch is None:
            raise Refusal("0A000", "An argument of EXECUTE must be one value.")
        texts = [codec.each(values)[0] for codec, values in zip(codecs, batch.columns, strict=True)]
        return parameters.read_all(texts, wanted, ())

    def _shown(self, name: str | None) -> Rows:
        if name is not None:
            return Rows.of_texts({spelled(name): [self.settings.get(name)]})
        known = self.settings.all()
        return Rows.of_texts({"name": [*known], "setting": [*known.values()], "description": [""] * len(known)})

    def _warn(self, warning: errors.Warning) -> None:
        # That rows are missing must be told even to a client that wants no warnings.
        if isinstance(warning, errors.PartialResultWarning):
            self._send(report("WARNING", "01000", str(warning)))
        else:
            self._notify("01000", str(warning))

    def _notify(self, code: str, words: str) -> None:
        if self.settings.get("client_min_messages") != "error":
            self._send(report("WARNING", code, words))


def _text_of(command: Command) -> str:
    """The query that may have parameters."""
    return (
        command.text
        if isinstance(command, Query)
        else command.query.text
        if isinstance(command, Declare | Copy)
        else ""
    )


def _ended(tag: str, rows: Rows) -> str:
    """The tag of a statement that gives the client no rows. That of CREATE TABLE AS counts the table's."""
    counts = [batch.column(0)[0].as_py() for batch in rows.take(None)]
    rows.close()
    return f"SELECT {counts[0]}" if tag == "CREATE TABLE" and counts else tag
