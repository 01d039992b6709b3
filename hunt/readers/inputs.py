"""Generates a damaged input for a reader from a seed."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from hunt.readers import samples
from hunt.readers.documents import Documents
from hunt.readers.elements import Elements
from hunt.readers.texts import Tokens, damaged_bytes

VALID: dict[str, Mapping[str, Sequence[str]]] = {
    "opm": dict.fromkeys(samples.OPM, ()),
    "conceptual": dict.fromkeys(samples.CONCEPTUAL, ()),
    "federation": samples.FEDERATIONS,
    "annotation": samples.ANNOTATIONS,
    "costs": {samples.COSTS: (samples.COSTED,)},
    "sources.xml": samples.UNITY_SOURCES,
    "xspec": samples.XSPECS,
}
"""For each reader, its valid texts, and the queries that make Plait use such a file."""
QUERY_READERS = ("opm", "conceptual")


@dataclass(frozen=True)
class Input:
    reader: str
    data: bytes
    query: str = ""
    """The query to run once Plait has read the file."""


def drawn(reader: str, seed: int) -> Input:
    random = Random(f"{reader} {seed}")
    text, queries = random.choice(list(VALID[reader].items()))
    query, share = random.choice(queries or [""]), random.random()
    if reader in QUERY_READERS or share < 0.15:
        for _ in range(random.choice((1, 1, 1, 2, 3))):
            text = _tokens(reader).damaged(text, random)
        return Input(reader, text.encode(errors="surrogatepass"), query)
    if share < 0.25:
        return Input(reader, damaged_bytes(text.encode(), random), query)
    damaged = _structure(reader).damaged(text, random)
    return Input(reader, damaged if isinstance(damaged, bytes) else damaged.encode(errors="surrogatepass"), query)


@functools.cache
def _tokens(reader: str) -> Tokens:
    return Tokens(list(VALID[reader]))


@functools.cache
def _structure(reader: str) -> Documents | Elements:
    valid = list(VALID[reader])
    return Elements(valid) if valid[0].startswith("<") else Documents(valid, is_json=reader == "costs")
