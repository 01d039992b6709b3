"""The SQL for the rows of one holding: its attributes, its objects' identities, and those that they refer to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from plait.embedded import quote_name
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.holdings import HIDDEN, Holding, HoldingReference, KeySpace, hidden
from plait.frontends.concepts.pairs import paired_keys


class Value(NamedTuple):
    sql: str
    type: str | None = None


NULL = Value("NULL")
UNION = "\nUNION ALL\n"


class Rows:
    """Writes SQL over a holding's rows, and collects the joins that it needs. Their columns have hidden names."""

    def __init__(self, graph: Graph, holding: Holding) -> None:
        self.holding, self._graph = holding, graph
        self.look_ups: dict[str, str] = {}

    def value(self, attribute: str) -> Value:
        term = self.holding.fields.get(attribute)
        return NULL if term is None else Value(*self.holding.site.read(term))

    def key(self) -> list[Value]:
        return [self.value(name) for name in sorted(self.holding.key)]

    def identity(self) -> list[Value]:
        return self.in_every_space("own", self.holding.space, self.key()) if self.holding.key else []

    def referred_key(self, reference: HoldingReference) -> list[Value]:
        values = [self.value(name) for name in reference.fields]
        if reference.via is None:
            return values
        target, columns = reference.via
        label, key = f"{HIDDEN}{reference.role}", Rows(self._graph, target).key()
        names = [quote_name(f"{label} {place}") for place in range(len(columns) + len(key))]
        read = [*(target.site.read(hidden(each))[0] for each in columns), *(each.sql for each in key)]
        items = ", ".join(f"{sql} AS {name}" for sql, name in zip(read, names, strict=True))
        self._look_up(label, f"SELECT {items} FROM {target.site.sql}", names[: len(columns)], values)
        return [Value(name, each.type) for name, each in zip(names[len(columns) :], key, strict=True)]

    def in_every_space(self, purpose: str, space: KeySpace, key: Sequence[Value]) -> list[Value]:
        """The whole identity of the object that has this key in this space."""
        population = self._graph.by_space[space]
        if not population.pairings:
            return list(key)
        label, places = f"{HIDDEN}pairs {purpose}", population.places(space)
        names = [f"{label} {place}" for place in range(population.width)]
        pairs = paired_keys(population, self._graph.names[space.concept], names)
        self._look_up(label, pairs, [quote_name(names[place]) for place in places], key)
        return [
            key[place - places[0]] if place in places else Value(quote_name(name)) for place, name in enumerate(names)
        ]

    def select(self, items: Mapping[str, Value], conditions: Sequence[str] = ()) -> str:
        columns = ", ".join(f"{value.sql} AS {quote_name(name)}" for name, value in items.items()) or "1"
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return f"SELECT {columns} FROM {' '.join((self.holding.site.sql, *self.look_ups.values()))}{where}"

    def _look_up(self, label: str, query: str, columns: Sequence[str], values: Sequence[Value]) -> None:
        condition = " AND ".join(f"{column} = {value.sql}" for column, value in zip(columns, values, strict=True))
        self.look_ups[label] = f"LEFT JOIN ({query}) AS {quote_name(label)} ON {condition}"


def aligned(branches: Sequence[Mapping[str, Value]]) -> list[dict[str, Value]]:
    """Gives the NULLs in a union's branches the type of their column, so that the planner knows the union's types."""
    types = {name: value.type for items in reversed(branches) for name, value in items.items() if value.type}
    return [
        {
            name: Value(f"CAST(NULL AS {types[name]})", types[name]) if value == NULL and name in types else value
            for name, value in items.items()
        }
        for items in branches
    ]


def is_present(values: Sequence[Value]) -> str:
    return " AND ".join(f"{each.sql} IS NOT NULL" for each in values)


def from_where(sql: str, conditions: Sequence[str]) -> str:
    return f"FROM {sql}" + (f"\nWHERE {' AND '.join(conditions)}" if conditions else "")


def indented(sql: str) -> str:
    """Puts SQL in parentheses. It is indented unless a literal holds a line break, which indenting would change."""
    if "\n" not in sql:
        return f"({sql})"
    is_safe = all(line.count("'") % 2 == line.count('"') % 2 == 0 for line in sql.split("\n"))
    return "(\n  " + (sql.replace("\n", "\n  ") if is_safe else sql) + "\n)"
