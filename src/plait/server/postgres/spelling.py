"""Respells the words and literals of PostgreSQL's SQL that DuckDB's parser would refuse or misread."""

import re

from plait.algebra.tables import fold
from plait.embedded import quote_name, quote_text
from plait.server.sqlstate import Refusal

_PIECE = re.compile(
    r"""
      (?P<comment> --[^\r\n]* | /\* )
    | [eE]'(?P<escaped> (?: [^'\\]++ | '' | \\. )*+ )'
    | [uU]&(?P<unicode> '(?: [^']++ | '' )*+' | "(?: [^"]++ | "" )*+" )
    | [nN]?(?P<text> '(?: [^']++ | '' )*+' )
    | "(?: [^"]++ | "" )*+"
    | (?P<dollar> \$ (?: [^\W\d]\w* )? \$ ) .*? (?: (?P=dollar) | \Z )
    | (?P<zoned> timestamp \s* \( \s* (?P<digits>\d) \s* \) \s* with \s+ time \s+ zone \b )
    | (?P<word> [^\W\d][\w$]* )
    | ->> | ::
    | (?P<arrow> -> | \#>>? )
    | \S
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(r"''|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL)
_UNICODE_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{4})|\+([0-9a-fA-F]{6})|\\)")
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
ARROWS = {"->": "->", "#>": "~>", "#>>": "~>>"}
"""JSON's operators, with the names under which they parse. DuckDB's own `->` binds less tightly than `=`."""


def respelled(sql: str) -> str | None:
    """None for an OPM query, which is told by the colon of `Source:Class`."""
    pieces, position, previous, brackets = [], 0, "", 0
    while match := _PIECE.search(sql, position):
        pieces.append(sql[position : match.start()])
        piece, position = match[0], match.end()
        if match["comment"]:
            position = _end_of_comment(sql, position) if piece == "/*" else position
            pieces.append(" ")
            continue
        brackets += (piece in "[{") - (piece in "]}")
        if piece == ":" and not brackets and re.search(r"[\w`]:[^\s\d=]", sql[position - 2 : position + 1]):
            return None
        pieces.append(_respelled(match, previous))
        previous = fold(piece)
    return "".join(pieces).strip()


def _respelled(match: re.Match[str], previous: str) -> str:
    piece = match[0]
    if match["word"]:
        if previous in ("from", "join") and fold(piece) == "only":
            return ""
        # The tree does not tell whether an alias had quotes.
        return fold(piece) if previous == "as" else piece
    if match["zoned"]:
        return f"timestamptz({match['digits']})"
    if match["arrow"]:
        return piece if previous in (".", "(") else f" OPERATOR(pg_catalog.{ARROWS[piece]}) "
    try:
        if match["escaped"] is not None:
            return quote_text(_unescaped(match["escaped"]))
        if quoted := match["unicode"]:
            text = _UNICODE_ESCAPE.sub(
                lambda it: chr(int(it[1] or it[2] or "5c", 16)), quoted[1:-1].replace(quoted[0] * 2, quoted[0])
            )
            return (quote_text if quoted[0] == "'" else quote_name)(_joined(text))
    except ValueError:
        raise Refusal("22021", f"The escapes in {piece[:60]} do not spell text in UTF-8.") from None
    return match["text"] or piece


def _end_of_comment(sql: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, position):
        if not (depth := depth + (1 if edge[0] == "/*" else -1)):
            return edge.end()
    raise Refusal("42601", "A comment that begins with /* has no end.")


def _unescaped(body: str) -> str:
    """An octal or a hexadecimal escape stands for a byte, and any other for a character."""
    data, position = bytearray(), 0
    for match in _ESCAPE.finditer(body):
        octal, hexadecimal, short, long, other = match.groups()
        data += body[position : match.start()].encode()
        if octal or hexadecimal:
            data.append(int(octal, 8) if octal else int(hexadecimal, 16))
        else:
            character = chr(min(int(short or long, 16), 2**21)) if short or long else _CONTROLS.get(other, other or "'")
            data += character.encode(errors="surrogatepass")
        position = match.end()
    return _joined((data + body[position:].encode()).decode(errors="surrogatepass"))


def _joined(text: str) -> str:
    """Makes one character of each pair of surrogates."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16")
