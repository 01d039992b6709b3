"""Learns from a bounded sample what a table's declaration leaves open: the types of untyped columns, and how dates are
written."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plait.algebra import types
from plait.algebra.tables import Column, Table
from plait.embedded import quote_name
from plait.sources.sqlite import learned, moments, values, views
from plait.sources.sqlite.types import LEARNED, TEXT, stored_of

STEPS = 12_000_000
"""How many steps of SQLite's virtual machine the tables that are described together may take for each purpose."""
_LEAST_STEPS, _USUAL_STEPS, _SEARCH_STEPS = 20_000, 1_500_000, 200_000_000
_FEW_ROWS, _SOME_ROWS, _MOST_VALUES = 10, 300, 60_000


class Exhausted(Exception):
    """A sample's statement ran out of steps, or failed."""


@dataclass
class Budget:
    steps: int


Run = Callable[[str, Budget], list[Any]]
"""Gives a statement's rows and takes its steps from the budget, or raises `Exhausted`."""


class Sampler:
    def __init__(self, table: Table, run: Run, ask: views.Ask, steps: int = STEPS) -> None:
        self._table, self._run, self._ask, self._steps = table, run, ask, max(steps, _LEAST_STEPS)
        self._name = quote_name(table.name.name)
        self._columns = {column.name: column for column in table.columns}

    def sampled(self, overrides: Mapping[str, str]) -> Table:
        """`overrides` has the types that the catalog will give to columns afterwards."""
        columns = self._table.columns
        self._learn_types([it.name for it in columns if stored_of(it).type == LEARNED and it.name not in overrides])
        self._learn_spellings([it.name for it in columns if overrides.get(it.name, it.type) in moments.CALENDAR_TYPES])
        return self._result()

    def with_column(self, column: Column) -> Table:
        """The table after a value has widened this column. If that was the first value of which anything is known, the
        others are looked at too, since they may be of other classes."""
        was_blank = not stored_of(self._columns[column.name]).seen
        self._columns[column.name] = column
        if was_blank and stored_of(column).type == LEARNED:
            with contextlib.suppress(Exhausted):
                self._classify([column.name], self._filled([column.name], _MOST_VALUES), Budget(self._steps))
        return self._result()

    def searched(self, names: Sequence[str]) -> Table:
        """The table with types that hold all values of these columns, unless there are too many rows to read."""
        with contextlib.suppress(Exhausted):
            self._classify(names, self._select(names), Budget(_SEARCH_STEPS))
        return self._result()

    def _result(self) -> Table:
        return replace(self._table, columns=tuple(self._columns.values()))

    def _learn_types(self, names: list[str]) -> None:
        if not names:
            return
        budget, rows, texts = self._usual_budget(), 0, set()
        try:
            for limit in (_FEW_ROWS, _SOME_ROWS, _MOST_VALUES // len(names)):
                if limit > rows and (rows := self._classify(names, self._first(names, limit), budget)) < limit:
                    return
        except Exhausted:
            if not rows and self._table.is_view:
                texts = self._guess(names)
        if not self._table.is_view:
            with contextlib.suppress(Exhausted):
                self._classify(names, self._last(names), self._usual_budget())
        # A query that takes a column of numbers for text may not even bind, so its first values are worth a search.
        budget = Budget(self._steps)
        with contextlib.suppress(Exhausted):
            while blank := [name for name in names if self._is_blank(name) and name not in texts]:
                if not self._classify(blank, self._filled(blank, _FEW_ROWS), budget):
                    return

    def _guess(self, names: list[str]) -> set[str]:
        """For a view that must read much before it gives a row: the types that it has over its tables' first rows.

        Returns the columns that had text there. They stay blank, as the whole view might have only numbers.
        """
        with contextlib.suppress(Exhausted):
            _, found = self._classes(names, self._on_first_rows(names), self._usual_budget())
            self._add({name: classes for name, classes in found.items() if TEXT not in classes})
            return {name for name, classes in found.items() if TEXT in classes}
        return set()

    def _learn_spellings(self, names: list[str]) -> None:
        if not names:
            return
        samples: dict[str, list[values.Value]] = {name: [] for name in names}
        for asked, sql, budget in self._samples_of_dates(samples):
            with contextlib.suppress(Exhausted):
                for name, found in zip(asked, zip(*self._run(sql, budget), strict=True), strict=False):
                    samples[name] += [value for value in found if value is not None]
        for name, sample in samples.items():
            column = self._columns[name]
            column = replace(column, storage=replace(stored_of(column), spelling=moments.spelling_of(sample)))
            for value in sample if column.type in moments.CALENDAR_TYPES else ():
                # Only a finer type of moment is taken here, as the sample says too little about any other.
                if not values.fits(value, column) and (wider := learned.wider(column, value)):
                    column = wider if wider.type in moments.CALENDAR_TYPES else column
            self._columns[name] = column

    def _samples_of_dates(self, samples: Mapping[str, Collection[object]]) -> Iterator[tuple[list[str], str, Budget]]:
        """The columns, statement and budget of each sample, given what the earlier ones have put into `samples`."""
        names = list(samples)
        yield names, self._first(names, _SOME_ROWS), self._usual_budget()
        if not self._table.is_view:
            yield names, self._last(names), self._usual_budget()
        elif not any(samples.values()):
            yield names, self._on_first_rows(names), self._usual_budget()
        budget = self._usual_budget()
        yield from (([name], self._filled([name], _FEW_ROWS), budget) for name in names if not samples[name])

    def _classify(self, names: Sequence[str], sample: str, budget: Budget) -> int:
        """Returns the number of rows in the sample."""
        rows, found = self._classes(names, sample, budget)
        self._add(found)
        return rows

    def _classes(self, names: Sequence[str], sample: str, budget: Budget) -> tuple[int, dict[str, list[str]]]:
        # The count is prefixed to the first list, because the lists may take all the columns that a result can have.
        lists = (f"coalesce(group_concat(DISTINCT {learned.class_in_sql(quote_name(name))}), '')" for name in names)
        [(first, *others)] = self._run(f"SELECT count(*) || ' ' || {', '.join(lists)} FROM ({sample})", budget)
        rows, _, first = first.partition(" ")
        return int(rows), {name: each.split(",") for name, each in zip(names, (first, *others), strict=True) if each}

    def _add(self, found: Mapping[str, list[str]]) -> None:
        for name, classes in found.items():
            self._columns[name] = learned.holding(self._columns[name], classes)

    def _is_blank(self, name: str) -> bool:
        return self._columns[name].type == types.VARCHAR and not stored_of(self._columns[name]).seen

    def _usual_budget(self) -> Budget:
        return Budget(min(self._steps, _USUAL_STEPS))

    def _select(self, names: Sequence[str]) -> str:
        """A subquery needs the collations of its columns, and the file's owner may have defined its own."""
        columns = (f"t.{each} COLLATE BINARY AS {each}" for each in map(quote_name, names))
        return f"SELECT {', '.join(columns)} FROM {self._name} AS t"

    def _first(self, names: Sequence[str], rows: int) -> str:
        return f"{self._select(names)} LIMIT {rows}"

    def _last(self, names: Sequence[str]) -> str:
        """A SELECT of the newest rows. It fails for a table without a rowid."""
        return f"{self._select(names)} ORDER BY t.rowid DESC LIMIT {_SOME_ROWS}"

    def _filled(self, names: Sequence[str], rows: int) -> str:
        """Rows in which any of the columns has a value. A chain of OR could be too deep for SQLite."""
        cases = " ".join(f"WHEN t.{quote_name(name)} IS NOT NULL THEN 1" for name in names)
        return f"{self._select(names)} WHERE CASE {cases} END LIMIT {rows}"

    def _on_first_rows(self, names: Sequence[str]) -> str:
        under = views.definitions(self._table.name.name, self._ask)
        return under.on_first_rows(_SOME_ROWS, self._ask) + self._first(names, _SOME_ROWS)
