"""From a parsed OPM query to its SQL."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plait import errors
from plait.algebra import types
from plait.algebra.tables import fold
from plait.algebra.types import Family
from plait.embedded import quote_name
from plait.frontends.links import DeclaredReference
from plait.frontends.opm import tree
from plait.frontends.opm.combining import combine
from plait.frontends.opm.conditions import Condition, conjuncts, values
from plait.frontends.opm.paths import PathResolver, Scope
from plait.frontends.opm.rows import Rows, Script
from plait.frontends.opm.steps import Objects, Step, Value, lineage
from plait.frontends.opm.tree import Constant, Logic, Path, Query, Test
from plait.frontends.opm.variables import Variables
from plait.frontends.references import References, Tables

_SELECTED: Scope = "selected"
_MOST_DIGITS = 18

_Order = Sequence[tuple[Value | Constant | int, str]]


class _Column(NamedTuple):
    label: str
    value: Value | Constant


def translate(query: Query, tables: Tables, links: Sequence[DeclaredReference]) -> str:
    walker = PathResolver(tables, References(links, tables))
    variables = Variables(query.ranges, tables, walker)
    resolver = _Resolver(walker, variables)
    columns = [column for item in query.items for column in resolver.columns(item)]
    conditions = conjuncts(resolver.condition(query.condition)) if query.condition else []
    conditions += [Test(tree.IS_NOT_NULL, (each,)) for each in variables.steps if isinstance(each, Value)]
    order = [(resolver.sort_key(value, columns, query), direction) for value, direction in query.order]

    required = lineage([*variables.steps, *(value for each in conditions for value in _demanded(each))])
    script = Script(walker.names | {fold(label) for label, _ in columns}, set(required), has_joins=walker.count > 1)
    rows = combine(script, variables.steps, conditions)
    selected = [each for _, each in columns if isinstance(each, Value)]
    _cut_early(rows, query, selected, [(_meant(key, columns), direction) for key, direction in order])
    rows.take([*selected, *(key for key, _ in order if isinstance(key, Value))])
    rows.select.distinct = "DISTINCT " * query.is_distinct
    rows.select.order = _last_clauses(rows, order, query.limit, query.offset)
    return script.text(rows.select.lines([f"{_sql(rows, value)} AS {quote_name(label)}" for label, value in columns]))


def _demanded(condition: Condition) -> list[Value]:
    """The values that must not be NULL for a condition to hold. NOT BETWEEN can hold though a bound is NULL."""
    if not isinstance(condition, Test) or condition.template == tree.IS_NULL:
        return []
    operands = condition.operands[:1] if condition.template == tree.NOT_BETWEEN else condition.operands
    return [each for each in operands if isinstance(each, Value)]


def _cut_early(rows: Rows, query: Query, selected: Sequence[Value], order: _Order) -> None:
    """Applies LIMIT before arrays are unnested. Each object gives at least one row, so the first N are enough."""
    most = query.limit
    if (
        most is None
        or query.is_distinct
        or not any(isinstance(it, Value) for it in lineage(selected, rows.select.taken))
    ):
        return
    if query.offset is not None:
        if not (most.isdigit() and query.offset.isdigit()) or len(most + query.offset) > _MOST_DIGITS:
            return
        most = str(int(most) + int(query.offset))
    keys = [key for key, _ in order if isinstance(key, Value)]
    if not any(step.is_many for step in lineage(keys, rows.select.taken)):
        rows.take(keys)
        rows.keep_first(_last_clauses(rows, [each for each in order if each[0] in keys], most, None))


def _meant(key: Value | int, columns: Sequence[_Column]) -> Value | Constant:
    return columns[key - 1].value if isinstance(key, int) else key


def _last_clauses(rows: Rows, order: _Order, limit: str | None, offset: str | None) -> str:
    keys = ", ".join(f"{_sql(rows, key)} {direction}".strip() for key, direction in order)
    clauses = {"ORDER BY": keys, "LIMIT": limit, "OFFSET": offset}
    return " ".join(f"{name} {text}" for name, text in clauses.items() if text)


def _sql(rows: Rows, value: Value | Constant | int) -> str:
    return (
        rows.select.sql(value) if isinstance(value, Value) else value.sql if isinstance(value, Constant) else str(value)
    )


class _Resolver:
    def __init__(self, walker: PathResolver, variables: Variables) -> None:
        self._walker, self._variables = walker, variables

    def columns(self, item: tree.Item) -> Iterator[_Column]:
        label, path = item
        if isinstance(path, Constant) or not path.has_star:
            yield _Column(label, self._operand(path, _SELECTED))
            return
        entered = [self._walker.entered(*self._variables.start(path), _SELECTED)] if path.steps else []
        for step in entered or self._variables.steps:
            members = self._walker.members(step)
            yield from (_Column(name, self._walker.member(step, name)) for name, _ in members.values())
            if not members and isinstance(step, Value):
                yield _Column(step.name, step)

    def condition(self, written: Test[Path] | Logic[Path]) -> Condition:
        if isinstance(written, Logic):
            return Logic(written.operator, tuple(map(self.condition, written.operands)))
        is_about_presence = written.template in (tree.IS_NULL, tree.IS_NOT_NULL)
        operands = (self._operand(each, written, is_about_presence=is_about_presence) for each in written.operands)
        test = Test(written.template, tuple(operands))
        for value in values(test) if " LIKE " in test.template else ():
            if types.family(value.type) not in (Family.TEXT, Family.OTHER):
                raise errors.ProgrammingError(f"MATCH takes texts, and {self._walker.shown(value)} is {value.type}.")
        return test

    def sort_key(self, key: Path | Constant, columns: Sequence[_Column], query: Query) -> Value | int:
        """Resolves a key of ORDER BY. A key that is selected becomes the number of its column."""
        if isinstance(key, Constant) and key.kind == "integer":
            if key.sql not in map(str, range(1, len(columns) + 1)):
                raise errors.ProgrammingError(f"ORDER BY {key.sql} is no column: there are {len(columns)}.")
            return int(key.sql)
        name = key.text if isinstance(key, Path) else key.sql[1:-1].replace("''", "'")
        if isinstance(key, Path) and key.source is None and len(key.steps) == 1:
            name = str(key.steps[0])
        places = [place for place, (label, _) in enumerate(columns, 1) if fold(label) == fold(name)]
        if len({columns[place - 1].value for place in places}) > 1:
            raise errors.ProgrammingError(f'ORDER BY "{name}" is ambiguous: several columns have that label.')
        if places:
            return places[0]
        labels = [label for label, _ in columns]
        if isinstance(key, Constant):
            hint = errors.suggestion(name, labels)
            raise errors.ProgrammingError(f"ORDER BY takes a label, a path or a column's number, not {key.sql}.{hint}")
        try:
            value = self._value(key, _SELECTED)
        except errors.ProgrammingError:
            if key.source is None and len(key.steps) == 1 and (hint := errors.suggestion(name, labels)):
                raise errors.ProgrammingError(f'There is no label or attribute "{name}".{hint}') from None
            raise
        selected = [each for _, each in columns]
        if value in selected:
            return selected.index(value) + 1
        if query.is_distinct:
            raise errors.ProgrammingError(f"With DISTINCT, ORDER BY {key.text} must be selected too.")
        taken = lineage([*self._variables.steps, *(each for each in selected if isinstance(each, Value))])
        if any(step.is_many for step in lineage([value], set(taken))):
            raise errors.ProgrammingError(f"ORDER BY {key.text} has many values for one row. Select it too.")
        return value

    def _operand(self, written: Path | Constant, scope: Scope, *, is_about_presence: bool = False) -> Value | Constant:
        if isinstance(written, Constant):
            return written
        return self._value(written, scope, is_about_presence=is_about_presence)

    def _value(self, path: Path, scope: Scope, *, is_about_presence: bool = False) -> Value:
        """The value at the end of a path. An object stands for its primary key."""
        step: Step = self._walker.value(*self._variables.start(path), scope)
        if not isinstance(step, Objects):
            return step
        if is_about_presence and step.ends:
            return step.ends[0]
        if len(step.table.primary_key) == 1:
            return self._walker.member(step, step.table.primary_key[0])
        example = next((f", as in {path.text}.{name}" for name in self._walker.attributes(step)), "")
        raise errors.ProgrammingError(
            f"{path.text} is an object without a primary key of one column. Name one of its attributes{example}."
        )
