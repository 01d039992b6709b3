"""Finds the tags of a large XML part with NumPy, which is several times as fast as a parser that calls Python for each.

That works on plain XML, in which every `<` begins a tag. Any other XML is first rewritten by a real parser.
"""

import io
import re
from collections.abc import Callable, Iterator
from typing import IO, TypeVar
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plait.sources.files.workbooks.cells import Array, flags

_Result = TypeVar("_Result")
_FIRST_BYTES, _CHUNK_BYTES = 1 << 16, 1 << 20
_START = re.compile(rb"""(?:\xef\xbb\xbf)?(?:<\?xml\s(?![^>]*encoding=["'](?!(?i:utf-8)))[^>]*>)?\s*<([\w.-]+:)?\w""")
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'", "\r\n": "\n", "\r": "\n"}
_ENTITY = re.compile(rf"{'|'.join(_ENTITIES)}|&#(x[0-9a-fA-F]+|[0-9]+);")
_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")
"""UTF-16 code units, for what XML cannot hold. `_x005F_` is the underscore of a text that looks like one."""


class _NotPlain(Exception):
    """The XML has a comment, a CDATA section, an attribute in single quotes, or another encoding than UTF-8."""


class Tags:
    """The tags in a piece of XML. Each is known by its number, so a tag's children have the numbers that follow it."""

    def __init__(self, xml: bytes, prefix: bytes) -> None:
        self.xml, self._prefix = xml, prefix
        # The padding ends the last tag's content, and lets a name be compared beyond the end.
        self._bytes = np.frombuffer(xml + b"<" + b" " * (len(prefix) + 16), np.uint8)
        self._starts = self._find("<")
        self._initials = self._bytes[self._starts + 1]
        if (self._initials == ord("!")).any():
            raise _NotPlain

    def named(self, name: str) -> Array:
        """The start tags of this name."""
        whole = self._prefix + name.encode()
        found = np.flatnonzero(self._initials == whole[0])
        for place, letter in enumerate(whole[1:], 2):
            found = found[self._bytes[self._starts[found] + place] == letter]
        after = self._bytes[self._starts[found] + len(whole) + 1]
        return found[(after <= ord(" ")) | (after == ord("/")) | (after == ord(">"))]  # type: ignore[no-any-return]

    def attributes(self, tags: Array, names: str) -> list[pa.Array]:
        """For each name of one letter, the values that the tags give it. The tags must have no text of their own."""
        signs, quotes = self._find("="), self._find('"')
        owners = np.searchsorted(self._starts[tags], signs) - 1
        is_inside = signs < np.append(self._starts[tags + 1], 0)[owners]
        signs, owners = signs[is_inside], owners[is_inside]
        if (self._bytes[signs + 1] != ord('"')).any() or (self._bytes[signs - 1] <= ord(" ")).any():
            raise _NotPlain
        letters = np.where(self._bytes[signs - 2] <= ord(" "), self._bytes[signs - 1], 0)
        ends = quotes[np.searchsorted(quotes, signs + 2)]
        chosen = (letters == ord(name) for name in names)
        return [self._between(signs[each] + 2, ends[each], owners[each], len(tags)) for each in chosen]

    def contents(self, parents: Array, tags: Array) -> pa.Array:
        """For each parent, the joined texts of those of `tags` that are within it, or NULL if there are none."""
        closers = self._find(">")
        ends = self._starts[tags + 1]
        begins = closers[np.searchsorted(closers, self._starts[tags])] + 1
        begins = np.where(self._bytes[begins - 2] == ord("/"), ends, begins)
        return self._between(begins, ends, np.searchsorted(parents, tags) - 1, len(parents))

    def texts(self, parents: Array) -> pa.Array:
        """The string in each parent, without its phonetic guide. It may have several runs, each in its own font."""
        runs = self.named("t")
        return self.contents(parents, runs[~np.isin(runs - 1, self.named("rPh"))])

    def _find(self, character: str) -> Array:
        return np.flatnonzero(self._bytes == ord(character))

    def _between(self, begins: Array, ends: Array, owners: Array, count: int) -> pa.Array:
        """For each of `count` owners, its joined stretches of the XML."""
        if not len(owners):
            return pa.nulls(count, pa.large_string())
        bounds = pa.py_buffer(np.column_stack([begins, ends]).astype(np.int64))
        every = pa.Array.from_buffers(pa.large_string(), 2 * len(ends) - 1, [None, bounds, pa.py_buffer(self._bytes)])
        stretches = every.take(np.arange(0, len(every), 2))
        # An owner's stretches lie side by side in the new array, so dropping the offsets between them joins them.
        _, offsets, data = stretches.buffers()
        counts = np.bincount(owners, minlength=count)
        joined = np.frombuffer(offsets, np.int64, len(ends) + 1)[np.append(0, np.cumsum(counts))]
        valid = np.packbits(counts > 0, bitorder="little")
        return pa.Array.from_buffers(pa.large_string(), count, [pa.py_buffer(valid), pa.py_buffer(joined), data])


def scan(opened: Callable[[], IO[bytes]], item: str, read: Callable[[Iterator[Tags]], _Result]) -> _Result:
    """Calls `read` with the pieces of a part, each of which ends after a whole element named `item`."""
    try:
        with opened() as xml:
            return read(_pieces(xml, item))
    except _NotPlain:
        with opened() as xml:
            return read(_pieces(io.BytesIO(ElementTree.canonicalize(from_file=xml).encode()), item))


def _pieces(xml: IO[bytes], item: str) -> Iterator[Tags]:
    rest = xml.read(_FIRST_BYTES)
    if (start := _START.match(rest)) is None:
        raise _NotPlain
    prefix = start[1] or b""
    end = b"</%s%s>" % (prefix, item.encode())
    while True:
        whole, found, rest = rest.rpartition(end)
        if found:
            yield Tags(whole, prefix)
        if not (more := xml.read(max(_CHUNK_BYTES, len(rest)))):
            break
        rest += more
    if not re.search(rb"(?:</(?:[\w.-]+:)?(?:worksheet|sst)\s*|sst\b[^<]*/)>\s*\Z", rest):
        raise ValueError("a part is cut off")
    yield Tags(rest, prefix)


def unescaped(texts: pa.Array) -> pa.Array:
    """The texts without the escapes of XML, and without those that Excel adds."""
    texts.validate(full=True)
    if not (is_escaped := flags(pc.match_substring_regex(texts, "[&\r]|_x"))).any():
        return texts
    plain = [_ESCAPES.sub(_utf16, _ENTITY.sub(_entity, text)) for text in texts.filter(is_escaped).to_pylist()]
    return pc.replace_with_mask(texts, is_escaped, pa.array(plain, texts.type))


def _entity(entity: re.Match[str]) -> str:
    if (code := entity[1]) is None:
        return _ENTITIES[entity[0]]
    return chr(int(code[1:], 16) if code[0] == "x" else int(code))


def _utf16(escapes: re.Match[str]) -> str:
    return bytes.fromhex(re.sub("[_x]", "", escapes[0])).decode("utf-16-be", "replace")
