"""Generated conceptual queries, and their text."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hunt.concepts.federations import CONCEPTS, LINK, Federation, Reference
from hunt.concepts.joins import Path


@dataclass(frozen=True)
class Name:
    path: Path
    attribute: str
    aspect: str = "value"
    """Which aspect of the attribute is selected: `value`, `provenance` or `versions`."""

    @property
    def names(self) -> tuple["Name", ...]:
        return (self,)

    def __str__(self) -> str:
        name = ".".join((*self.path, self.attribute))
        return name if self.aspect == "value" else f"{self.aspect}({name})"


class Form(NamedTuple):
    text: str
    attributes: tuple[str, ...]
    compute: Callable[..., Any]
    """Computes the form in Python. For a condition, it gives false where SQL gives NULL."""


@dataclass(frozen=True)
class Computed:
    form: Form
    names: tuple[Name, ...]

    def __str__(self) -> str:
        return f"({self.form.text.format(*self.names)})"


@dataclass(frozen=True)
class Among:
    name: Name
    query: "Query"

    @property
    def names(self) -> tuple[Name, ...]:
        return (self.name,)

    def __str__(self) -> str:
        return f"{self.name} IN ({self.query})"


@dataclass(frozen=True)
class Aggregate:
    function: str
    argument: Name | Computed | None = None
    is_distinct: bool = False
    filter: Computed | None = None

    @property
    def names(self) -> tuple[Name, ...]:
        return tuple(name for each in (self.argument, self.filter) if each for name in each.names)

    def __str__(self) -> str:
        call = f"{self.function}({'DISTINCT ' * self.is_distinct}{self.argument or '*'})"
        return f"{call} FILTER (WHERE {self.filter})" if self.filter else call


@dataclass
class Query:
    shown: list[Name | Computed]
    conditions: list[Computed | Among]
    aggregates: Sequence[Aggregate] = ()
    grouping: str = ""
    """`ROLLUP`, `CUBE` or nothing."""
    grouped: Sequence[Name | Computed] = ()
    having: Aggregate | None = None
    """An aggregate that HAVING requires to be above 1."""
    is_distinct: bool = False
    order: Sequence[tuple[int, bool]] = ()
    """For each sort key, the position of its column and whether it descends."""
    limit: tuple[int, int] | None = None
    """The limit and the offset."""

    @property
    def paths(self) -> list[Path]:
        parts = (*self.shown, *self.aggregates, *self.conditions, *self.grouped, self.having)
        return [name.path for each in parts if each for name in each.names]

    @property
    def grouping_sets(self) -> list[Sequence[Name | Computed]]:
        sizes = range(len(self.grouped) + 1)
        if self.grouping == "CUBE":
            return [each for size in sizes for each in itertools.combinations(self.grouped, size)]
        return [self.grouped[:size] for size in sizes] if self.grouping else [self.grouped]

    def __str__(self) -> str:
        items, grouped = [*map(str, (*self.shown, *self.aggregates))], ", ".join(map(str, self.grouped))
        clauses = {
            "SELECT DISTINCT" if self.is_distinct else "SELECT": ", ".join(items),
            "WHERE": " AND ".join(map(str, self.conditions)),
            "GROUP BY": f"{self.grouping} ({grouped})" if self.grouping else grouped,
            "HAVING": self.having and f"{self.having} > 1",
            "ORDER BY": ", ".join(f"{items[at]} DESC" if descends else str(at + 1) for at, descends in self.order),
            "LIMIT": self.limit and "{} OFFSET {}".format(*self.limit),
        }
        return " ".join(f"{keyword} {text}" for keyword, text in clauses.items() if text)


def _strict(compute: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: None if None in values else compute(*values)


_CONDITIONS = (
    Form("{} = 6", ("Size",), lambda size: size == 6),
    Form("{} >= 12", ("Size",), _strict(lambda size: size >= 12)),
    Form("{} BETWEEN 7 AND 24", ("Size",), _strict(lambda size: 7 <= size <= 24)),
    Form("{0} IN (6, 12) AND {0} <> 12", ("Size",), lambda size: size == 6),
    Form("{} IS NULL", ("Size",), lambda size: size is None),
    Form("{} IS NOT NULL", ("Name",), lambda name: name is not None),
    Form("{} IS DISTINCT FROM 18", ("Size",), lambda size: size != 18),
    Form("{} = 'q'", ("Name",), lambda name: name == "q"),
    Form("{} NOT IN ('p')", ("Name",), lambda name: name not in (None, "p")),
    Form("NOT ({} LIKE 'q%')", ("Name",), lambda name: name in ("p", "P")),
    Form("lower({}) = 'p'", ("Name",), lambda name: name in ("p", "P")),
    Form("coalesce({}, 'p') = 'p'", ("Name",), lambda name: name in (None, "p")),
    Form("{} = 'p' OR {} = 18", ("Name", "Size"), lambda name, size: name == "p" or size == 18),
    Form("{} = 'q' OR {} IS NULL", ("Name", "Seen"), lambda name, seen: name == "q" or seen is None),
    Form("({} > 6 AND {} = 1) OR false", ("Size", "Seen"), _strict(lambda size, seen: size > 6 and seen == 1)),
    Form("{} <= {}", ("Size", "Size"), _strict(lambda one, other: one <= other)),
    Form("{} = {}", ("Seen", "Seen"), _strict(lambda one, other: one == other)),
)
_PRODUCT = Form("{} * {}", ("Size", "Seen"), _strict(lambda size, seen: size * seen))
_UPPER = Form("upper({})", ("Name",), _strict(str.upper))
# The manual leaves open whether the key of a reference that leads to no object is shown.
_REFERRED_KEY = Form("CASE WHEN {} IS NOT NULL THEN {} END", ("Size", "Id"), _strict(lambda _, key: key))


def query(rng: random.Random, federation: Federation) -> Query:
    return _Generator(rng, federation).query()


class _Generator:
    def __init__(self, rng: random.Random, federation: Federation) -> None:
        self._rng, self._federation = rng, federation
        self._paths = [self._path() for _ in range(rng.choice([1, 2, 2, 2, 3, 3, 4]))]

    def query(self) -> Query:
        rng = self._rng
        is_aggregated, is_ordered = rng.random() < 0.5, rng.random() < 0.3
        shown = [self._shown(is_plain=is_aggregated or is_ordered) for _ in range(rng.randint(not is_aggregated, 3))]
        made = Query(shown, [self._condition() for _ in range(rng.choice([0, 0, 1, 1, 1, 2]))])
        if is_aggregated:
            made.aggregates = [
                self._aggregate(),
                *rng.sample([self._aggregate(), Aggregate("count")], rng.randint(0, 2)),
            ]
            made.having = Aggregate("count", self._name("Size")) if rng.random() < 0.15 else None
            if shown and rng.random() < 0.35:
                made.grouping, made.grouped = rng.choice(["ROLLUP", "CUBE"]), shown[: rng.randint(1, 2)]
            elif rng.random() < 0.2:
                made.grouped = [Name(self._concept(), "Id")]
        made.is_distinct = rng.random() < 0.1
        if is_ordered:
            width = len(shown) + len(made.aggregates)
            made.order = [(place, rng.random() < 0.5) for place in rng.sample(range(width), width)]
            made.limit = (rng.randint(1, 5), rng.randint(0, 2)) if rng.random() < 0.7 else None
        return made

    def _path(self) -> Path:
        rng, references = self._rng, self._federation.references
        concept = rng.choice([*CONCEPTS * 2, *{LINK} & {each.concept for each in references}])
        path = [concept]
        for _ in range(rng.choice([0, 0, 0, 0, 0, 1, 1, 1, 2, 3])):
            word, concept = rng.choice(list(_next_words(references, concept, rng)))
            path.append(word)
        return (*path, "Item") if concept == LINK else tuple(path)

    def _concept(self) -> Path:
        return (self._rng.choice([each[0] for each in self._paths if each[0] != LINK] or ["Item"]),)

    def _name(self, attribute: str, aspect: str = "value") -> Name:
        return Name(self._rng.choice(self._paths), attribute, aspect)

    def _computed(self, form: Form) -> Computed:
        return Computed(form, tuple(map(self._name, form.attributes)))

    def _shown(self, *, is_plain: bool) -> Name | Computed:
        rng, path = self._rng, self._rng.choice(self._paths)
        key = Name(path, "Id") if len(path) == 1 else Computed(_REFERRED_KEY, (Name(path, "Size"), Name(path, "Id")))
        attribute = rng.choice(["Size", "Name"])
        aspects = [] if is_plain else [Name(path, attribute, each) for each in ("provenance", "versions")]
        return rng.choice([*[Name(path, attribute)] * 4, key, key, self._computed(_UPPER), *aspects])

    def _condition(self) -> Computed | Among:
        rng, chance = self._rng, self._rng.random()
        if chance < 0.15:
            (concept,) = self._concept()
            key, *_ = rng.choice(self._federation.keys[concept])
            return Computed(Form(f"{{}} = {key!r}", ("Id",), lambda each: each == key), (Name((concept,), "Id"),))
        if chance < 0.22:
            inner = _Generator(rng, self._federation)
            return Among(self._name("Size"), Query([inner._name("Size")], [inner._computed(rng.choice(_CONDITIONS))]))
        return self._computed(rng.choice(_CONDITIONS))

    def _aggregate(self) -> Aggregate:
        rng = self._rng
        function, argument = rng.choice(
            [
                *[("sum", self._name("Size"))] * 3,
                ("sum", self._computed(_PRODUCT)),
                ("count", self._name("Id")),
                ("count", self._name("Name")),
                (rng.choice(["avg", "min", "max"]), self._name("Size")),
            ]
        )
        is_distinct = function != "count" and rng.random() < 0.1
        condition = self._computed(rng.choice(_CONDITIONS)) if rng.random() < 0.15 else None
        return Aggregate(function, argument, is_distinct, condition)


def _next_words(references: Sequence[Reference], concept: str, rng: random.Random) -> Iterator[tuple[str, str]]:
    """The words that can continue a path, each with the concept that it leads to."""
    # A concept that no reference names is rarely drawn, since a query that uses it is refused.
    named = {end for each in references for end in (each.concept, each.target)}
    others = [each for each in CONCEPTS if each != concept]
    yield (other := rng.choices(others, [9 if each in named else 1 for each in others])[0]), other
    for each in references:
        if each.concept == concept:
            yield from [(each.role, each.target)] * 3
        if each.target == concept:
            yield f"{each.concept}_{each.role}", each.concept
