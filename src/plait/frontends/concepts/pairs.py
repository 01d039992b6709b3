"""The SQL that chains identity tables into one row for each object, with its key in every space."""

from plait.algebra import types
from plait.embedded import quote_name, quote_text
from plait.frontends.concepts.grammar import spelled
from plait.frontends.concepts.graph import Pairing, Population
from plait.frontends.concepts.holdings import HIDDEN, KeySpace

_SMALL_INTEGERS = ("TINYINT", "UTINYINT", "SMALLINT", "USMALLINT", "INTEGER", "UINTEGER")


def paired_keys(population: Population, concept: str, names: list[str]) -> str:
    """A query whose columns have the given names, one for each place in the population's identity.

    Rows are merged on one space after the other. One round is enough: once a key stands in a single row, merging
    keeps it there. Two different keys of one space in a merged row are a contradiction.
    """
    columns = {space: [quote_name(names[place]) for place in population.places(space)] for space in population.widths}
    everything = ", ".join(map(quote_name, names))
    sql = " UNION ALL ".join(_rows(population, each, columns) for each in population.pairings)
    tables = " and ".join(dict.fromkeys(".".join(each.through) for each in population.pairings))
    for space, key in columns.items():
        items = [each if each in key else f"min({each}) AS {each}" for each in map(quote_name, names)]
        checks = [
            f"WHEN count(DISTINCT row({', '.join(theirs)})) FILTER (WHERE {theirs[0]} IS NOT NULL) > 1 THEN error("
            f"concat({quote_text(f'The pairs in {tables} contradict each other: {concept} ')}, {_shown(key)}, "
            f"{quote_text(f' of {_called(space)} is both ')}, min({_shown(theirs)}) FILTER (WHERE {theirs[0]} IS NOT "
            f"NULL), ' and ', max({_shown(theirs)}), {quote_text(f' of {_called(other)}. Remove one pair.')}))"
            for other, theirs in columns.items()
            if other != space
        ]
        sql = (
            f"SELECT {', '.join(items)} FROM ({sql}) "
            f"GROUP BY {', '.join(key)}, CASE WHEN {key[0]} IS NULL THEN row({everything}) END "
            f"HAVING CASE {' '.join(checks)} ELSE true END"
        )
    return sql


def paired_columns(population: Population, pairing: Pairing, space: KeySpace) -> list[str]:
    """The SQL for a space's key in an identity table."""
    values = [spelled(each) for each in pairing.columns.get(space, ())] or ["NULL"] * population.widths[space]
    typed = zip(values, _key_types(population, space), strict=True)
    return [f"CAST({value} AS {type_})" if type_ else value for value, type_ in typed]


def _key_types(population: Population, space: KeySpace) -> list[str | None]:
    """The types of a space's key, where its tables agree. Pairs are cast to them, so they group with their objects."""
    found = ([each.type_of(name) for name in sorted(each.key)] for each in population.held_in(space))
    widened = [{types.BIGINT if it in _SMALL_INTEGERS else it for it in each} for each in zip(*found, strict=True)]
    return [each.pop() if len(each) == 1 else None for each in widened] or [None] * population.widths[space]


def _rows(population: Population, pairing: Pairing, columns: dict[KeySpace, list[str]]) -> str:
    items = []
    for space, names in columns.items():
        values = paired_columns(population, pairing, space)
        if len(values) > 1:
            whole = " AND ".join(f"{each} IS NOT NULL" for each in values)
            values = [f"CASE WHEN {whole} THEN {each} END" for each in values]
        items += [f"{value} AS {name}" for value, name in zip(values, names, strict=True)]
    return f"SELECT {', '.join(items)} FROM {'.'.join(map(spelled, pairing.through))}"


def _shown(key: list[str]) -> str:
    return f"concat_ws(', ', {', '.join(key)})"


def _called(space: KeySpace) -> str:
    return space.scope.removeprefix(HIDDEN)
