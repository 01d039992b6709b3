"""Checks the names that an annotation gives, whichever format it has."""

import functools
import re
from collections.abc import Sequence

from plait import errors
from plait.algebra.tables import fold
from plait.catalog import entries
from plait.frontends.concepts.declarations import Term
from plait.frontends.concepts.grammar import composed

_WORD = r"[^\s.#\x00-\x1f](?:[^.#\x00-\x1f]*[^\s.#\x00-\x1f])?"
_CONCEPT, _ATTRIBUTE = re.compile(_WORD), re.compile(rf"({_WORD})\.({_WORD}(?:\.{_WORD})*)")


def attribute(value: object, place: str) -> tuple[str, str]:
    """Splits an attribute's name into its concept and the rest."""
    if not isinstance(value, str) or not (parts := _parts(value)):
        raise entries.wrong(place, 'a concept and an attribute, such as "Customer.Name"', value)
    return parts


@functools.lru_cache(maxsize=4096)
def _parts(name: str) -> tuple[str, str] | None:
    match = _ATTRIBUTE.fullmatch(composed(name))
    return match and (match[1], match[2])


def concept(value: object, place: str) -> str:
    if not isinstance(value, str) or not _CONCEPT.fullmatch(value):
        raise entries.wrong(place, 'a concept, such as "Customer"', value)
    return composed(value)


def scope(value: object, place: str) -> str:
    return plain(entries.text(value, place))


def plain(name: str) -> str:
    """Normalizes Unicode and white space, so that two scopes that look the same are equal."""
    return " ".join(composed(name).split())


def columns(value: object, place: str) -> tuple[str, ...]:
    expected = 'a list of one or more columns, such as ["id"]'
    found = entries.texts(entries.listed(value), place, expected, may_be_empty=False)
    if len({*map(fold, found)}) < len(found):
        raise entries.mistake(place, "names a column twice.")
    return found


def distinct(terms: Sequence[Term], place: str) -> None:
    if len({each.name.lower() for each in terms}) == len({each.column.lower() for each in terms}) == len(terms):
        return
    by_name: dict[str, Term] = {}
    by_column: dict[str, Term] = {}
    for term in terms:
        if (other := by_name.setdefault(fold(term.name), term)) is not term:
            raise errors.ProgrammingError(
                f'Both "{other.column}" and "{term.column}" are named "{term.name}" in {place}. Rename one.'
            )
        if by_column.setdefault(fold(term.column), term) is not term:
            raise errors.ProgrammingError(f'The column "{term.column}" stands twice in {place}. Remove one.')
