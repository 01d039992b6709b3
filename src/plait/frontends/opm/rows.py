"""Builds SQL that takes the steps of paths, one SELECT after the other.

Everything moves forwards, and each SELECT is read once. So the planner can compute the rows before a join, and send
their keys to the table that is joined.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from plait.algebra import types
from plait.algebra.tables import fold
from plait.frontends.concepts.grammar import spelled
from plait.frontends.opm.steps import Objects, Step, Value, lineage


@dataclass(eq=False)
class Mark:
    """A column that no path names, such as a row's number."""

    name: str


class Script:
    """What the SELECTs of one query share."""

    def __init__(self, reserved: Collection[str], required: Collection[Step], *, has_joins: bool) -> None:
        """Aliases avoid the `reserved` names. A `required` step is an inner join, as rows without it are useless."""
        self.required, self.stages = required, list["Select"]()
        self.has_joins = has_joins
        self._reserved, self._taken = reserved, set[str]()
        self._columns: dict[Value | Mark, str] = {}

    def alias(self, wish: str) -> str:
        return self._fresh(wish, self._reserved)

    def column(self, value: Value | Mark) -> str:
        if value not in self._columns:
            self._columns[value] = self._fresh(value.name, ())
        return self._columns[value]

    def text(self, last: list[str]) -> str:
        stages = ",\n".join("\n  ".join([f"{each.name} AS (", *each.stage()]) + "\n)" for each in self.stages)
        return "\n".join([f"WITH {stages}", *last] if stages else last)

    def _fresh(self, wish: str, reserved: Collection[str]) -> str:
        name, number = wish, 1
        while fold(name) in self._taken or fold(name) in reserved:
            number += 1
            name = f"{wish}_{number}"
        self._taken.add(fold(name))
        return spelled(name)


@dataclass(eq=False)
class Select:
    script: Script
    outer: Select | None = None
    tables: list[str] = field(default_factory=list)
    """The first entry of FROM, and then each join."""
    conditions: list[str] = field(default_factory=list)
    own: dict[Step | Mark, str] = field(default_factory=dict)
    inputs: list[Select] = field(default_factory=list)
    taken: set[Step | Mark] = field(default_factory=set)
    """The steps and marks of this SELECT and of its inputs."""
    name: str = ""
    outputs: dict[str, str] = field(default_factory=dict)
    """The select list by name. It grows as later SELECTs ask for values."""
    distinct: str = ""
    grouping: str = ""
    order: str = ""
    has_subquery: bool = False

    def sql(self, value: Value | Mark) -> str:
        holder = value if isinstance(value, Mark) else value.holder
        if value in self.own:
            return self.own[value]
        if isinstance(value, Value) and holder in self.own:
            depth = len(holder.path) if isinstance(holder, Value) else 0
            return ".".join((self.own[holder], *map(spelled, value.path[depth:])))
        for stage in self.inputs:
            if holder in stage.taken:
                if (name := self.script.column(value)) not in stage.outputs:
                    stage.outputs[name] = f"any_value({stage.sql(value)})" if stage.grouping else stage.sql(value)
                return f"{stage.name}.{name}"
        assert self.outer is not None
        return self.outer.sql(value)

    def array(self, element: Value) -> str:
        """The array that holds an element, as a list, since an array of fixed size lacks many functions."""
        array = element.parent
        assert isinstance(array, Value)
        return self.sql(array) if array.type.endswith("[]") else f"CAST({self.sql(array)} AS {element.type}[])"

    def join(self, objects: Objects, kind: str) -> None:
        self.own[objects] = alias = self.script.alias(objects.name)
        self.taken.add(objects)
        self.add(f"{objects.sql} AS {alias}", kind, objects)

    def add(self, table: str, kind: str, objects: Objects) -> None:
        pairs = zip(objects.ends, objects.keys, strict=True) if kind else ()
        on = [f"{self.sql(end)} = {self.sql(key)}" for end, key in pairs]
        if self.tables:
            self.tables.append(f"{kind} {table} ON {' AND '.join(on)}")
        else:
            self.tables, self.conditions = [table], on

    def lines(self, items: Iterable[str]) -> list[str]:
        lines = [f"SELECT {self.distinct}{', '.join(items)}", f"FROM {self.tables[0]}", *self.tables[1:]]
        lines += [f"{'  AND' if place else 'WHERE'} {each}" for place, each in enumerate(self.conditions)]
        return [*lines, *filter(None, [self.grouping, self.order])]

    def stage(self) -> list[str]:
        return self.lines(sql if sql.endswith(f".{name}") else f"{sql} AS {name}" for name, sql in self.outputs.items())


