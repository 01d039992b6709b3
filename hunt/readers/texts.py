"""Damages a text by its tokens, and a file by its bytes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from random import Random

# fmt: off
ODD_TEXTS = (
    "", " ", ".", "..", "a.", ".a", "a..b", "a.b.c.d.e", "*", "'", '"', "`", "\\", "\n", "\t", "\0", "\x7f", "%", "%s",
    "{", "{}", "{0}", "{year}", "${", "${UNSET_BY_THE_HUNT}", "$1", "?", "#", "/*", "--", ";", ":", "@", "[", "(", ")",
    "é", "e\u0301", "ß", "İ", "\u017f", "٣", "²", "\u00a0", "\u202e", "\ufeff", "😀", "select", "NULL", "temp", "main",
    "step_1", "rowid", "0", "-1", "1e999", "9" * 40, "9" * 5000, "x" * 300, "x" * 20_000, "a." * 400 + "a",
)
_WORDS = (
    "SELECT", "FROM", "WHERE", "AND", "OR", "NOT", "IN", "IS", "NULL", "DISTINCT", "ALL", "AS", "GROUP BY", "ORDER BY",
    "HAVING", "QUALIFY", "LIMIT", "OFFSET", "UNION", "EXCEPT", "EXPLAIN", "DESCRIBE", "SUMMARIZE", "PIVOT", "OVER ()",
    "MATCH", "ESCAPE", "BETWEEN", "DESC", "COLLATE nocase", "::INT", "::TEXT", "[1]", ".*", "#1", "COLUMNS(*)", "->",
    "(", ")", "[", "]", "{", "}", ",", ".", ":", "!", "=", "<", "+", "*", "?", "?0", "$1", "$a", "$$", "\ud800",
)
# fmt: on
_NUMBERS = ("0", "1", "2", "-1", "1.5", "1e400", "007", str(2**31), str(2**63), str(2**127), "9" * 5000)
_WRAPPINGS = (("(", ")"), ("NOT ", ""), ("sum(", ")"), ("[", "]"), ("(SELECT ", ")"), ("coalesce(", ", NULL)"))
_TOKEN = re.compile(r"""\s+|\w+(?:[.:]\w+)*|"[^"\n]*"|'[^'\n]*'|.""", re.DOTALL)
_BYTES = (b"\0", b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xef\xbb\xbf", b"\r", b"\n", b"\x1a", b"\\", b"&", b"<", b'"')


def tokens(text: str) -> list[str]:
    """Splits a text into tokens. A path such as `GSDB:Gene.name` is one token."""
    return _TOKEN.findall(text)


def many(random: Random) -> int:
    """A number of repetitions: mostly a few, and now and then enough to overflow a parser's stack."""
    return random.choices((2, 3, 70, 300, 3000), (60, 30, 3, 2, 5))[0]


class Tokens:
    """Mostly replaces a token by one of the same sort from the valid texts, so that the damage gets past the parser."""

    def __init__(self, valid: Sequence[str]) -> None:
        self._texts = [tokens(text) for text in valid]
        self._sorts: dict[str, list[str]] = defaultdict(list)
        for token in dict.fromkeys(token for text in self._texts for token in text):
            self._sorts[_sort(token)].append(token)
        self._sorts["number"] += _NUMBERS
        self._names = sorted({name for text in valid for name in re.findall(r"\w+", text) if not name.isupper()})

    def damaged(self, text: str, random: Random) -> str:
        parts = tokens(text) or [""]
        way = random.choices(range(9), (12, 5, 2, 2, 1, 3, 1, 2, 1))[0]
        spared = ("blank", "sign", "keyword") if way in (0, 1, 7) and random.randrange(5) else ("blank",)
        start = random.choice([place for place, part in enumerate(parts) if _sort(part) not in spared] or [0])
        end, token = start + random.choice((1, 1, 2, 4, 8)), parts[start]
        match way:
            case 0:
                parts[start] = random.choice(self._sorts[_sort(token)] or [token])
            case 1:
                parts[start] = self._within(token, random)
            case 2:
                del parts[start:end]
            case 3:
                parts.insert(start, f" {random.choice(_WORDS)} ")
            case 4:
                parts[start:end] *= many(random)
            case 5:
                other = random.choice(self._texts)
                at = random.choice([place for place, it in enumerate(other) if it == token] or range(len(other)))
                parts[start:] = other[at:]
            case 6:
                parts[start] = random.choice(ODD_TEXTS)
            case 7:
                (opening, closing), depth = random.choice(_WRAPPINGS), many(random) - 1
                parts[start] = opening * depth + token + closing * depth
            case 8:
                del parts[start:]
        return "".join(parts)

    def _within(self, token: str, random: Random) -> str:
        """Changes one name of a path, or one word of a quoted text."""
        if not (words := list(re.finditer(r"\w+", token))):
            return token * 2
        word, name, odd = random.choice(words), random.choice(self._names), random.choice(ODD_TEXTS)
        longer = word[0] + f".{name}" * (many(random) - 1)
        new = random.choice((name, name, longer, longer, word[0].swapcase(), odd, f'"{odd}"', f"`{odd}`"))
        return token[: word.start()] + new + token[word.end() :]


def damaged_bytes(data: bytes, random: Random) -> bytes:
    at = random.randrange(len(data) + 1)
    match random.randrange(5):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + random.randbytes(1) + data[at + 1 :]
        case 2:
            return data[:at] + random.choice(_BYTES) + data[at:]
        case 3:
            return data.replace(b"\n", random.choice((b"\r\n", b"\r", b"")))
    return data.decode(errors="replace").encode(random.choice(("utf-8-sig", "utf-16", "utf-32", "cp1252")), "replace")


def _sort(token: str) -> str:
    if token[:1].isdigit():
        return "number"
    if token[:1].isalpha():
        return "keyword" if token.isupper() else "path" if re.search("[.:]", token) else "name"
    return "text" if token[:1] in "'\"" and len(token) > 1 else "blank" if token.isspace() else "sign"
