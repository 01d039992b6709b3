"""What DuckDB's `lower` and `upper` do to each character. Below, `op` is one of those two names.

Both replace single characters, whatever stands beside them, and change nothing when they are applied again. So only a
few characters bear on whether `lower(x)` equals a given text.
"""

import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from plait.embedded import quote_text, scratch

INTO_ASCII = {
    "lower": {"\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}": "i", "\N{KELVIN SIGN}": "k"},
    "upper": {"\N{LATIN SMALL LETTER DOTLESS I}": "I", "\N{LATIN SMALL LETTER LONG S}": "S"},
}
"""The other characters that become ASCII letters."""
_WITH_CASE = (1, 0x2E00), (0xA640, 0xAC00), (0xFB00, 0x11900), (0x16E00, 0x16F00), (0x1E900, 0x1EA00)
"""The ranges of code points that hold all letters with a case."""
_SPELLINGS_IN_ALL, _SPELLINGS_OF_EACH = 1024, 32


def changed(op: str, text: str) -> str:
    if text.isascii():
        return text.lower() if op == "lower" else text.upper()
    return INTO_ASCII[op].get(text) or text.translate(_translation(op))


def origins(op: str, character: str) -> list[str]:
    """The characters that become this one."""
    others = (_origins(op) if not character.isascii() else _ascii_origins(op)).get(character, [])
    return [character, *others] if changed(op, character) == character else others


def bearing_on(op: str, characters: Iterable[str]) -> dict[str, str]:
    """The changes outside ASCII that make or remove one of these characters."""
    found = {each for character in set(characters) for each in (character, *origins(op, character))}
    return {each: result for each in sorted(found) if not each.isascii() and (result := changed(op, each)) != each}


def spellings(op: str, texts: Sequence[str], is_blind_to: Callable[[str], bool]) -> list[str] | None:
    """What a source must seek to find every text that becomes one of these. None if that is too much.

    `is_blind_to` tells whether the source's search takes a character for the one that it becomes.
    """
    choices = {
        character: [character, *others]
        for character in set("".join(texts))
        if (others := [each for each in origins(op, character) if each != character and not is_blind_to(each)])
    }
    doubtful = re.compile(f"([{re.escape(''.join(choices))}])" if choices else "(?!)")
    found: list[str] = []
    most = max(_SPELLINGS_IN_ALL, _SPELLINGS_OF_EACH * len(texts))
    for text in texts:
        if len(pieces := doubtful.split(text)) == 1:
            found.append(text)
            continue
        each_piece = [choices.get(piece) or [piece] for piece in pieces]
        if len(found) + math.prod(map(len, each_piece)) > most:
            return None
        found += map("".join, itertools.product(*each_piece))
    return found


@functools.cache
def _ascii_origins(op: str) -> Mapping[str, list[str]]:
    """These spare most queries the time that it takes to ask DuckDB about every character."""
    return _inverted({**{each: changed(op, each) for each in map(chr, range(128))}, **INTO_ASCII[op]})


@functools.cache
def _origins(op: str) -> Mapping[str, list[str]]:
    return _inverted({chr(code): result for code, result in _translation(op).items()})


def _inverted(changes: Mapping[str, str]) -> Mapping[str, list[str]]:
    found = defaultdict(list)
    for character, result in changes.items():
        if result != character:
            found[result].append(character)
    return dict(found)


@functools.cache
def _translation(op: str) -> Mapping[int, str]:
    """Python's own tables are of another version of Unicode, and turn some letters into several."""
    every = "".join(map(chr, itertools.chain(*itertools.starmap(range, _WITH_CASE))))
    with scratch() as cursor:
        [(results,)] = cursor.execute(f"SELECT {op}({quote_text(every)})").fetchall()
    return {ord(character): result for character, result in zip(every, results, strict=True) if result != character}