class Rows:
    """The rows built so far. SQL that `select` has given is valid only until the next change to the rows."""

    def __init__(self, script: Script, objects: Objects) -> None:
        self._script, self.select = script, Select(script)
        self.select.join(objects, "")

    def take(self, steps: Iterable[Step]) -> None:
        """Gives a row for each value of these steps, and one with NULL where there is none."""
        # Joins come before unnests, since the planner can move keys and conditions only between joined tables.
        pending = lineage(steps, self.select.taken)
        depths: dict[Step, int] = {}
        for step in pending:
            parents = [step.parent] if isinstance(step, Value) else step.keys
            holders = (each.holder if isinstance(each, Value) else each for each in parents)
            depths[step] = max(depths.get(each, 0) for each in holders) + isinstance(step, Value)
        for step in sorted(pending, key=depths.__getitem__):
            if isinstance(step, Value):
                self._close({step: self._unnested(step)})
            elif step not in self.select.taken:
                self._join(step)

    def take_keys(self, value: Value) -> bool:
        """Gives a row for each different value that is not NULL, if only arrays make it many-valued.

        No row is numbered for this, so keys can pass back through it. The steps on the way cannot be used afterwards.
        """
        steps = lineage([value], self.select.taken)
        elements = [each for each in steps if isinstance(each, Value)]
        before = steps[: len(steps) - len(elements)]
        if not elements or any(each.is_many for each in before) or not types.is_key(value.type):
            return False
        self.take(before)
        self._end_joins()
        keys = _listed(value, elements, Select(self._script, self.select))
        self.select.taken.update(elements)
        self._close({value: f"unnest(list_distinct({keys}))"})
        return True

    def merge(self, other: Rows) -> None:
        ours, theirs = self.select, other.select
        ours.tables += [f"CROSS JOIN {theirs.tables[0]}", *theirs.tables[1:]]
        ours.conditions += theirs.conditions
        ours.inputs += theirs.inputs
        ours.own |= theirs.own
        ours.taken |= theirs.taken
        ours.has_subquery |= theirs.has_subquery

    def number(self) -> Mark:
        """Numbers the current rows, so that they can be restored after later steps have multiplied them."""
        mark = Mark("row_id")
        self._close({mark: "row_number() OVER ()"})
        return mark

    def keep_one(self, per: Sequence[Value | Mark], condition: str | None = None) -> Mark:
        """Keeps one row for each value of `per`. The mark tells whether any row with that value met the condition."""
        mark, keys = Mark("holds"), ", ".join(map(self.select.sql, per))
        self.select.distinct = f"DISTINCT ON ({keys}) "
        if condition is None:
            self._close({each: self.select.sql(each) for each in per[:1]})
        else:
            self.select.order = f"ORDER BY {keys}, {self._script.column(mark)} DESC"
            self._close({mark: f"coalesce({condition}, false)"})
        return mark

    def keep_having(self, number: Mark, condition: str) -> None:
        """Keeps one row for each number that has a row that meets the condition. The planner expects few to remain."""
        self.select.grouping = f"GROUP BY {self.select.sql(number)} HAVING bool_or({condition})"
        self._close({number: self.select.sql(number)})

    def keep_first(self, clauses: str) -> None:
        """Keeps the first rows. `clauses` is the SQL of ORDER BY and LIMIT."""
        self.select.order = clauses
        self._close({})

    def _end_joins(self) -> None:
        """Closes a SELECT with joins before an unnest, since the planner pushes no join of a SELECT that unnests."""
        if len(self.select.tables) > 1 or self.select.has_subquery:
            self._close({})

    def _unnested(self, element: Value) -> str:
        """The select item that gives a row for each element."""
        self._end_joins()
        array = self.select.array(element)
        return f"unnest({array if element in self._script.required else padded(array)})"

    def _join(self, objects: Objects) -> None:
        kind = "JOIN" if objects in self._script.required else "LEFT JOIN"
        if not objects.is_found_by_element:
            self.select.join(objects, kind)
            return
        found = Rows(self._script, objects)
        if len(objects.ends) > 1 or not found.take_keys(objects.ends[0]):
            number = found.number()
            found.take(objects.ends)
            found.keep_one([number, *objects.ends])
        (stage,) = found.select.inputs
        self.select.inputs.append(stage)
        self.select.taken |= stage.taken
        self.select.add(stage.name, kind, objects)

    def _close(self, made: Mapping[Value | Mark, str]) -> None:
        stage, script = self.select, self._script
        stage.name = script.alias(f"rows_{len(script.stages) + 1}")
        stage.outputs |= {script.column(each): sql for each, sql in made.items()}
        script.stages.append(stage)
        own: dict[Step | Mark, str] = {each: f"{stage.name}.{script.column(each)}" for each in made}
        self.select = Select(script, tables=[stage.name], own=own, inputs=[stage], taken={*stage.taken, *made})


def _listed(value: Value, elements: Sequence[Value], select: Select) -> str:
    """A list of the value in all these elements, each of which is nested in the one before."""
    element, *deeper = elements
    array = select.array(element)
    if element is value:
        return array
    select.own[element] = name = select.script.alias("v")
    inner = _listed(value, deeper, select) if deeper else select.sql(value)
    lists = f"list_transform({array}, lambda {name}: {inner})"
    return f"flatten({lists})" if deeper else lists


def padded(array: str) -> str:
    return f"CASE WHEN len({array}) > 0 THEN {array} ELSE [NULL] END"
