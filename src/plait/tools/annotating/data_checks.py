"""The queries by which `plait check` finds faults that only the data can show, such as a repeated key."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.holdings import Holding, Site, hidden, is_link
from plait.frontends.concepts.pairs import paired_keys
from plait.frontends.concepts.references import ForeignKey
from plait.frontends.concepts.rows import Rows, Value, is_present


class DataCheck(NamedTuple):
    sql: str
    """A query that returns no row if all is well."""
    complaint: Callable[[str], str]
    """Makes the message for a value that the query returns."""


def key_checks(graph: Graph) -> Iterator[DataCheck]:
    """Checks that keys without a primary key are unique, and that identity pairs do not contradict each other."""
    for concept in (each for each in graph.holdings if each not in graph.faults and not is_link(each)):
        for holding in graph.holdings[concept]:
            with contextlib.suppress(errors.Error):
                yield from _repeated_key(graph, holding)
        for population in (each for each in graph.populations[concept] if each.pairings):
            pairs = paired_keys(population, graph.names[concept], [f"key {n}" for n in range(population.width)])
            yield DataCheck(f"SELECT count(*) FROM ({pairs}) HAVING count(*) < 0", str)


def link_checks(graph: Graph) -> Iterator[DataCheck]:
    """Checks that a link's target is unique, where no key guarantees it. Conceptual queries assume that it is."""
    for owner, keys in graph.linked.keys.items():
        yield from (_repeated_target(owner.site, it) for it in keys if not _is_key(it) and owner.site.query is None)


def _repeated_key(graph: Graph, holding: Holding) -> Iterator[DataCheck]:
    site, terms = holding.site, [holding.fields[name] for name in holding.key]
    primary = {*map(fold, site.table.primary_key if site.table else ())}
    if holding.is_repeated or not terms or (primary and primary <= {fold(it.column) for it in terms if not it.value}):
        return
    yield DataCheck(
        _first_repeated(site, Rows(graph, holding).key()),
        lambda value: str(site.error(f'gives {site} a key that is not unique: {value} repeats. Correct its "key".')),
    )


def _is_key(key: ForeignKey) -> bool:
    own = key.target.site.key
    return bool(own) and set(key.referenced).issuperset(map(fold, own))


def _repeated_target(owner: Site, key: ForeignKey) -> DataCheck:
    target = key.target.site
    return DataCheck(
        _first_repeated(target, [Value(*target.read(hidden(each))) for each in key.referenced]),
        lambda value: (
            f'The link "{key.role}" of {owner} finds several rows of {target} for {value}, '
            "so a conceptual query that follows it counts an object more than once."
        ),
    )


def _first_repeated(site: Site, key: Sequence[Value]) -> str:
    columns = ", ".join(each.sql for each in key)
    return (
        f"SELECT concat_ws(', ', {columns}) FROM {site.sql} WHERE {is_present(key)} "
        f"GROUP BY {columns} HAVING count(*) > 1 LIMIT 1"
    )
