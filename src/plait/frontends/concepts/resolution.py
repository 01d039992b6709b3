"""The aggregates that settle an attribute from the rows of one object, and that tell where it came from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from plait import errors
from plait.algebra.tables import fold
from plait.embedded import quote_name, quote_text
from plait.frontends.concepts.declarations import Rule
from plait.frontends.concepts.holdings import HIDDEN
from plait.frontends.concepts.rows import Rows, Value

HOLDER = f"{HIDDEN}holder"
"""The column that numbers the holdings of a population, in the order of their sources' names."""
_HOLDER = quote_name(HOLDER)


def picks_a_version(rule: Rule) -> bool:
    """Whether the resolved value is always one that a source holds."""
    return rule.aggregate in (None, "min", "max")


def inputs(rule: Rule, rows: Rows) -> dict[str, Value]:
    """The columns by which a rule ranks one holding's rows."""
    source, columns = fold(rows.holding.site.source), {}
    if rule.overrides:
        keys = [each.key for each in rule.overrides if fold(each.source) == source]
        columns[_column(rule, "overridden")] = Value(f"coalesce({_is_among(rows, keys)}, false)", "BOOLEAN")
    if rule.latest is not None:
        columns[_column(rule, "latest")] = rows.value(fold(rule.latest))
    if rule.prefer:
        columns[_column(rule, "preference")] = Value(str([*map(fold, rule.prefer), source].index(source)), "INTEGER")
    return columns


def winner(rule: Rule, columns: Sequence[str], required: Sequence[str], favoured: str | None = None) -> list[str]:
    """Aggregates for the values of the best row that has the `required` columns. `favoured` outranks the rule."""
    names = [*map(quote_name, columns)]
    if rule.aggregate is not None:
        if len(names) > 1:
            raise errors.ProgrammingError(f'[resolve] cannot aggregate the reference "{rule.name}". Use "prefer".')
        return [f"{rule.aggregate}({names[0]})"]
    order = [f"{quote_name(favoured)} DESC"] if favoured else []
    order += [f"{quote_name(_column(rule, 'overridden'))} DESC"] if rule.overrides else []
    order += [f"{quote_name(_column(rule, 'latest'))} DESC NULLS LAST"] if rule.latest is not None else []
    order += [quote_name(_column(rule, "preference"))] if rule.prefer else []
    present = " AND ".join(f"{quote_name(each)} IS NOT NULL" for each in required)
    return [f"first({name} ORDER BY {', '.join((*order, _HOLDER, *names))}) FILTER (WHERE {present})" for name in names]


def over_holders(rule: Rule, column: str, holders: Iterable[int]) -> str:
    """The rule's aggregate over one version for each holding, however many of its rows repeat the object."""
    found = ", ".join(f"min({quote_name(column)}) FILTER (WHERE {_HOLDER} = {holder})" for holder in holders)
    return f"list_aggregate([{found}], '{rule.aggregate}')"


def provenance(rule: Rule, column: str, resolved: str, places: Mapping[int, str]) -> str:
    """The places that hold the resolved value, or that went into it."""

    def supplied(holder: int) -> str:
        rows = f"({quote_name(column)}) FILTER (WHERE {_HOLDER} = {holder})"
        return f"list_contains(list{rows}, {resolved})" if picks_a_version(rule) else f"count{rows} > 0"

    found = _present(f"CASE WHEN {supplied(holder)} THEN {quote_text(place)} END" for holder, place in places.items())
    return f"CAST({found} AS VARCHAR[])"


def versions(column: str, sources: Mapping[int, str]) -> str:
    """A map with an entry for each source that holds the object and has the attribute."""
    holders = defaultdict(list)
    for holder, source in sources.items():
        holders[source].append(str(holder))
    name, entries = quote_name(column), []
    for source, numbers in holders.items():
        theirs = f"{_HOLDER} IN ({', '.join(numbers)})"
        value = f"first({name} ORDER BY {_HOLDER}, {name}) FILTER (WHERE {theirs} AND {name} IS NOT NULL)"
        entries.append(f"CASE WHEN bool_or({theirs}) THEN {{'key': {quote_text(source)}, 'value': {value}}} END")
    return f"map_from_entries({_present(entries)})" if entries else "MAP {}"


def _present(items: Iterable[str]) -> str:
    return f"list_filter([{', '.join(items)}], lambda item: item IS NOT NULL)"


def _column(rule: Rule, purpose: str) -> str:
    return f"{HIDDEN}{purpose} {rule.name}"


def _is_among(rows: Rows, keys: Sequence[Sequence[str]]) -> str:
    """A test for the rows with these keys. They are given as text, which DuckDB converts to their columns' types."""
    columns = [rows.value(name).sql for name in rows.holding.key]
    if len(columns) == 1 and keys:
        return f"{columns[0]} IN ({', '.join(quote_text(key[0]) for key in keys)})"
    equal = (" AND ".join(f"{a} = {quote_text(b)}" for a, b in zip(columns, key, strict=True)) for key in keys)
    return " OR ".join(equal) or "false"
