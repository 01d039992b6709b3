"""Writes a condition as SQL. A test on a many-valued path holds if any value meets it, and is otherwise false."""

import enum
from collections.abc import Iterator

from plait.algebra import types
from plait.frontends.opm import tree
from plait.frontends.opm.rows import Mark, Rows, Script, Select, padded
from plait.frontends.opm.steps import Objects, Step, Value, lineage
from plait.frontends.opm.tree import Constant, Logic, Test

Condition = Test[Value] | Logic[Value]

_MOST_SOUGHT = 20


class Strategy(enum.IntEnum):
    """How a test is written in SQL. The later ways leave the planner less freedom."""

    PLAIN = enum.auto()
    SUBQUERY = enum.auto()
    """EXISTS over the objects that the test reaches."""
    AMONG = enum.auto()
    """IN over the elements of the arrays that the test steps back through."""
    SEARCH = enum.auto()
    """List functions over the row's own arrays."""
    SPREAD = enum.auto()
    """Unnests to a row for each value, tests those, and groups them back into the original rows."""


def tests(condition: Condition) -> Iterator[Test[Value]]:
    if isinstance(condition, Test):
        yield condition
    else:
        for each in condition.operands:
            yield from tests(each)


def values(condition: Condition) -> list[Value]:
    return [each for test in tests(condition) for each in test.operands if isinstance(each, Value)]


def conjuncts(condition: Condition) -> list[Condition]:
    if isinstance(condition, Logic) and condition.operator == "AND":
        return [part for each in condition.operands for part in conjuncts(each)]
    return [condition]


def many_steps(test: Test[Value], taken: set[Step | Mark]) -> list[Step]:
    """The steps of a test that multiply rows, and the steps that depend on those."""
    found: dict[Step, None] = {}
    for step in lineage(values(test), taken):
        if step.is_many or (isinstance(step, Objects) and any(key.holder in found for key in step.keys)):
            found[step] = None
    return list(found)


def strategy_of(test: Test[Value], taken: set[Step | Mark], script: Script) -> Strategy:
    steps = many_steps(test, taken)
    joins = [each for each in steps if isinstance(each, Objects)]
    elements = [each for each in steps if isinstance(each, Value)]
    # A condition with a lambda cannot narrow the keys that its table sends to a join.
    is_searched = not elements or not script.has_joins or (len(elements) == 1 and bool(_sought(test, elements[0])))
    if not joins:
        return Strategy.PLAIN if not steps else Strategy.SEARCH if is_searched else Strategy.SPREAD
    first = joins[0]
    if test.template == tree.IS_NULL:
        return Strategy.SUBQUERY if _asks_for_none(test, steps) else Strategy.SPREAD
    if first is steps[0] and first.is_found_by_element and all(first in lineage([each]) for each in values(test)):
        return Strategy.AMONG
    if any(each.is_found_by_element or any(key.holder in elements for key in each.keys) for each in joins):
        return Strategy.SPREAD
    return Strategy.SUBQUERY if is_searched else Strategy.SPREAD


def restrict(rows: Rows, condition: Condition) -> None:
    """Keep the rows that meet the condition."""
    strategies = {test: strategy_of(test, rows.select.taken, rows.select.script) for test in tests(condition)}
    if isinstance(condition, Test) and strategies[condition] is Strategy.SPREAD:
        can_be_sent = any(isinstance(each, Objects) for each in many_steps(condition, rows.select.taken))
        number = rows.number()
        rows.take(values(condition))
        if can_be_sent:
            rows.select.conditions.append(plain(condition, rows.select))
            rows.keep_one([number])
        else:
            rows.keep_having(number, plain(condition, rows.select))
        return
    many = {step for test in strategies for step in many_steps(test, rows.select.taken)}
    rows.take(step for step in lineage(values(condition), rows.select.taken) if step not in many)
    marks = {}
    for test in (test for test, strategy in strategies.items() if strategy is Strategy.SPREAD):
        number = rows.number()
        rows.take(values(test))
        marks[test] = rows.keep_one([number], plain(test, rows.select))

    def written(part: Condition, is_negated: bool) -> str:
        if isinstance(part, Test):
            return rows.select.sql(marks[part]) if part in marks else _test(part, strategies[part], rows, is_negated)
        if part.operator == "NOT":
            return f"NOT ({written(part.operands[0], True)})"
        return f"({f' {part.operator} '.join(written(each, is_negated) for each in part.operands)})"

    rows.select.conditions.append(written(condition, False))


