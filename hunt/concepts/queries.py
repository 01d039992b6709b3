"""Generates conceptual queries, and the metrics that they use."""

import operator
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from hunt.concepts.federations import CONCEPTS, LINK, VALUES, Federation, Reference
from hunt.concepts.joins import Path
from hunt.concepts.syntax import Aggregate, Among, Computed, Form, Metric, Name, Nested, Query, paths_of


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


_HAVING = (
    Form("{} = 0", (), lambda value: value == 0),
    Form("{} > 1", (), _strict(lambda value: value > 1)),
    Form("{} >= 18", (), _strict(lambda value: value >= 18)),
    Form("{} < 13", (), _strict(lambda value: value < 13)),
    Form("{} IS NULL", (), lambda value: value is None),
    Form("coalesce({}, 0) <> 12", (), lambda value: value != 12),
)
_METRICS = (
    Form("{}", ("",), lambda value: value),
    Form("{} - {}", ("", ""), _strict(operator.sub)),
    Form(
        "round({} / nullif({}, 0), 6)", ("", ""), _strict(lambda one, other: round(one / other, 6) if other else None)
    ),
)
_SIZES = VALUES["Size"]
_OUTER = f"(VALUES {', '.join(f'({each})' for each in _SIZES)}) AS v (x)"


def metrics(rng: random.Random, federation: Federation) -> list[Metric]:
    """Each metric may use those before it."""
    made: list[Metric] = []
    for number, form in enumerate(rng.choices(_METRICS, k=4)):
        generator = _Generator(rng, federation, made, most_paths=1)
        made.append(Metric(f"Figure{number}", form, tuple(generator.measure() for _ in form.attributes)))
    return made


def query(rng: random.Random, federation: Federation, defined: Sequence[Metric]) -> Query | Nested:
    generator = _Generator(rng, federation, defined)
    return generator.nested() if rng.random() < 0.1 else generator.query()


class _Generator:
    def __init__(self, rng: random.Random, federation: Federation, defined: Sequence[Metric], most_paths: int = 4):
        self._rng, self._federation, self._metrics = rng, federation, defined
        self._paths = [self._path() for _ in range(min(most_paths, rng.choice([1, 2, 2, 2, 3, 3, 4])))]

    def query(self) -> Query:
        rng = self._rng
        is_aggregated, is_ordered = rng.random() < 0.65, rng.random() < 0.3
        shown = [self._shown(is_plain=is_aggregated or is_ordered) for _ in range(rng.randint(not is_aggregated, 3))]
        made = Query(shown, [self._condition() for _ in range(rng.choice([0, 0, 1, 1, 1, 2]))])
        if is_aggregated:
            others = [self.measure(), self.measure(), self.measure(), Aggregate("count")]
            made.aggregates = [self.measure(), *rng.sample(others, rng.randint(0, 2))]
            if rng.random() < 0.25:
                made.having = rng.choice(_HAVING), rng.choice([self.measure(), made.aggregates[0]])
            if shown and rng.random() < 0.25:
                made.grouping, made.grouped = rng.choice(["ROLLUP", "CUBE"]), shown[: rng.randint(1, 2)]
            elif rng.random() < 0.2:
                made.grouped = [Name(self._concept(), "Id")]
            if not made.outer_paths and len({*paths_of(it for each in made.measures for it in each.aggregates)}) > 1:
                # With no attributes of its own, count(*) needs the other aggregates to agree on their rows.
                made.aggregates = [each for each in made.aggregates if each != Aggregate("count")]
        made.is_distinct = rng.random() < 0.1
        if is_ordered:
            width = len(shown) + len(made.aggregates)
            made.order = [(place, rng.random() < 0.5) for place in rng.sample(range(width), width)]
            if is_aggregated and rng.random() < 0.6:
                # The top groups by the first aggregate. The other aggregates do not break ties, if the groups can.
                rest = [] if shown and not made.grouped else range(len(shown) + 1, width)
                made.order = [(place, rng.random() < 0.5) for place in (len(shown), *range(len(shown)), *rest)]
            made.limit = (rng.randint(1, 5), rng.randint(0, 2)) if rng.random() < 0.7 else None
        return made

    def nested(self) -> Nested:
        size, whole = self._name("Size"), replace(self.query(), order=(), limit=None)
        conditions = [self._condition() for _ in range(self._rng.randint(0, 1))]
        sizes, total = Query([size], conditions), Query([], conditions, [self.measure()])

        def where(inner: Query, value: int | None = None) -> Query:
            return replace(
                inner, conditions=[*conditions, Computed(Form("{} = v.x", (), lambda it: it == value), (size,))]
            )

        return self._rng.choice(
            [
                Nested("WITH q AS ({}) SELECT * FROM q", whole, lambda ask: ask(whole)),
                Nested("SELECT count(*) FROM ({})", whole, lambda ask: [(len(ask(whole)),)]),
                Nested(
                    f"SELECT x FROM {_OUTER} WHERE x IN ({{}})",
                    sizes,
                    lambda ask: [(x,) for x in _SIZES if (x,) in ask(sizes)],
                ),
                Nested(
                    f"SELECT x, EXISTS ({{}}) FROM {_OUTER}",
                    where(sizes),
                    lambda ask: [(x, bool(ask(where(sizes, x)))) for x in _SIZES],
                ),
                Nested(
                    f"SELECT x, ({{}}) FROM {_OUTER}",
                    where(total),
                    lambda ask: [(x, *ask(where(total, x))[0]) for x in _SIZES],
                ),
            ]
        )

    def measure(self) -> Aggregate | Metric:
        rng = self._rng
        made = rng.choice(self._metrics) if self._metrics and rng.random() < 0.2 else self._aggregate()
        return replace(made, filters=(self._computed(rng.choice(_CONDITIONS)),)) if rng.random() < 0.15 else made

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
            inner = _Generator(rng, self._federation, ())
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
        return Aggregate(function, argument, is_distinct=function != "count" and rng.random() < 0.1)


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
