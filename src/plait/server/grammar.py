"""Reads the statements that concern the session. All others are left to the engine, unless they would write."""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Literal

from plait.embedded import quote_name
from plait.server import lexer, settings, types
from plait.server.commands import Begin, Command, Control, Declare, End, Execute, Fetch, Prepare, Query, Set, Show
from plait.server.copying import read_copy
from plait.server.sqlstate import Refusal
from plait.server.words import Words

_WRITES = re.compile(
    "insert|update|delete|merge|truncate|alter|grant|revoke|comment|vacuum|analy[sz]e|cluster|reindex|refresh|lock"
    "|notify|call|do|import|reassign|security|checkpoint"
)
_LONGEST_KEPT = 2000
_SPELLED_SETTINGS = {
    "time zone": "timezone",
    "transaction isolation level": "transaction_isolation",
    "session authorization": "session_authorization",
}
_TYPE_NAMES = {"int": "int4", "decimal": "numeric", "float": "float8", "char": "bpchar"}
_TYPE_NAMES |= {each.sql_name: each.name for each in types.BY_OID.values()}


def read(text: str) -> tuple[Command, ...]:
    """The statements of a message."""
    return _kept(text) if len(text) <= _LONGEST_KEPT else _kept.__wrapped__(text)


@functools.lru_cache(maxsize=1024)
def _kept(text: str) -> tuple[Command, ...]:
    return tuple(map(_command, lexer.statements(text)))


def _command(text: str) -> Command:
    words = Words(text)
    verb = words.take("word").value if words.peek().kind == "word" else ""
    if _WRITES.fullmatch(verb):
        return Control("WRITE", verb.upper())
    if verb in _READERS and (command := _READERS[verb](words)):
        words.end()
        return command
    if verb in ("create", "drop"):
        is_view = any(words.peek(place).text.lower() == "view" for place in range(1 if verb == "drop" else 4))
        return Query(text, f"{verb.upper()} {'VIEW' if is_view else 'TABLE'}")
    return Query(text, verb.upper() if verb in ("use", "explain") else "SELECT")


def _query(text: str) -> Query:
    """Inside another statement."""
    words = Words(text)
    if (verb := words.peek().value) != "select":
        if _WRITES.fullmatch(verb):
            raise read_only(verb.upper())
        if verb in ("create", "drop", "use", "", *_READERS):
            words.fail()
    return Query(text)


def read_only(verb: str) -> Refusal:
    return Refusal("25006", f"Plait only reads, so it cannot run {verb}.")


def _begin(tag: str, words: Words) -> Command:
    words.accept("work", "transaction")
    return _modes(words) or Begin(tag)


def _modes(words: Words) -> Command | None:
    """Reads the modes of a transaction. One that Plait cannot give becomes a statement that fails when it is run."""
    refused = None
    while words.peek().text:
        if words.accept("isolation level"):
            level = words.expect("serializable", "repeatable read", *settings.ISOLATION_LEVELS)
            refused = refused if level in settings.ISOLATION_LEVELS else Set("transaction_isolation", level)
        else:
            words.expect("read only", "read write", "deferrable", "not deferrable", ",")
    return refused


def _end(commits: bool, words: Words) -> Command:
    words.accept("work", "transaction")
    if not commits and words.accept("to savepoint", "to"):
        return Control("ROLLBACK", words.name())
    return End(commits, words.accept("and chain", "and no chain") == "and chain")


def _named(tag: str, noise: str, words: Words) -> Command:
    if noise and words.peek(1).text:
        words.accept(noise)
    return Control(tag, None if tag not in ("SAVEPOINT", "RELEASE") and words.accept("all", "*") else words.name())


def _setting(words: Words) -> str:
    return _SPELLED_SETTINGS.get(words.accept(*_SPELLED_SETTINGS)) or ".".join(words.dotted_name())


def _set(words: Words) -> Command:
    is_local = words.peek(1).value not in ("authorization", ".") and words.accept("session", "local") == "local"
    if words.accept("characteristics as transaction", "transaction"):
        return _modes(words) or Control("SET")
    if words.accept("constraints"):
        words.rest()
        return Control("SET CONSTRAINTS")
    name = _setting(words)
    if not words.accept("to", "="):
        name = {"names": "client_encoding", "schema": "search_path"}.get(name, name)
    if words.accept("default") or (name == "timezone" and words.accept("local")):
        return Set(name, None, is_local)
    if name == "timezone" and words.accept("interval"):
        offset = words.take("string").value
        words.accept("hour to minute")
        return Set(name, offset.removesuffix(":00"), is_local)
    values = [words.take("word", "name", "string", "number").value]
    while words.accept(","):
        values.append(words.take("word", "name", "string", "number").value)
    if name == "search_path":
        values = [each if re.fullmatch("[a-z_][a-z0-9_]*", each) else quote_name(each) for each in values]
    return Set(name, ", ".join(values), is_local)


