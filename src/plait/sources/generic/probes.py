"""Learns how a database computes, from statements on constants. What fails or surprises is not sent to it."""

import decimal
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from plait.sources.generic.driver import Spelling
from plait.sources.generic.facts import Facts

Ask = Callable[[str], list[tuple[Any, ...]] | None]
"""Gives the rows of a statement, or None if the database refuses it."""

_MOST = 2**63 - 1
_PUNCTUATION = "it's %% %s :a ? {b} $1 @c -- /* \" ; &d"
_FOREIGN = "é\u4e2d😀"


@dataclass(frozen=True)
class Traits:
    """The defaults are for a database that has passed no probe."""

    compares: bool = False
    """Whether its integers and its logic with NULL are DuckDB's. Nothing is exact otherwise."""
    digits: int = 0
    """The digits of the decimals that it compares exactly."""
    casts_decimals: bool = False
    """Whether a bare literal with a point would be a float."""
    computes: bool = False
    has_booleans: bool = False
    has_dates: bool = False
    timestamp_places: int | None = None
    has_instants: bool = False
    finds_text: bool = False
    has_empty_text: bool = False
    keeps_punctuation: bool = False
    keeps_unicode: bool = False
    has_like: bool = False
    is_bytewise: bool = False
    joins: bool = False
    left_joins: bool = False
    has_subqueries: bool = False
    groups: bool = False
    sums: str = ""
    """`wide` if a sum needs a cast to 38 digits, and `plain` if it either is right or raises an error."""
    has_tuples: bool = False
    limit: str = ""
    orders_nulls: bool = False
    """Whether it has NULLS FIRST and NULLS LAST."""


def learn(ask: Ask, facts: Facts, spelling: Spelling) -> Traits:
    return _Probes(ask, facts, spelling).traits()


