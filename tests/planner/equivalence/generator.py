"""Seeded random queries whose answers do not depend on the plan: every LIMIT follows a total order."""

import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tests.planner.equivalence.data import VALUES

_KINDS = {"id": "int", "k": "int", "j": "int", "m": "decimal", "f": "double", "s": "text", "d": "date"}
_NUMBERS = ("int", "decimal", "double")
_LITERALS = {
    "int": VALUES["k"][1],
    "decimal": VALUES["m"][1],
    "double": [f"{each}e0" for each in VALUES["f"][1]],
    "text": VALUES["s"][1],
    "date": [f"DATE {each}" for each in VALUES["d"][1]],
}
_JOINS = ["JOIN"] * 6 + ["LEFT JOIN"] * 5 + ["RIGHT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN", "CROSS"]
_SET_OPERATIONS = ["UNION ALL"] * 6 + ["UNION", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"]


@dataclass(frozen=True)
class Value:
    sql: str
    kind: str


Scope = Sequence[Value]


def random_query(seed: int, sources: Sequence[str]) -> str:
    """Each of the sources has every table."""
    return _Generator(random.Random(seed), sources).statement()


class _Generator:
    def __init__(self, chance: random.Random, sources: Sequence[str]) -> None:
        self._chance, self._pick = chance, chance.choice
        self._sources = chance.sample(sources, min(len(sources), self._pick([1, 2, 2, 3])))
        self._numbers = itertools.count(1)
        self._ctes: dict[str, list[str]] = {}

    def statement(self) -> str:
        definitions = []
        while self._one_in(6):
            name, kinds = f"w{next(self._numbers)}", self._kinds()
            definitions.append(f"{name} AS ({self._query(kinds, [], 1)})")
            self._ctes[name] = kinds
        query = self._query(self._kinds(), [], self._pick([1, 1, 2, 2, 3]))
        return f"WITH {', '.join(definitions)} {query}" if definitions else query

    def _one_in(self, count: float) -> bool:
        return self._chance.random() * count < 1

    def _kind(self) -> str:
        return self._pick(["int"] * 6 + ["text", "text", "decimal", "date", "double"])

    def _kinds(self) -> list[str]:
        return ["int", *(self._kind() for _ in range(self._chance.randrange(3)))]

    # Queries

    def _query(self, kinds: list[str], outer: Scope, depth: int) -> str:
        if depth and self._one_in(4):
            sql = f"({self._query(kinds, outer, depth - 1)})"
            for _ in range(self._pick([1, 1, 2])):
                sql += f" {self._pick(_SET_OPERATIONS)} ({self._select(kinds, outer, 0, is_plain=self._one_in(1.3))})"
        else:
            sql = self._select(kinds, outer, depth, is_plain=self._one_in(3))
        if not self._one_in(6):
            return sql
        places = self._chance.sample(range(1, len(kinds) + 1), len(kinds))
        order = ", ".join(f"{each}{self._pick(['', ' DESC', ' NULLS FIRST'])}" for each in places)
        return f"{sql} ORDER BY {order} LIMIT {self._pick([0, 1, 2, 3, 5])}{self._pick(['', '', ' OFFSET 1'])}"

    def _select(self, kinds: list[str], outer: Scope, depth: int, *, is_plain: bool = False) -> str:
        source, own = self._from(self._pick([1, 1, 2, 2, 3] if depth else [1, 1, 1, 2]), outer, depth)
        conditions = [self._condition(own, depth) for _ in range(self._pick([0, 0, 1, 1, 2]))]
        conditions += [self._link(own, outer)] if outer and self._one_in(1.3) else []
        tail = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        seen = [*own, *outer] if self._one_in(4) else own
        form = "plain" if is_plain else self._pick(["plain", "distinct", "grouped", "grouped", "total", "window"])
        items = [self._value(kind, seen, depth) for kind in kinds]
        if form == "total":
            items = [self._aggregate(kind, own) for kind in kinds]
        elif form == "grouped":
            keys = {place: self._key(kind, own) for place, kind in enumerate(kinds) if self._one_in(1.8)}
            items = [keys.get(place) or self._aggregate(kind, own) for place, kind in enumerate(kinds)]
            more = [self._pick(own).sql] if not any(keys.values()) or self._one_in(4) else []
            listed = ", ".join([*filter(None, keys.values()), *more])
            tail += f" GROUP BY {self._pick(['{}'] * 6 + ['ROLLUP ({})', 'CUBE ({})']).format(listed)}"
            tail += f" HAVING {self._aggregate('int', own)} {self._pick('<>=')} 2" if self._one_in(4) else ""
        elif form == "window":
            items[0] = f"{self._pick(['rank()', 'count(*)'])} OVER (ORDER BY {self._pick(own).sql})"
        listed = ", ".join(f"{item} AS c{place}" for place, item in enumerate(items))
        return f"SELECT {'DISTINCT ' * (form == 'distinct')}{listed} FROM {source}{tail}"

    def _from(self, count: int, outer: Scope, depth: int) -> tuple[str, list[Value]]:
        if count == 1:
            return self._table(outer, depth)
        on_the_left = self._chance.randrange(1, count)
        left, ours = self._from(on_the_left, outer, depth)
        if count - on_the_left == 1 and depth and self._one_in(20):
            right, theirs = self._derived([*outer, *ours], depth)
            return f"({left} CROSS JOIN LATERAL {right})", ours + theirs
        right, theirs = self._from(count - on_the_left, outer, depth)
        if (join := self._pick(_JOINS)) == "CROSS":
            return f"({left} CROSS JOIN {right})", ours + theirs
        on = [self._link(ours, theirs) for _ in range(self._pick([1, 1, 1, 2]))]
        on += [self._condition(ours + theirs, int(self._one_in(4)))] if self._one_in(3) else []
        return f"({left} {join} {right} ON {' AND '.join(on)})", ours + theirs * (join[:4] not in ("SEMI", "ANTI"))

    def _table(self, outer: Scope, depth: int) -> tuple[str, list[Value]]:
        if depth and self._one_in(2.5):
            return self._derived(outer, depth)
        alias = f"t{next(self._numbers)}"
        if self._ctes and self._one_in(2):
            name = self._pick(list(self._ctes))
            return f"{name} {alias}", _columns(alias, self._ctes[name])
        table = f"{self._pick(self._sources)}.{self._pick('aaaaabbbbbbcccccce')}"
        return f"{table} {alias}", [Value(f"{alias}.{name}", kind) for name, kind in _KINDS.items()]

    def _derived(self, outer: Scope, depth: int) -> tuple[str, list[Value]]:
        alias, kinds = f"t{next(self._numbers)}", self._kinds()
        if self._one_in(4):
            query = " UNION ALL ".join(self._select(kinds, outer, 0, is_plain=True) for _ in range(2))
        else:
            query = self._query(kinds, outer, depth - 1)
        return f"({query}) {alias}", _columns(alias, kinds)

    # Conditions

    def _link(self, ours: Scope, theirs: Scope) -> str:
        kind = self._pick([each.kind for each in ours if any(other.kind == each.kind for other in theirs)])
        other = self._pick(_NUMBERS) if kind in _NUMBERS and self._one_in(8) else kind
        op = self._pick(["="] * 14 + ["<", "<>", "IS NOT DISTINCT FROM"])
        return f"({self._value(kind, ours)} {op} {self._value(other, theirs)})"

    def _condition(self, scope: Scope, depth: int) -> str:
        kind = self._pick(scope).kind
        value, literal = self._value(kind, scope), lambda: self._literal(kind)
        negation = self._pick(["", "", "NOT "])
        simple: list[Callable[[], str]] = [
            lambda: f"{value} {self._pick(['=', '<>', '<', '<=', '>', '>=', 'IS DISTINCT FROM'])} {literal()}",
            lambda: (
                f"{value} {self._pick(['<', '>='])} {self._literal(self._pick(_NUMBERS) if kind in _NUMBERS else kind)}"
            ),
            lambda: f"{value} IS {negation}NULL",
            lambda: f"{value} {negation}IN ({literal()}, {literal()}, {self._pick([literal(), literal(), 'NULL'])})",
            lambda: f"{value} {negation}BETWEEN {literal()} AND {literal()}",
            lambda: f"{self._value('text', scope)} {negation}LIKE " + self._pick(["'a%'", "'_'", "'%'"]),
            lambda: self._link(scope, scope),
            lambda: f"{negation}({self._condition(scope, depth)} OR {self._condition(scope, 0)})",
            lambda: " OR ".join(f"({self._condition(scope, 0)} AND {self._condition(scope, 0)})" for _ in range(2)),
        ]
        outer = self._pick([scope, []])
        nested: list[Callable[[], str]] = [
            lambda: f"{negation}EXISTS ({self._query(['int'], scope, depth - 1)})",
            lambda: f"{value} {negation}IN ({self._query([kind], outer, depth - 1)})",
            lambda: f"{value} {negation}IN ({self._query([kind], [], depth - 1)})",
            lambda: f"({value}, {self._value('int', scope)}) IN ({self._query([kind, 'int'], [], depth - 1)})",
            lambda: f"{value} {self._pick(['< ANY', '>= ALL', '= ALL'])} ({self._query([kind], outer, depth - 1)})",
            lambda: f"{value} {self._pick('<>=')} {self._scalar(kind, outer, depth)}",
        ]
        return f"({self._pick(nested if depth and self._one_in(2.5) else simple)()})"

    # Values

    def _literal(self, kind: str) -> str:
        return f"({self._pick(_LITERALS[kind])})"

    def _column(self, kind: str, scope: Scope) -> str:
        fitting = [each.sql for each in scope if each.kind == kind]
        return self._pick(fitting) if fitting else self._literal(kind)

    def _key(self, kind: str, scope: Scope) -> str:
        """Empty where there is no column to group by."""
        return self._value(kind, scope, has_column=True) if any(each.kind == kind for each in scope) else ""

    def _value(self, kind: str, scope: Scope, depth: int = 0, *, has_column: bool = False) -> str:
        column = self._column(kind, scope)
        if not self._one_in(3.5):
            return column
        if depth and self._one_in(4):
            return self._scalar(kind, scope, depth)
        other, literal = self._column(kind, scope), self._literal(kind)
        forms = [f"coalesce({column}, {literal})", f"coalesce({column}, {other})", f"nullif({column}, {literal})"]
        forms += [f"CASE WHEN {other} > {literal} THEN {column} ELSE {self._literal(kind)} END"]
        forms += [] if has_column else [literal]
        forms += {
            "int": [f"({column} + 1)", f"({column} % 2)", f"({column} - {other})", f"abs({column})"],
            "decimal": [f"({column} * 2)", f"({column} + {self._column('int', scope)})"],
            "double": [f"({column} + 0.5)"],
            "text": [f"lower({column})", f"left({column}, 1)"],
            "date": [f"({column} + 1)"],
        }[kind]
        return self._pick(forms)

    def _scalar(self, kind: str, outer: Scope, depth: int) -> str:
        source, own = self._from(self._pick([1, 1, 2]), outer, depth - 1)
        where = f" WHERE {self._link(own, outer)}" if outer and self._one_in(1.2) else ""
        return f"(SELECT {self._aggregate(kind, own)} FROM {source}{where})"

    def _aggregate(self, kind: str, scope: Scope) -> str:
        value, anything = self._value(kind, scope), self._value(self._kind(), scope)
        value = self._literal(kind) if self._one_in(15) else value
        forms = [f"min({value})", f"max({value})"]
        forms += [f"sum({value})", f"sum({value})", f"sum(DISTINCT {value})"] if kind in _NUMBERS else []
        forms += ["count(*)", "count(*)", f"count({anything})", f"count(DISTINCT {anything})"] if kind == "int" else []
        aggregate = self._pick(forms)
        if kind == "double" and self._one_in(2):
            # Rounded to a sum of powers of two, so that adding or comparing averages has one right answer.
            return f"(floor(avg({self._value(self._pick(_NUMBERS), scope)}) * 64 + 0.001) / 64)"
        return f"{aggregate} FILTER ({self._condition(scope, 0)})" if self._one_in(8) else aggregate


def _columns(alias: str, kinds: list[str]) -> list[Value]:
    return [Value(f"{alias}.c{place}", kind) for place, kind in enumerate(kinds)]
