"""Generated federations: three sources that hold the same concepts, with the rules that unite them."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Key = tuple[Any, ...]
Row = dict[str, Any]
"""A row's values by attribute. The value for `KEY` or for a role is a `Key`, any part of which may be None."""


class Reference(NamedTuple):
    concept: str
    role: str
    target: str


class Step(NamedTuple):
    reference: Reference
    is_forward: bool

    @property
    def start(self) -> str:
        return self.reference.concept if self.is_forward else self.reference.target

    @property
    def end(self) -> str:
        return self.reference.target if self.is_forward else self.reference.concept

    @property
    def reverse(self) -> "Step":
        return Step(self.reference, not self.is_forward)

    def __str__(self) -> str:
        return self.reference.role if self.is_forward else f"{self.reference.concept}_{self.reference.role}"


SOURCES = ("a", "B", "c")
"""The sources, sorted by name without regard to case."""
CONCEPTS = ("Town", "Client", "Maker", "Item", "Order", "Ticket", "Line")
"""Each concept comes after the concepts that it refers to."""
LINK = "offer"
"""A table without a concept, which only links objects."""
KEY = "key"
KEY_PARTS = ("Id", "Branch")
VALUES: dict[str, Sequence[Any]] = {
    # The average of up to three of these sizes is a whole number, so no sum depends on the order of its terms.
    "Size": (6, 12, 18),
    "Name": ("p", "P", "q", "q "),
    "Seen": (1, 2),
}
_CHANCES = {
    Reference("Client", "Town", "Town"): 0.9,
    Reference("Client", "Boss", "Client"): 0.6,
    Reference("Maker", "Town", "Town"): 0.4,
    Reference("Order", "Client", "Client"): 0.75,
    Reference("Order", "Payer", "Client"): 0.5,
    Reference("Order", "Agent", "Client"): 0.3,
    Reference("Order", "Town", "Town"): 0.2,
    Reference("Ticket", "Order", "Order"): 0.25,
    Reference("Ticket", "Client", "Client"): 0.9,
    Reference("Line", "Order", "Order"): 0.9,
    Reference("Line", "Item", "Item"): 0.9,
    Reference("Line", "Maker", "Maker"): 0.6,
}
_LINKING = (Reference(LINK, "Item", "Item"), Reference(LINK, "Maker", "Maker"))
_KEYS: dict[str, Sequence[Key]] = {
    "number": [(each,) for each in range(6)],
    "text": [(each,) for each in ("k", "l", "m", "n", "o", "K")],
    "composite": [(one, other) for one in range(3) for other in range(2)],
}
"""No table holds the last key of each list, so a reference with that key leads to no object."""


@dataclass(eq=False)
class Table:
    source: str
    concept: str
    keyed_by: str | None
    """How the table's key is known: `primary`, `declared` in the annotation, or `implied` by an attribute `Id`."""
    key_order: list[int]
    attributes: list[str]
    references: list[Reference]
    scope: str | None = None
    rows: list[Row] = field(default_factory=list)
    foreign_keys: list[Reference] = field(default_factory=list)
    """The table's references that the database declares and the annotation does not."""
    converted: list[str] = field(default_factory=list)
    """The attributes, or `KEY`, that are stored in another form and converted by a `value` in the annotation."""
    host: "Table | None" = None
    """If the source has no table for these rows, the flat table in whose columns they are repeated."""

    @property
    def name(self) -> str:
        return self.host.name if self.host else LINK if self.concept == LINK else f"t_{self.concept.lower()}"

    def column(self, attribute: str) -> str:
        return f"{self.concept}_{attribute}".lower()


class Rule(NamedTuple):
    prefer: Sequence[str] = ()
    is_latest: bool = False
    """Whether the row with the latest value of the attribute `Seen` wins."""
    overrides: Sequence[tuple[str, Key]] = ()
    aggregate: str | None = None


class Pairing(NamedTuple):
    """An identity table."""

    concept: str
    sources: Sequence[str]
    rows: Sequence[Sequence[Key]]
    home: str


