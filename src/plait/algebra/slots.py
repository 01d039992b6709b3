"""Lets a plan that was made for some values serve for others, wherever that is safe.

A slot stands for a value that may differ in the next run. The planner can use it in two ways, and each records a fact
that the next run's values must meet:

- It reads the slot's `text`. The fact is that the value is the same, so code that knows nothing of slots is safe.
- It passes the slot to a pure function through `Slots.apply`. The fact is that the function gives the same result,
  apart from the literals in it, which become slots themselves.
"""

import dataclasses
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from plait.algebra import types
from plait.algebra.queries import Literal, Ref, Scan

Values = list[Any]
"""What the slots hold in one run, by their indexes: first the query's arguments, then literals computed from them."""
Fill = Callable[[Values], Any]
_Tree = TypeVar("_Tree")
_ARGUMENT = "argument"
_WITHOUT_LITERALS = (str, type(None), Ref, Scan)


class Slot(Literal):
    """A literal of a fixed type that is never NULL, or one of the query's arguments. It equals only itself."""

    index: int
    _slots: "Slots"

    def __init__(self, slots: "Slots", index: int, type_: str) -> None:
        for name, value in (("_slots", slots), ("index", index), ("type", type_)):
            object.__setattr__(self, name, value)

    @property
    def text(self) -> str | None:
        literal: Literal = self._slots.pinned(self.index)
        return literal.text

    @property
    def is_null(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return self.index

    def __repr__(self) -> str:
        return f"Slot({self.index}, {self.type!r})"


class Slots:
    """The slots of one plan. One thread records facts while it compiles; after that, any thread may check them."""

    def __init__(self, arguments: Sequence[object] = ()) -> None:
        self.values: Values = list(arguments)
        """Those for which the plan was compiled."""
        self._pinned: set[int] = set()
        self._facts: list[Callable[[Values], bool]] = []
        self._results: dict[Hashable, Any] = {}
        self._by_value: dict[Literal, Slot] = {}

    def argument(self, index: int) -> Slot:
        return Slot(self, index, _ARGUMENT)

    def pinned(self, index: int) -> Any:
        """The value of a slot, which from now on no run may change."""
        if index not in self._pinned:
            self._pinned.add(index)
            # Unlike `==`, the spelling tells 0.0 from -0.0 and 1.0 from 1.00, and finds NaN equal to itself.
            spelling = repr(self.values[index])
            self._facts.append(lambda values: repr(values[index]) == spelling)
        return self.values[index]

    def filled(self, tree: _Tree) -> _Tree:
        """The tree with the present values. It records no fact, so no plan may depend on the result for its answer."""
        fill = filler(tree) if self.values else None
        return tree if fill is None else fill(self.values)

    def apply(self, function: Callable[..., _Tree], *arguments: Any) -> _Tree:
        """Calls a pure function with values in the place of slots. Later runs call it again, from any thread."""
        if not self.values or (fill := filler(arguments)) is None:
            return function(*arguments)
        if (function, arguments) not in self._results:
            result = self._recorded(lambda values: function(*fill(values)), set(_literals(arguments)))
            self._results[function, arguments] = result
        known: _Tree = self._results[function, arguments]
        return known

    def checked(self, arguments: Sequence[object]) -> Values | None:
        """The values for a run with these arguments. None if one of the facts does not hold for them."""
        values = list(arguments)
        for holds in self._facts:
            if not holds(values):
                return None
        return values

    def _recorded(self, compute: Fill, given: set[Literal]) -> Any:
        """The present result with slots for its literals. `given` are the literals among the function's arguments."""
        result = compute(self.values)
        slots: dict[int, Slot] = {}
        new: list[tuple[int, str]] = []
        for place, literal in enumerate(_literals(result)):
            # Equal values share a slot, so that the planner still sees which conditions are the same.
            slot = self._by_value.get(literal)
            is_constant = literal in given and (slot is None or self.values[slot.index] is not literal)
            if is_constant or literal.is_null or literal.type == types.BOOLEAN:
                continue
            if slot is None:
                slot = self._by_value[literal] = Slot(self, len(self.values), literal.type)
                self.values.append(literal)
                new.append((place, literal.type))
            slots[id(literal)] = slot
        abstract = _filler(result, lambda literal: (lambda _: slots[id(literal)]) if id(literal) in slots else None)
        template = abstract([]) if abstract else result
        expected = filler(template) or (lambda _: template)

        def holds(values: Values) -> bool:
            found = compute(values)
            literals = _literals(found) if new else ()
            for place, type_ in new:
                if place >= len(literals) or literals[place].type != type_ or literals[place].is_null:
                    return False
                values.append(literals[place])
            return bool(found == expected(values))

        self._facts.append(holds)
        return template


def filler(tree: object) -> Fill | None:
    """A function that copies the tree with values in its slots. None if the tree has no slots."""
    return _filler(tree, lambda literal: operator.itemgetter(literal.index) if isinstance(literal, Slot) else None)


def _literals(tree: object) -> list[Literal]:
    found: list[Literal] = []
    _filler(tree, found.append)
    return found


def _filler(tree: Any, for_literal: Callable[[Literal], Fill | None]) -> Fill | None:
    """A tree is made of tuples, lists and dataclasses."""
    if isinstance(tree, Literal):
        return for_literal(tree)
    is_sequence = type(tree) in (tuple, list)
    if not tree if is_sequence else isinstance(tree, _WITHOUT_LITERALS) or not dataclasses.is_dataclass(tree):
        return None
    parts = tree if is_sequence else [getattr(tree, name) for name in tree.__match_args__]
    fills = [(place, fill) for place, part in enumerate(parts) if (fill := _filler(part, for_literal))]
    kind: Any = type(tree)

    def filled(values: Values) -> Any:
        copied = list(parts)
        for place, fill in fills:
            copied[place] = fill(values)
        return kind(copied) if is_sequence else kind(*copied)

    return filled if fills else None