def plain(test: Test[Value], select: Select) -> str:
    return test.template.format(
        *(each.sql if isinstance(each, Constant) else select.sql(each) for each in test.operands)
    )


def _asks_for_none(test: Test[Value], steps: list[Step]) -> bool:
    """Whether an IS NULL test is true exactly when its only join finds no row."""
    (objects, *others), (value,) = steps, values(test)
    return not others and isinstance(objects, Objects) and value in objects.ends and not objects.is_found_by_element


def _test(test: Test[Value], strategy: Strategy, rows: Rows, is_negated: bool) -> str:
    outer = rows.select
    if strategy is Strategy.PLAIN:
        return plain(test, outer)
    steps, inner = many_steps(test, outer.taken), Select(outer.script, outer)
    outer.has_subquery |= strategy is not Strategy.SEARCH
    if strategy is Strategy.AMONG:
        assert isinstance(steps[0], Objects)
        sql = _among(test, steps[0], outer)
    else:
        for objects in (each for each in steps if isinstance(each, Objects)):
            inner.join(objects, "JOIN")
        if strategy is Strategy.SUBQUERY and test.template == tree.IS_NULL:
            return f"NOT EXISTS ({_inline(inner, '1')})"
        sql = _any_element(test, [each for each in steps if isinstance(each, Value)], inner)
        if strategy is Strategy.SUBQUERY:
            inner.conditions.append(sql)
            return f"EXISTS ({_inline(inner, '1')})"
    # Outside NOT, a NULL rejects the row just as false does.
    return f"coalesce({sql}, false)" if is_negated else sql


def _among(test: Test[Value], objects: Objects, outer: Select) -> str:
    found = Rows(outer.script, objects)
    # A test on the join's own key needs no condition, since IN already requires a match.
    if values(test)[0] not in objects.ends:
        restrict(found, test)
    keys, (end, *others) = ", ".join(map(outer.sql, objects.keys)), objects.ends
    if others or not found.take_keys(end):
        found.take(objects.ends)
    ends = ", ".join(map(found.select.sql, objects.ends))
    return f"{f'({keys})' if others else keys} IN ({_inline(found.select, ends)})"


def _any_element(test: Test[Value], elements: list[Value], select: Select) -> str:
    sought = _sought(test, elements[-1]) if elements else []
    looped = elements[:-1] if sought else elements
    select.own |= {each: select.script.alias("v") for each in looped}
    choices = [f"list_contains({select.array(elements[-1])}, {each.sql})" for each in sought] or [plain(test, select)]
    sql = f"({' OR '.join(choices)})" if len(choices) > 1 else choices[0]
    for element in reversed(looped):
        source = padded(select.array(element)) if test.template == tree.IS_NULL else select.array(element)
        sql = f"len(list_filter({source}, lambda {select.own[element]}: {sql})) > 0"
    return sql


def _sought(test: Test[Value], element: Value) -> list[Constant]:
    """The constants that a test looks for in an array, if `list_contains` compares them as `=` does."""
    constants = [each for each in test.operands if isinstance(each, Constant)]
    kind = "text" if element.type == types.VARCHAR else "integer" if types.is_integer(element.type) else None
    is_equality = test.template == tree.EQUAL or (test.template.startswith("{} IN") and len(constants) <= _MOST_SOUGHT)
    is_alike = kind is not None and all(each.kind in (kind, "parameter") for each in constants)
    return constants if is_equality and is_alike and element in test.operands else []


def _inline(select: Select, items: str) -> str:
    return " ".join(line.lstrip() for line in select.lines([items]))
