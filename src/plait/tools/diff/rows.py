"""The queries with which DuckDB compares the rows that have been fetched, and presents the differences.

The table `found` has a row for each difference: its `change`, and for a pair `c1`, the key `c1`, or else the values
`c1_0` and `c1_1` with the flag `c1_differs`.
"""

from collections.abc import Iterable, Sequence

from plait.algebra.tables import distinct_names
from plait.embedded import quote_name, quote_text
from plait.tools.diff.columns import Matching, Pair

_T = "t"
FOUND, ODD_KEYS = "found", "odd_keys"
COUNT_ODD_KEYS = (
    "SELECT count(*) FILTER (n0 > 1 AND NOT is_null), count(*) FILTER (n1 > 1 AND NOT is_null), "
    f"CAST(coalesce(sum(n0) FILTER (is_null), 0) AS BIGINT), CAST(coalesce(sum(n1) FILTER (is_null), 0) AS BIGINT) "
    f"FROM {ODD_KEYS}"
)
SOURCE_COLUMNS = (
    ("table", "VARCHAR"),
    ("change", "VARCHAR"),
    *((name, "MAP(VARCHAR, VARCHAR)") for name in ("key", "left", "right")),
)


def odd_keys(matching: Matching, relations: Sequence[str]) -> str:
    """The keys that cannot pair two rows, because they repeat on a side or are NULL."""
    names = _listed(pair.stored for pair in matching.key)
    keys = " UNION ALL ".join(
        f"SELECT {side} AS side, {_listed(f'{it.compared(side, _T)} AS {it.stored}' for it in matching.key)} "
        f"FROM {relation} AS {_T}"
        for side, relation in enumerate(relations)
    )
    is_null = " OR ".join(f"{pair.stored} IS NULL" for pair in matching.key)
    return (
        f"SELECT {names}, count(*) - sum(side) AS n0, sum(side) AS n1, {is_null} AS is_null FROM ({keys}) "
        f"GROUP BY {names} HAVING n0 > 1 OR n1 > 1 OR is_null"
    )


def differences(matching: Matching, relations: Sequence[str], *, has_odd_keys: bool) -> str:
    """Rows are paired by their key where that is possible. All others are compared as bags."""
    if not matching.key:
        return _of_bags(matching, relations)
    if not has_odd_keys:
        return _by_key(matching, relations)

    def joined(kind: str) -> list[str]:
        return [
            f"(SELECT {_T}.* FROM {relation} AS {_T} {kind} JOIN {ODD_KEYS} AS odd ON "
            + " AND ".join(f"{it.compared(side, _T)} IS NOT DISTINCT FROM odd.{it.stored}" for it in matching.key)
            + ")"
            for side, relation in enumerate(relations)
        ]

    return f"{_by_key(matching, joined('ANTI'))} UNION ALL {_of_bags(matching, joined('SEMI'))}"


def counts(matching: Matching) -> str:
    tests = [f"change = '{change}'" for change in ("left_only", "right_only", "changed")]
    tests += [f"{pair.stored}_differs" for pair in matching.others]
    return f"SELECT {_listed(f'count(*) FILTER ({test})' for test in tests)} FROM {FOUND}"


def of_table(matching: Matching) -> str:
    """The result for two tables."""
    items = [("change", "change"), *((pair.stored, pair.names[0]) for pair in matching.key)]
    for pair in matching.others:
        items += [(f"{pair.stored}_{side}", f"{pair.names[0]}_{word}") for side, word in enumerate(("left", "right"))]
    names = distinct_names(name for _, name in items)
    return _in_order(matching, (f"{it} AS {quote_name(name)}" for (it, _), name in zip(items, names, strict=True)))


