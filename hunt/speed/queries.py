"""Seeded queries over the tables of `federations`. Each has one right answer, which takes linear time to find."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from hunt.federations import Federation, Table
from hunt.speed.federations import MEASURES
from plait.algebra import types
from plait.embedded import quote_text

_MOST_MATCHES = 3
"""A join may match this many pairs of rows for each row of the largest table."""
_KEYS = (
    *(("k",), ("x",), ("y",), ("tenant", "k")) * 3,
    ("id",),
    ("tenant",),
    *(("tenant", "id"), ("tenant", "x"), ("tenant", "y"), ("k", "x"), ("x", "y")),
    ("tenant", "k", "v"),
)


@dataclass(frozen=True)
class _Input:
    table: Table
    alias: str

    def __str__(self) -> str:
        return f"{self.table.name} AS {self.alias}"


@dataclass(frozen=True)
class _Key:
    """Columns of an outer input, and those of an inner one that they are compared with."""

    outer: tuple[str, ...]
    inner: tuple[str, ...]

    def equality(self, operator: str = "=") -> str:
        return " AND ".join(f"{theirs} {operator} {ours}" for ours, theirs in zip(self.outer, self.inner, strict=True))


class _TooManyMatches(Exception):
    """The join that was drawn would be quadratic in any engine."""


def query(seed: int, federation: Federation, oracle: duckdb.DuckDBPyConnection) -> str:
    writer = _Writer(random.Random(f"speed query {seed}"), federation, oracle)
    form = writer.chance.choice(_FORMS)
    while True:
        try:
            return form(writer)
        except _TooManyMatches:
            continue


class _Writer:
    def __init__(self, chance: random.Random, federation: Federation, oracle: duckdb.DuckDBPyConnection) -> None:
        self.chance, self._tables, self._oracle = chance, federation.tables, oracle

    # Forms of query

    def one_table(self) -> str:
        p = self._input("p")
        return self._select(str(p), [p], [self._condition(p) for _ in range(self.chance.choice([0, 1, 1, 2]))])

    def join(self) -> str:
        inputs = [self._input("p")]
        text = str(inputs[0])
        for alias in "qr"[: self.chance.choice([1, 1, 2])]:
            joined = self._input(alias)
            kind = self.chance.choice(["INNER"] * 5 + ["LEFT"] * 3 + ["RIGHT", "FULL"])
            operator = "IS NOT DISTINCT FROM" if self.chance.random() < 0.05 else "="
            key = self._key(self.chance.choice(inputs), joined)
            self._check_matches(text, joined, key, operator)
            own = self._filters(joined, 0.3) if kind in ("INNER", "LEFT") else []
            text += f" {kind} JOIN {joined} ON {' AND '.join([key.equality(operator), *own])}"
            inputs.append(joined)
        return self._select(text, inputs, [each for it in inputs for each in self._filters(it, 0.4)])

    def semi_join(self) -> str:
        p, q = self._input("p"), self._input("q")
        on = " AND ".join(self._correlation(p, q))
        return self._select(f"{p} {self.chance.choice(['SEMI', 'ANTI'])} JOIN {q} ON {on}", [p], self._filters(p))

    def exists(self) -> str:
        p, q = self._input("p"), self._input("q")
        return self._tested(p, f"EXISTS (SELECT 1 FROM {q}{_where(self._correlation(p, q))})")

    def in_subquery(self) -> str:
        p, q = self._input("p"), self._input("q")
        key = self._key(p, q)
        if len(key.outer) > 1 and self.chance.random() < 0.5:
            test = f"({', '.join(key.outer)}) IN (SELECT {', '.join(key.inner)} FROM {q}{_where(self._filters(q))})"
            return self._select(str(p), [p], [test, *self._filters(p)])
        inner = key.inner[-1]
        conditions = self._filters(q) + [f"{inner} IS NOT NULL"] * (self.chance.random() < 0.3)
        having = f" GROUP BY {inner} HAVING count(*) > 1" * (self.chance.random() < 0.2)
        return self._tested(p, f"{key.outer[-1]} IN (SELECT {inner} FROM {q}{_where(conditions)}{having})")

    def scalar_subquery(self) -> str:
        p, q = self._input("p"), self._input("q")
        aggregate = self.chance.choice(["count(*)", "max(q.v)", "min(q.v)", "sum(q.v)"])
        scalar = f"(SELECT {aggregate} FROM {q}{_where(self._correlation(p, q))})"
        if self.chance.random() < 0.4:
            return f"SELECT p.id, {scalar} AS n FROM {p}{_where(self._filters(p))}"
        return self._select(str(p), [p], [f"p.v {self.chance.choice(['=', '<', '>='])} {scalar}", *self._filters(p)])

    def grouped_join(self) -> str:
        p, q = self._input("p"), self._input("q")
        key = self._key(p, q)
        keys = ", ".join(key.inner)
        grouped = f"SELECT {keys}, max(q.v) AS most FROM {q}{_where(self._filters(q))} GROUP BY {keys}"
        on = key.equality() + " AND q.most = p.v" * (self.chance.random() < 0.5)
        text = f"{p} {self.chance.choice(['INNER', 'LEFT'])} JOIN ({grouped}) AS q ON {on}"
        return f"SELECT count(*) AS n, sum(q.most) AS total FROM {text}{_where(self._filters(p))}"

    def set_operation(self) -> str:
        p, q = self._input("p"), self._input("q")
        key = self._key(p, q)
        operator = self.chance.choice(["INTERSECT", "INTERSECT", "EXCEPT", "EXCEPT", "UNION"])
        operator += " ALL" * (self.chance.random() < 0.25)
        left, right = (
            f"SELECT {', '.join(columns)} FROM {it}{_where(self._filters(it))}"
            for it, columns in ((p, key.outer), (q, key.inner))
        )
        whole = f"{left} {operator} {right}"
        return self.chance.choice([whole, f"SELECT count(*) AS n FROM ({whole})"])

    def few_keys(self) -> str:
        """A join of at most a few thousand rows with a whole large table, if possible in another source."""
        q = _Input(self.chance.choice(self._tables[:2]), "q")
        elsewhere = [each for each in self._tables[:3] if each.home != q.table.home]
        p = _Input(self.chance.choice(elsewhere or self._tables), "p")
        key = self._key(p, q, [("k",), ("x",), ("y",), ("tenant", "k"), ("tenant", "k"), ("tenant", "x")])
        few = f"p.v < {MEASURES * self.chance.choice([100, 300, 1000, 3000]) // len(p.table.rows)}"
        if self.chance.random() < 0.4:
            left, right = f"SELECT {', '.join(key.outer)} FROM {p}", f"SELECT {', '.join(key.inner)} FROM {q}"
            return f"{left} WHERE {few} {self.chance.choice(['INTERSECT', 'EXCEPT'])} {right}"
        self._check_matches(f"(FROM {p} WHERE {few}) AS p", q, key)
        return self._select(f"{p} INNER JOIN {q} ON {key.equality()}", [p, q], [few])

    # Their parts

    def _input(self, alias: str) -> _Input:
        return _Input(self.chance.choices(self._tables, [4, 3, 2, 1])[0], alias)

    def _key(self, outer: _Input, inner: _Input, keys: Sequence[tuple[str, ...]] = _KEYS) -> _Key:
        ours = theirs = self.chance.choice(keys)
        if self.chance.random() < 0.15:
            ours, theirs = self.chance.sample([("k",), ("id",)], 2)
        return _Key(tuple(f"{outer.alias}.{it}" for it in ours), tuple(f"{inner.alias}.{it}" for it in theirs))

    def _check_matches(self, outer: str, inner: _Input, key: _Key, operator: str = "=") -> None:
        counted = f"(SELECT {', '.join(key.inner)}, count(*) AS n FROM {inner} GROUP BY ALL) AS {inner.alias}"
        sql = f"SELECT coalesce(sum({inner.alias}.n), 0) FROM {outer} JOIN {counted} ON {key.equality(operator)}"
        if self._oracle.execute(sql).fetchall()[0][0] > _MOST_MATCHES * len(self._tables[0].rows):
            raise _TooManyMatches

    def _correlation(self, outer: _Input, inner: _Input) -> list[str]:
        """Equalities alone are answered in linear time, however many pairs match. An inequality must see each pair."""
        key = self._key(outer, inner)
        conditions = [key.equality(), *self._filters(inner)]
        if self.chance.random() < 0.2:
            self._check_matches(str(outer), inner, key)
            conditions.append(f"{inner.alias}.v {self.chance.choice(['<>', '>'])} {outer.alias}.v")
        return conditions

    def _tested(self, p: _Input, test: str) -> str:
        """A query that uses a subquery's truth value."""
        test = self.chance.choice([test, f"NOT {test}"])
        if (draw := self.chance.random()) < 0.1:
            return f"SELECT p.id, {test} AS found FROM {p}{_where(self._filters(p))}"
        return self._select(str(p), [p], [f"({test} OR p.v < 5)" if draw < 0.25 else test, *self._filters(p)])

    def _select(self, relations: str, inputs: list[_Input], conditions: list[str]) -> str:
        def column() -> str:
            return f"{self.chance.choice(inputs).alias}.{self.chance.choice(['tenant', 'k', 'x', 'y', 'v'])}"

        rest, measure = f"FROM {relations}{_where(conditions)}", f"{self.chance.choice(inputs).alias}.v"
        ids, key = ", ".join(f"{each.alias}.id" for each in inputs), column()
        keys = ", ".join(dict.fromkeys([key, *[column()] * (self.chance.random() < 0.3)]))
        order = f"{key}{self.chance.choice(['', ' DESC'])}"
        limit = self.chance.choice([1, 10, 1000])
        return self.chance.choice(
            [
                f"SELECT count(*) AS n {rest}",
                f"SELECT count(*) AS n, sum({measure}) AS total, max({key}) AS most {rest}",
                f"SELECT count(DISTINCT {key}) AS n {rest}",
                f"SELECT {ids}, {keys} {rest}",
                f"SELECT {ids}, {keys} {rest} ORDER BY {order}, {ids} LIMIT {limit}",
                f"SELECT DISTINCT {keys} {rest}",
                f"SELECT {keys}, count(*) AS n, sum({measure}) AS total {rest} GROUP BY {keys}",
                f"SELECT {key}, count(DISTINCT {column()}) AS n {rest} GROUP BY {key} HAVING count(*) > 1",
                f"SELECT {key}, sum({measure}) AS total {rest} GROUP BY {key} ORDER BY total DESC, {key} LIMIT {limit}",
            ]
        )

    def _filters(self, input_: _Input, share: float = 0.5) -> list[str]:
        """A list with one condition, with the probability `share`. Otherwise an empty list."""
        return [self._condition(input_)] if self.chance.random() < share else []

    def _condition(self, input_: _Input) -> str:
        chance, table = self.chance, input_.table
        if (draw := chance.random()) < 0.45:
            return f"{input_.alias}.v < {int(MEASURES * chance.choice([0.001, 0.01, 0.03, 0.05, 0.1, 0.2, 0.5, 0.9]))}"
        if draw < 0.55:
            return f"({self._condition(input_)} {chance.choice(['OR', 'AND', 'AND NOT'])} {self._condition(input_)})"
        place = chance.choice([0, 1, 2, 3, 3, 4, 4])
        name, type_ = f"{input_.alias}.{table.columns[place].name}", table.columns[place].type
        texts = [text for row in chance.choices(table.rows, k=600) if (text := row[place]) is not None]
        if not texts:
            return f"{name} IS NULL"
        values = [f"{type_} {quote_text(text)}" if _needs_type(type_) else text for text in texts]
        forms = [
            f"{name} {chance.choice(['=', '=', '<>', '<', '>='])} {values[0]}",
            f"{name} {chance.choice(['=', '<', '>='])} {values[0]}",
            f"{name} BETWEEN {values[0]} AND {values[-1]}",
            f"{name} {chance.choice(['IN', 'IN', 'NOT IN'])} ({', '.join(values[: chance.choice([3, 30, 300])])})",
            f"{name} IS {chance.choice(['NULL', 'NOT NULL'])}",
        ]
        if type_ == types.VARCHAR:
            forms += [f"{name} LIKE '{texts[0][:2]}%'", f"{name} LIKE '%{texts[0][2:4]}%'"]
        if type_ in (types.DATE, types.TIMESTAMP):
            forms += [f"year({name}) = {texts[0][:4]}"]
        return chance.choice(forms)


_FORMS = (
    *[_Writer.one_table] * 2,
    *[_Writer.join] * 6,
    _Writer.semi_join,
    *[_Writer.exists, _Writer.in_subquery, _Writer.scalar_subquery, _Writer.set_operation] * 2,
    _Writer.grouped_join,
    *[_Writer.few_keys] * 4,
)


def _where(conditions: list[str]) -> str:
    return f" WHERE {' AND '.join(conditions)}" if conditions else ""


def _needs_type(type_: str) -> bool:
    return types.family(type_) not in (types.Family.EXACT, types.Family.DOUBLE)
