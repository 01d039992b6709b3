"""Brings the entries of FROM together under the conditions, in an order that avoids cross products."""

import enum
from collections.abc import Sequence

from plait.frontends.opm import tree
from plait.frontends.opm.conditions import Condition, Strategy, many_steps, plain, restrict, strategy_of, tests, values
from plait.frontends.opm.rows import Mark, Rows, Script
from plait.frontends.opm.steps import Objects, Step, Value, lineage
from plait.frontends.opm.tree import Test


class _Turn(enum.IntEnum):
    """When a condition is applied. Filters cannot be pushed below an unnest, so whatever unnests comes late."""

    FILTER = enum.auto()
    JOIN = enum.auto()
    SPREADING_FILTER = enum.auto()
    SPREADING_JOIN = enum.auto()
    VARIABLE = enum.auto()
    PRODUCT = enum.auto()
    NOT_YET = enum.auto()


def combine(script: Script, entries: Sequence[Step], conditions: Sequence[Condition]) -> Rows:
    combiner = _Combiner(script, entries)
    pending = list(conditions)
    while pending or combiner.variables:
        turns = {each: combiner.turn(each) for each in pending}
        turn = min([*turns.values(), _Turn.VARIABLE if combiner.variables else _Turn.NOT_YET])
        due = [each for each in pending if turns[each] is turn]
        if turn is _Turn.VARIABLE:
            combiner.take_variable()
        # A join changes the turns of the other conditions, so only one is made at a time.
        for each in due[:1] if turn in (_Turn.SPREADING_JOIN, _Turn.PRODUCT) else due:
            if turn is _Turn.SPREADING_JOIN:
                combiner.join_by_any(each)
            else:
                restrict(combiner.merged(values(each)), each)
            del turns[each]
        pending = list(turns)
    return combiner.merged(entries)


class _Combiner:
    def __init__(self, script: Script, entries: Sequence[Step]) -> None:
        self._rows: dict[Objects, Rows] = {root: Rows(script, root) for root in dict.fromkeys(e.root for e in entries)}
        self.variables = [each for each in entries if each is not each.root]
        self._awaited = {step for step in lineage(self.variables) if step.is_many}

    def turn(self, condition: Condition) -> _Turn:
        found = values(condition)
        if self._awaited and not self._awaited.isdisjoint(lineage(found)):
            return _Turn.NOT_YET
        parts = self._parts(found)
        taken = parts[0].select.taken if len(parts) == 1 else set().union(*(each.select.taken for each in parts))
        strategy = max(strategy_of(test, taken, parts[0].select.script) for test in tests(condition))
        if len(parts) == 1:
            return _Turn.SPREADING_FILTER if strategy is Strategy.SPREAD else _Turn.FILTER
        if isinstance(condition, Test) and condition.template == tree.EQUAL:
            return _Turn.JOIN if strategy is Strategy.PLAIN else _Turn.SPREADING_JOIN
        return _Turn.PRODUCT

    def take_variable(self) -> None:
        step = self.variables.pop(0)
        self._rows[step.root].take([step])
        self._awaited.difference_update(lineage([step]))

    def merged(self, steps: Sequence[Step]) -> Rows:
        first, *others = self._parts(steps)
        for other in others:
            first.merge(other)
        self._rows = {root: first if rows in others else rows for root, rows in self._rows.items()}
        return first

    def join_by_any(self, test: Condition) -> None:
        """Joins on an equality with a many-valued side. Two rows are paired once, however many values match."""
        assert isinstance(test, Test)
        numbers: list[Value | Mark] = []
        sides = values(test)
        many = [each for each in sides if many_steps(Test("", (each,)), self._rows[each.root].select.taken)]
        for value in sides:
            rows = self._rows[value.root]
            if many == [value] and rows.take_keys(value):
                continue
            numbers += [rows.number()] if value in many else []
            rows.take([value])
            if many == [value]:
                rows.keep_one([*numbers, value])
        rows = self.merged(sides)
        rows.select.conditions.append(plain(test, rows.select))
        if len(many) > 1:
            rows.keep_one(numbers)

    def _parts(self, steps: Sequence[Step]) -> list[Rows]:
        return list(dict.fromkeys(self._rows[each.root] for each in steps)) or [next(iter(self._rows.values()))]