def _set_config(words: Words) -> Command | None:
    with contextlib.suppress(Refusal):
        if words.accept("set_config (", "pg_catalog . set_config ("):
            name, _, value = words.take("string").value, words.expect(","), words.take("string").value
            is_local = words.expect(", true )", ", false )") == ", true )"
            words.end()
            return Set(name, value, is_local, "SELECT")
    return None


def _reset(words: Words) -> Command:
    return Control("RESET") if words.accept("all") else Set(_setting(words), None, tag="RESET")


def _show(words: Words) -> Command | None:
    if words.accept("tables", "all tables", "databases", "schemas"):
        return None
    return Show(None if words.accept("all") else _setting(words))


def _discard(words: Words) -> Command:
    what = words.expect("all", "plans", "sequences", "temp", "temporary")
    return Control(f"DISCARD {what.removesuffix('orary').upper()}")


def _prepare(words: Words) -> Command:
    name = words.name()
    oids = tuple(map(_oid, words.items())) if words.accept("(") else ()
    words.expect("as")
    return Prepare(name, oids, _query(words.rest()))


def _oid(written: str) -> int:
    name, bracket, _ = " ".join(re.sub(r"\([\d\s,]*\)", " ", written).lower().split()).partition("[")
    if (type_ := types.BY_NAME.get(_TYPE_NAMES.get(name.strip(), name.strip()))) is None:
        if name == "unknown":
            return 0
        raise Refusal("42704", f'A parameter cannot have the type "{name}".')
    return type_.array_oid if bracket else type_.oid


def _execute(words: Words) -> Command:
    return Execute(words.name(), tuple(words.items()) if words.accept("(") else ())


def _declare(words: Words) -> Command:
    name, is_binary = words.name(), False
    while (option := words.expect("binary", "asensitive", "insensitive", "no scroll", "scroll", "cursor")) != "cursor":
        is_binary |= option == "binary"
    is_held = words.expect("for", "with hold for", "without hold for") == "with hold for"
    return Declare(name, _query(words.rest()), is_binary, is_held)


def _fetch(tag: Literal["FETCH", "MOVE"], words: Words) -> Command:
    directions = ("next", "prior", "first", "last", "absolute", "relative", "forward", "backward")
    word = words.accept(*directions) if words.peek(1).text else ""
    count = None if words.accept("all") else words.integer() if words.peek().kind == "number" else 1
    words.accept("from", "in")
    name = words.name()
    if word in ("prior", "backward", "last"):
        return Fetch(tag, name, "forward", -1 if count is None else -count)
    direction: Literal["forward", "absolute", "relative"] = "relative" if word == "relative" else "forward"
    return Fetch(tag, name, "absolute" if word in ("first", "absolute") else direction, count)


_READERS: dict[str, Callable[[Words], Command | None]] = {
    "begin": functools.partial(_begin, "BEGIN"),
    "start": functools.partial(_begin, "START TRANSACTION"),
    **dict.fromkeys(("commit", "end"), functools.partial(_end, True)),
    **dict.fromkeys(("rollback", "abort"), functools.partial(_end, False)),
    "savepoint": functools.partial(_named, "SAVEPOINT", ""),
    "release": functools.partial(_named, "RELEASE", "savepoint"),
    "deallocate": functools.partial(_named, "DEALLOCATE", "prepare"),
    "close": functools.partial(_named, "CLOSE CURSOR", ""),
    "unlisten": functools.partial(_named, "UNLISTEN", ""),
    "set": _set,
    "select": _set_config,
    "reset": _reset,
    "show": _show,
    "discard": _discard,
    "prepare": _prepare,
    "execute": _execute,
    "declare": _declare,
    "fetch": functools.partial(_fetch, "FETCH"),
    "move": functools.partial(_fetch, "MOVE"),
    "copy": lambda words: read_copy(words, _query),
}