class Federation:
    """One of the sources has every table and reference. The other sources have only some."""

    def __init__(self, rng: random.Random, kinds: Sequence[str]) -> None:
        self._rng = rng
        self.kinds = {source: rng.choice(kinds) for source in SOURCES}
        self.scopes = {source: rng.choice(["X", "X", "X", "Y", None]) for source in SOURCES}
        self.keys = {concept: _KEYS[rng.choice(["number", *_KEYS])] for concept in CONCEPTS}
        self.references = [each for each, chance in _CHANCES.items() if rng.random() < chance]
        self.tables: dict[tuple[str, str], Table] = {}
        self._whole = rng.choice(SOURCES)
        for source in SOURCES:
            for concept in (each for each in CONCEPTS if source == self._whole or rng.random() < 0.6):
                self._add_table(source, concept)
        if rng.random() < 0.7:
            self.references += _LINKING
            link = self.tables[self._whole, LINK] = Table(self._whole, LINK, None, [], [], list(_LINKING))
            self._fill(link, [()] * 7)
        self.rules = {
            (concept, name): self._rule(concept, name)
            for concept in CONCEPTS
            for name in ("Size", "Name", *(each.role for each in self.references if each.concept == concept))
            if rng.random() < 0.7
        }
        self.pairings = [each for concept in CONCEPTS if rng.random() < 0.6 for each in self._pairings(concept)]
        self.lines = [line for start in rng.sample(CONCEPTS, rng.choice([0, 1, 2, 3])) if (line := self._line(start))]
        """The paths under `[paths]`."""
        ends = [frozenset((line[0].start, each.end)) for line in self.lines for each in line]
        self.lines = self.lines if len(set(ends)) == len(ends) else self.lines[:1]

    def holders(self, concept: str) -> list[Table]:
        return [self.tables[source, concept] for source in SOURCES if (source, concept) in self.tables]

    def scope(self, table: Table) -> str:
        return table.scope or self.scopes[table.source] or f"only {table.source}"

    def width(self, concept: str) -> int:
        return len(self.keys[concept][0])

    def _line(self, start: str) -> tuple[Step, ...]:
        """A path that meets no concept twice, and mostly goes forwards."""
        rng, line, seen = self._rng, [], [start]
        steps = [Step(each, way) for each in self.references if each.concept != LINK for way in (True, False)]
        for _ in range(rng.randint(2, 3)):
            if onward := [each for each in steps if each.start == seen[-1] and each.end not in seen]:
                line += rng.choices(onward, [5 if each.is_forward else 1 for each in onward])
                seen.append(line[-1].end)
        return tuple(line)

    def _add_table(self, source: str, concept: str) -> None:
        rng, width, is_whole = self._rng, self.width(concept), source == self._whole
        choices = ["primary"] * 5 + ["declared"] * 3 + ([] if is_whole else [None, "implied" if width == 1 else None])
        table = self.tables[source, concept] = Table(
            source,
            concept,
            rng.choice(choices),
            rng.sample(range(width), width),
            [each for each in VALUES if is_whole or each == "Size" or rng.random() < 0.7],
            [each for each in self.references if each.concept == concept and (is_whole or rng.random() < 0.8)],
            rng.choice([None] * 6 + ["Z"]),
            converted=[each for each in (KEY, "Size") if rng.random() < 0.15],
        )
        keys = rng.sample(self.keys[concept][:-1], 0 if rng.random() < 0.03 else 4)
        if table.keyed_by != "primary":
            keys += [self._incomplete(concept)] * rng.randint(0, 2)
        self._fill(table, keys if table.keyed_by else [()] * len(keys))
        for reference in (each for each in table.references if each.role == each.target):
            can_host = table.keyed_by in ("primary", "declared") and table.scope is None
            if can_host and (source, reference.target) not in self.tables and rng.random() < 0.5:
                self._flatten(table, reference.target)

    def _fill(self, table: Table, keys: Sequence[Key]) -> None:
        rng, targets = self._rng, {}
        for reference in table.references:
            targets[reference.role] = [*self.keys[reference.target], self._incomplete(reference.target)]
            own = self.tables.get((table.source, reference.target))
            is_possible = own and own.keyed_by == "primary" and reference.role == reference.target
            if is_possible and table.concept != LINK and rng.random() < 0.3:
                table.foreign_keys.append(reference)
                targets[reference.role] = [*(row[KEY] for row in own.rows), (None,) * self.width(reference.target)]
        for key in keys:
            references = {role: rng.choice(choices) for role, choices in targets.items()}
            table.rows.append({KEY: key, **self._values(table), **references})

    def _flatten(self, host: Table, concept: str) -> None:
        attributes = self._rng.sample(sorted(VALUES), 2)
        flat = Table(host.source, concept, "implied", [*range(self.width(concept))], attributes, [], host=host)
        keys = dict.fromkeys(row[concept] for row in host.rows if None not in row[concept])
        flat.rows = [{KEY: key, **self._values(flat)} for key in keys]
        self.tables[host.source, concept] = flat

    def _values(self, table: Table) -> Row:
        return {each: self._rng.choice([None, *VALUES[each]]) for each in table.attributes}

    def _incomplete(self, concept: str) -> Key:
        return (*self._rng.choice(self.keys[concept])[:-1], None)

    def _with_ordered_keys(self, concept: str) -> list[Table]:
        """The concept's tables whose key columns have a known order, which a rule needs.

        An implied composite key has none.
        """
        ways = ("primary", "declared", *["implied"] * (self.width(concept) == 1))
        return [each for each in self.holders(concept) if each.keyed_by in ways]

    def _rule(self, concept: str, name: str) -> Rule:
        rng = self._rng
        if name == "Size" and rng.random() < 0.4:
            return Rule(aggregate=rng.choice(["min", "max", "sum", "avg", "median"]))
        keyed = [each.source for each in self._with_ordered_keys(concept)]
        overrides = [(rng.choice(keyed), key) for key in rng.sample(self.keys[concept], rng.choice([0, 0, 3]))]
        return Rule(rng.sample([*SOURCES, "gone"], rng.randint(1, 3)), rng.random() < 0.3, overrides)

    def _pairings(self, concept: str) -> Iterator[Pairing]:
        """The identity tables are cut from one table that holds each key once, so they never contradict each other."""
        rng, keys = self._rng, self.keys[concept]
        sources = list({self.scope(each): each.source for each in self._with_ordered_keys(concept)}.values())
        truth = {source: rng.sample(keys, len(keys)) for source in sources}
        for _ in range(rng.randint(1, 3) if len(sources) > 2 else len(sources) - 1):
            chosen = rng.sample(sources, rng.randint(2, len(sources)))
            rows = [
                [truth[each][place] if rng.random() < 0.9 else self._incomplete(concept) for each in chosen]
                for place in rng.choices(range(len(keys)), k=5)
            ]
            yield Pairing(concept, chosen, rows, rng.choice(SOURCES))