class _Probes:
    def __init__(self, ask: Ask, facts: Facts, spelling: Spelling) -> None:
        self._ask, self._facts, self._spelling = ask, facts, spelling

    def traits(self) -> Traits:
        facts, holds = self._facts, self._holds
        a, b = self._table("a", "1", "2", "2", "NULL"), self._table("b", "2", "3", "NULL")
        ordered = f"a.n FROM {a} ORDER BY CASE WHEN a.n IS NULL THEN 1 ELSE 0 END, a.n DESC"
        limits = (it for it in self._spelling.limits if self._gives(it.format(rest=ordered, rows=2), [2], [2]))
        limit = next(limits, "")
        kept = f"SELECT a.n FROM {a} WHERE NOT (a.n IN (1, 3)) AND {2**53 + 1} > {2**53} AND NOT (a.n > 2)"
        if not self._gives(kept, [2], [2]) or self._is_untyped():
            return Traits(limit=limit)
        digits = next((each for each in (38, 18) if self._compares_decimals(each, is_cast=True)), 0)
        text = facts.text.format
        unicode = self._gives(self._select(text(_FOREIGN)), [_FOREIGN])
        finds_text = holds(f"{text('a')} = {text('a')}", f"CAST({text('a')} AS CHAR(3)) = {text('a')}")
        count, least, most = (facts.aggregates.get(name, name) for name in ("count", "min", "max"))
        totals = f"{count}(*), {count}(a.n), {count}(DISTINCT a.n), {least}(a.n), {most}(a.n)"
        groups = self._gives(f"SELECT {totals} FROM {a} WHERE a.n > 5", [0, 0, 0, None, None]) and self._gives(
            f"SELECT {totals} FROM {a} GROUP BY a.n", [1, 1, 1, 1, 1], [2, 2, 1, 2, 2], [1, 0, 0, None, None]
        )
        first = f"a.n FROM {a} ORDER BY a.n NULLS FIRST", f"a.n FROM {a} ORDER BY a.n DESC NULLS FIRST"
        joins = self._gives(f"SELECT a.n, b.n AS m FROM {a} JOIN {b} ON a.n = b.n", [2, 2], [2, 2])
        outer = f"SELECT a.n, b.n AS m FROM {self._table('a', '1', '2')} LEFT JOIN {self._table('b', '2')} ON a.n = b.n"
        subqueries = (
            f"SELECT a.n FROM {a} WHERE NOT EXISTS (SELECT 1 FROM {b} WHERE b.n = a.n) AND "
            f"(SELECT {count}(*) FROM {b} WHERE b.n = a.n) = 0 OR NOT (a.n + 2 IN (SELECT b.n FROM {b}))"
        )
        return Traits(
            compares=True,
            digits=facts.digits if digits == 38 else digits,
            casts_decimals=not self._compares_decimals(digits or 18, is_cast=False),
            computes=bool(digits) and self._computes(),
            has_booleans=holds("TRUE = TRUE", "NOT (TRUE = FALSE)"),
            has_dates=self._ascend(facts.date, "0001-01-01", "1582-10-04", "1969-12-31", "2200-01-01", "9999-12-31"),
            timestamp_places=next((it for it in (6, 4, 0) if self._tells_apart(facts.timestamp, it)), None),
            has_instants=self._tells_apart(facts.instant, 6),
            finds_text=finds_text,
            has_empty_text=holds(f"{text('')} = {text('')}"),
            keeps_punctuation=self._gives(self._select(text(_PUNCTUATION.replace("'", "''"))), [_PUNCTUATION]),
            keeps_unicode=unicode,
            has_like=holds(f"{text('abc')} LIKE {text('a%')}", f"NOT ({text('abc')} LIKE {text('b%')})"),
            is_bytewise=unicode and finds_text and self._is_bytewise(),
            joins=joins,
            left_joins=joins and self._gives(outer, [1, None], [2, 2]),
            has_subqueries=facts.has_subqueries and joins and groups and self._gives(subqueries, [1], [None]),
            groups=groups,
            sums=self._sums(digits) if groups and digits else "",
            has_tuples=self._gives(f"SELECT a.n FROM {a} WHERE (a.n, a.n) IN ((1,1),(2,3))", [1]),
            limit=limit,
            orders_nulls=bool(limit) and all(self._gives(limit.format(rest=it, rows=1), [None]) for it in first),
        )

    def _is_untyped(self) -> bool:
        """A column of SQLite, or of a database that is built on it, may hold values of any type."""
        return self._ask(self._select("sqlite_version()")) is not None

    def _decimal(self, text: str, precision: int, scale: int) -> str:
        return f"CAST('{text}' AS {self._facts.decimal.format(precision=precision, scale=scale)})"

    def _compares_decimals(self, digits: int, *, is_cast: bool) -> bool:
        texts = [f"{'7' * (digits - 2)}.0{last}" for last in (1, 2)]
        low, high = (self._decimal(each, digits, 2) if is_cast else each for each in texts)
        return self._gives(self._select(f"{low} AS x, CASE WHEN {low} < {high} THEN 1 END AS y"), [texts[0], 1])

    def _computes(self) -> bool:
        small, large = self._decimal("1234.5678", 8, 4), self._decimal("9" * 18, 18, 0)
        is_right = self._gives(self._select(f"{small} * {small} - {small}"), ["1522923.08499684"])
        found = self._ask(self._select(f"{large} * {self._decimal('99', 2, 0)}"))
        return is_right and (found is None or _are(found, [[(10**18 - 1) * 99]]))

    def _sums(self, digits: int) -> str:
        """A sum of integers may wrap around, or turn into a float."""
        total, rows = self._facts.aggregates.get("sum", "sum"), self._table("a", str(_MOST), str(_MOST - 1), "NULL")
        if not self._gives(f"SELECT {total}(a.n) FROM {rows} WHERE a.n < 0", [None]):
            return ""
        found = self._ask(f"SELECT {total}(a.n) FROM {rows}")
        wide = f"SELECT {total}(CAST(a.n AS {self._facts.decimal.format(precision=38, scale=0)})) FROM {rows}"
        if self._facts.widens_sums and found and _are(found, [[2 * _MOST - 1]]):
            return "plain"
        if digits == 38 and self._gives(wide, [2 * _MOST - 1]):
            return "wide"
        return "plain" if found is None else ""

    def _tells_apart(self, form: str, places: int) -> bool:
        step = f"00.{'1':0>{places}}" if places else "01"
        moments = ["0001-01-01 00:00:00", "1969-12-31 23:59:59", "2024-03-10 02:30:00", f"2024-03-10 02:30:{step}"]
        return self._ascend(form, *moments, "2300-01-01 00:00:00", "9999-12-31 23:59:59")

    def _is_bytewise(self) -> bool:
        form = self._facts.bytewise and self._facts.bytewise.format(self._facts.text)
        return self._ascend(form, "", " ", "B", "a", "a\t", "a ", "e", "ss", "ß", "é", "\uffee", "😀", "😁")

    def _ascend(self, form: str, *texts: str) -> bool:
        values = [form.format(each) for each in texts]
        return bool(form) and self._holds(*(f"{low} < {high}" for low, high in itertools.pairwise(values)))

    def _holds(self, *conditions: str) -> bool:
        return self._gives(self._select(f"CASE WHEN {' AND '.join(conditions)} THEN 1 ELSE 0 END"), [1])

    def _gives(self, statement: str, *rows: Sequence[object]) -> bool:
        return (found := self._ask(statement)) is not None and _are(found, rows)

    def _select(self, outputs: str) -> str:
        return f"SELECT {outputs}{self._spelling.without_table}"

    def _table(self, alias: str, *values: str) -> str:
        rows = " UNION ALL ".join(self._select(f"{value} AS n") for value in values)
        return f"({rows}){self._spelling.before_alias}{alias}"


def _are(found: Iterable[Sequence[object]], wanted: Iterable[Sequence[object]]) -> bool:
    ours, theirs = (sorted([*map(_normal, row)] for row in rows) for rows in (found, wanted))
    return ours == theirs


def _normal(value: object) -> str:
    """A number may come as text, and with any number of zeros after its point."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    try:
        return f"{decimal.Decimal(text).normalize(decimal.Context(prec=100)):f}"
    except decimal.InvalidOperation:
        return text
