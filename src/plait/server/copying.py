"""`COPY ... TO STDOUT`: its options, and its three formats."""

import re
import struct
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from plait.embedded import quote_name
from plait.server.commands import Copy, Query
from plait.server.lexer import CONTROLS
from plait.server.messages import INT16, message
from plait.server.portals import Rows
from plait.server.sqlstate import Refusal
from plait.server.values import framing
from plait.server.values.arrays import joined
from plait.server.words import Words

_SIGNATURE = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_SWITCH = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}
_OPTIONS = {"binary": {"format", "encoding"}, "text": {"format", "encoding", "header", "delimiter", "null"}}
_OPTIONS["csv"] = _OPTIONS["text"] | {"quote", "escape", "force_quote"}


def read_copy(words: Words, query: Callable[[str], Query]) -> Copy:
    """From after the word COPY."""
    if words.accept("("):
        text = ",".join(words.items())
    else:
        table = ".".join(map(quote_name, words.dotted_name()))
        text = f"SELECT {', '.join(map(quote_name, _names(words))) if words.peek().text == '(' else '*'} FROM {table}"
    if words.expect("to", "from") == "from":
        raise Refusal("25006", "Plait only reads, so it cannot run COPY FROM.")
    if not words.accept("stdout"):
        raise Refusal("42501", "COPY writes only TO STDOUT. In psql, \\copy saves that in a file.")
    options, quoted = _options(words)
    if (format_ := options.get("format", "text")) not in _OPTIONS:
        raise Refusal("22023", f'The format of COPY is text, csv or binary, not "{format_}".')
    if wrong := sorted(options.keys() - _OPTIONS[format_]):
        raise Refusal("42601", f'COPY in the format {format_} has no option "{wrong[0]}".')
    if (has_header := _SWITCH.get(options.get("header", "off").lower())) is None:
        raise Refusal("22023", "The option HEADER is true or false.")
    if options.get("encoding", "utf8").lower().replace("-", "") != "utf8":
        raise Refusal("0A000", "COPY writes only the encoding UTF8.")
    is_csv, quote = format_ == "csv", options.get("quote", '"')
    delimiter, null = options.get("delimiter", "," if is_csv else "\t"), options.get("null", "" if is_csv else "\\N")
    copy = Copy(query(text), format_, has_header, delimiter, null, quote, options.get("escape", quote), quoted)
    if not all(len(each) == 1 and each.isascii() and each not in "\r\n" for each in (delimiter, quote, copy.escape)):
        raise Refusal("22023", "DELIMITER, QUOTE and ESCAPE are each one ASCII character, and not a line break.")
    if delimiter == quote if is_csv else re.match(r"[\\.a-z0-9]", delimiter):
        raise Refusal("22023", f'The delimiter cannot be "{delimiter}".')
    if set(null) & {delimiter, "\r", "\n", quote if is_csv else ""}:
        raise Refusal("22023", "The text for NULL cannot hold the delimiter, the quote or a line break.")
    return copy


def _options(words: Words) -> tuple[dict[str, str], tuple[str, ...]]:
    """In parentheses or, as before PostgreSQL 9, without."""
    options, quoted = dict[str, str](), tuple[str, ...]()
    words.accept("with")
    is_listed = bool(words.accept("("))
    while not words.accept(")") if is_listed else words.peek().text:
        words.accept(",")
        if words.accept("force quote", "force_quote"):
            options["force_quote"], quoted = "", ("*",) if words.accept("*") else _names(words)
        elif format_ := words.accept("csv", "binary"):
            options["format"] = format_
        elif (name := words.name()) == "header" and (not is_listed or words.peek().text in (",", ")")):
            options[name] = "on"
        else:
            words.accept("as")
            options[name] = words.take("word", "name", "string", "number").value
    return options, quoted


def _names(words: Words) -> tuple[str, ...]:
    is_listed, names = words.accept("("), [words.name()]
    while words.accept(","):
        names.append(words.name())
    if is_listed:
        words.expect(")")
    return tuple(names)


def copied(copy: Copy, rows: Rows, zone: str) -> Iterator[bytes | memoryview]:
    """The messages of the copy, with one for each row."""
    names, is_binary = [column.name for column in rows.columns], copy.format == "binary"
    if unknown := sorted({*copy.quoted} - {"*", *names}):
        raise Refusal("42703", f'FORCE_QUOTE names "{unknown[0]}", which is not a column of the result.')
    codecs = rows.codecs([is_binary], zone)
    yield message(b"H", struct.pack(f"!bh{len(names)}h", is_binary, len(names), *[is_binary] * len(names)))
    if copy.has_header:
        yield _lines(copy, [pa.array([name], pa.binary()) for name in names], [False] * len(names))
    # Clients expect the signature in one message with what follows it.
    signature = _SIGNATURE
    for batch in rows.take(None):
        columns = framing.encoded(batch, codecs)
        if is_binary:
            tuples = bytes(framing.tuples(b"d", columns))
            first = 1 + int.from_bytes(tuples[1:5])
            yield message(b"d", signature + tuples[5:first]) + tuples[first:]
            signature = b""
        else:
            yield _lines(copy, columns, [name in copy.quoted or "*" in copy.quoted for name in names])
    if is_binary:
        yield message(b"d", signature + INT16.pack(-1))
    yield message(b"c")


def _lines(copy: Copy, columns: Sequence[pa.Array], quoted: Sequence[bool]) -> memoryview:
    pieces: list[pa.Array | bytes] = []
    for values, is_quoted in zip(columns, quoted, strict=True):
        field = _csv(copy, values, is_quoted, len(columns)) if copy.format == "csv" else _escaped(copy, values)
        pieces += [field.fill_null(copy.null.encode(errors="replace")), copy.delimiter.encode()]
    return framing.framed(b"d", *pieces[:-1], b"\n")


def _escaped(copy: Copy, values: pa.Array) -> pa.Array:
    escapes = {"\\": "\\", copy.delimiter: copy.delimiter} | {control: letter for letter, control in CONTROLS.items()}
    data = bytes(values.buffers()[2] or b"")
    for special, letter in escapes.items():
        if special.encode() in data:
            values = pc.replace_substring(values, special, f"\\{letter}")
    return values


def _csv(copy: Copy, values: pa.Array, is_quoted: bool, width: int) -> pa.Array:
    needs_quotes = pc.equal(values, pa.scalar(copy.null.encode(errors="replace")))
    data = bytes(values.buffers()[2] or b"")
    for special in (each for each in (copy.delimiter, copy.quote, "\r", "\n") if each.encode() in data):
        needs_quotes = pc.or_(needs_quotes, pc.match_substring(values, special))
    if width == 1:
        # Alone on a line, this would end the data.
        needs_quotes = pc.or_(needs_quotes, pc.equal(values, pa.scalar(b"\\.")))
    if not is_quoted and not needs_quotes.true_count:
        return values
    inner = values
    for special in dict.fromkeys((copy.escape, copy.quote)):
        inner = pc.replace_substring(inner, special, copy.escape + special)
    enclosed = joined(copy.quote.encode(), inner, copy.quote.encode())
    return enclosed if is_quoted else pc.if_else(needs_quotes, enclosed, values)