def of_source(matching: Matching, table: str) -> str:
    """A table's part of the result for two whole sources. A changed row has only the values that differ."""

    def entries(pairs: Sequence[Pair], side: str) -> str:
        items = (
            f"{{'name': {quote_text(it.names[0])}, 'text': CAST({it.stored}{side} AS VARCHAR), "
            f"'shown': change <> 'changed' OR {f'{it.stored}_differs' if side else 'true'}}}"
            for it in pairs
        )
        shown = f"[(it.name, it.text) FOR it IN [{_listed(items)}] IF it.shown]"
        return f"map_from_entries({shown})" if pairs else "CAST(MAP {} AS MAP(VARCHAR, VARCHAR))"

    left, right = (
        f"CASE WHEN change <> '{absent}' THEN {entries(matching.others, side)} END"
        for side, absent in (("_0", "right_only"), ("_1", "left_only"))
    )
    values = quote_text(table), "change", entries(matching.key, ""), left, right
    return _in_order(matching, (f'{it} AS "{name}"' for it, (name, _) in zip(values, SOURCE_COLUMNS, strict=True)))


def _in_order(matching: Matching, items: Iterable[str]) -> str:
    order = [*(pair.stored for pair in matching.key), "change"]
    order += [f"{pair.stored}_{side}" for pair in matching.others[: 0 if matching.key else 1] for side in (0, 1)]
    return f"SELECT {_listed(items)} FROM {FOUND} ORDER BY {_listed(f'{FOUND}.{each}' for each in order)}"


def _by_key(matching: Matching, relations: Sequence[str]) -> str:
    keys = [(pair.compared(0, "l"), pair.compared(1, "r")) for pair in matching.key]
    items = [
        "CASE WHEN r.here IS NULL THEN 'left_only' WHEN l.here IS NULL THEN 'right_only' ELSE 'changed' END AS change"
    ]
    items += [f"coalesce({_listed(both)}) AS {pair.stored}" for pair, both in zip(matching.key, keys, strict=True)]
    tests = ["l.here IS NULL", "r.here IS NULL"]
    for pair in matching.others:
        items += [f"{pair.value(side, alias)} AS {pair.stored}_{side}" for side, alias in enumerate("lr")]
        items.append(f"(l.here AND r.here AND {pair.differs('l', 'r')}) IS TRUE AS {pair.stored}_differs")
        tests.append(pair.differs("l", "r"))
    left, right = (f"(SELECT *, true AS here FROM {relation})" for relation in relations)
    on = " AND ".join(map(" IS NOT DISTINCT FROM ".join, keys))
    return f"SELECT {_listed(items)} FROM {left} AS l FULL JOIN {right} AS r ON {on} WHERE {' OR '.join(tests)}"


def _of_bags(matching: Matching, relations: Sequence[str]) -> str:
    """Equal rows cancel out, and a row is repeated as often as one side has it in excess."""
    converted = [pair for pair in matching.others if not pair.is_plain]
    originals = [f"{pair.stored}_{side}" for pair in converted for side in (0, 1)]
    both = " UNION ALL ".join(
        f"SELECT {1 - 2 * side} AS n, {_listed(f'{it.compared(side, _T)} AS {it.stored}' for it in matching.pairs)}"
        + "".join(
            f", {it.value(side, _T) if at == side else f'CAST(NULL AS {it.types[at]})'} AS {it.stored}_{at}"
            for it in converted
            for at in (0, 1)
        )
        + f" FROM {relation} AS {_T}"
        for side, relation in enumerate(relations)
    )
    names = _listed(pair.stored for pair in matching.pairs)
    kept = "".join(f", any_value({name}) AS {name}" for name in originals)
    excess = f"SELECT CAST(sum(n) AS BIGINT) AS excess, {names}{kept} FROM ({both}) GROUP BY {names} HAVING excess <> 0"
    items = ["CASE WHEN excess > 0 THEN 'left_only' ELSE 'right_only' END AS change"]
    items += [pair.stored for pair in matching.key]
    for pair in matching.others:
        for side, sign in enumerate("><"):
            value = pair.stored if pair.is_plain else f"{pair.stored}_{side}"
            items.append(f"CASE WHEN excess {sign} 0 THEN {value} END AS {pair.stored}_{side}")
        items.append(f"false AS {pair.stored}_differs")
    return f"SELECT {_listed(items)} FROM (SELECT *, unnest(range(abs(excess))) FROM ({excess}))"


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items)
