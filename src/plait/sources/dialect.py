"""The base of the dialects, which decide what a source may be asked and print its statements.

An expression is exact if the dialect can print it: printing raises `Inexact` for whatever the database might not
compute as DuckDB does. This class prints common SQL and allows no function. A subclass lists a template for each
function that it allows, and overrides the hooks in which its database differs.
"""

import copy
import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from plait.algebra import types
from plait.algebra.costs import Costs
from plait.algebra.functions import AGGREGATES, FUNCTIONS, PREDICATES
from plait.algebra.functions.json import in_own_spelling
from plait.algebra.queries import (
    COMPARISONS,
    Call,
    Derived,
    Expr,
    LeftJoin,
    Literal,
    Ranking,
    Ref,
    Relation,
    Scan,
    Select,
    SortKey,
    Subquery,
    aliases,
    calls,
    combine,
    conjuncts,
    flattened,
    free_refs,
    subqueries,
)
from plait.algebra.tables import NativeName, Table
from plait.algebra.types import Family
from plait.embedded import quote_name, quote_text
from plait.sources.letter_case import CaseTest, case_test

ORDINARY_MOMENT = re.compile(r"(?!0000)\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?(\+00)?")
"""The literal of a date or timestamp in the years 1 to 9999, which every source and Python can hold."""

Template = str | Callable[[Any, Call], str]
"""Prints a call. It is a function of the dialect and the call, or a format string. In that, `{0}` is the first of the
dialect's `operands`, and `{rest}` lists those after it."""
Templates = Mapping[str, Template]
Printed = TypeVar("Printed", bound=Expr | Select)


class Inexact(Exception):
    """The source cannot be trusted to compute this as DuckDB does."""


def require(holds: object) -> None:
    if not holds:
        raise Inexact


def only_if(holds: Callable[[Call], object], template: Template) -> Template:
    """A template for just the calls that pass a test. The others stay local."""

    def printed(dialect: Dialect, call: Call) -> str:
        require(holds(call))
        return dialect.fill(template, call)

    return printed


def unless(odd: Template, template: Template) -> Template:
    """A template that is right on every row but the *odd* ones, on which the condition `odd` is true.

    `template` may give anything on an odd row, or fail. `odd` must never fail, and can rely on exact arguments.
    """

    def printed(dialect: Dialect, call: Call) -> str:
        text = dialect.fill(template, call)
        dialect.note_odd(dialect.fill(odd, call))
        return text

    return printed


def payload(call: Call) -> str:
    """The text of the last argument. That of `in_integers`, `in_tuples` or `in_bitmap` needs no quoting."""
    last = call.args[-1]
    assert isinstance(last, Literal)
    return last.text or ""


def leads_index(values: Sequence[Expr]) -> bool:
    """Whether an index begins with just these columns."""
    storages = [value.column.storage if isinstance(value, Ref) else None for value in values]
    names = {storage and storage.name for storage in storages}
    return storages[0] is not None and any(set(index[: len(names)]) == names for index in storages[0].table_indexes)


def has_small_bounds(call: Call) -> bool:
    """Whether the positions and lengths after the first argument add up within 32 bits, which databases use."""
    return all(isinstance(arg, Literal) and int(arg.text or 0) < 2**30 for arg in call.args[1:])


def is_compared(ref: Ref, ops: Collection[str], conditions: Iterable[Expr]) -> bool:
    """Whether one of the conditions compares the column with a literal, by one of these operators."""
    compared = (each.args for each in conditions if isinstance(each, Call) and each.op in ops)
    return any(isinstance(args[1], Literal) and args[0] == ref for args in compared)


STANDARD: Templates = {
    **{op: f"({{0}} {op} {{1}})" for op in (*COMPARISONS, "+", "-", "*", "%", "/")},
    "and": lambda dialect, call: f"({' AND '.join(map(dialect.predicate, call.args))})",
    "or": lambda dialect, call: f"({' OR '.join(map(dialect.predicate, call.args))})",
    "not": lambda dialect, call: f"(NOT {dialect.predicate(call.args[0])})",
    "is_null": "({0} IS NULL)",
    "not_distinct": "({0} IS NOT DISTINCT FROM {1})",
    "in": "({0} IN ({rest}))",
    "case": lambda dialect, call: dialect.case(call, dialect.value),
    "coalesce": "coalesce({0}, {rest})",
    "double": "CAST({0} AS DOUBLE PRECISION)",
    "like": "({0} LIKE {1} ESCAPE '!')",
    "count": lambda dialect, call: f"count({dialect.values(call.args) or '*'})",
    "count_distinct": lambda dialect, call: f"count(DISTINCT {dialect.sort_value(call.args[0])})",
    "sum": "sum({0})",
    **dict.fromkeys(("min", "max"), lambda dialect, call: f"{call.op}({dialect.sort_value(call.args[0])})"),
    **dict.fromkeys(
        ("in_integers", "in_tuples"), lambda dialect, call: f"(({dialect.values(call.args[:-1])}) IN ({payload(call)}))"
    ),
    **dict.fromkeys(("is_odd", "unless_odd", "holds_or_odd"), lambda dialect, call: dialect.apart_from_odd(call)),
}
"""The templates from which a SQL dialect starts. It replaces or removes those that its database computes otherwise."""


@dataclass(frozen=True)
class Pushdown:
    """The condition that the source gets, if any, and whether Plait must check the original on the rows."""

    sent: Expr | None
    recheck: bool


class Dialect:
    templates: ClassVar[Templates] = {}
    """The functions that the source may compute, by their operators."""
    tier: str = ""
    """How much work the source takes, as `plait check` says it. Empty for the full tier of Plait's own wrappers."""
    has_collections: bool = False
    """Whether a native query is a collection and a pipeline, and not SQL."""
    families: frozenset[Family] = frozenset(Family) - {Family.OTHER}
    """The families whose values the source may compute with."""
    version: int = 0
    """The server's version as one number, for templates that depend on it."""
    filters_within: bool = False
    """Whether it can filter by keys for the values inside a column. Only then is it asked about a `Within`."""
    max_tables: int = 60
    """How many tables one statement may join."""
    max_sort_keys: int = 1000
    max_statement_bytes: int = 64 << 20
    hashes_joins: bool = True
    """Whether a join on columns without an index takes linear time."""
    prefers_indexes: bool = False
    """Whether it joins through any index that it can use, even where hashing would be quicker."""
    loops_over_few_rows: bool = True
    """Whether it scans one side of a join for each row of the other, where it expects that one to have very few."""
    has_windows: bool = False
    """Whether it has `row_number`, `rank` and `dense_rank`."""
    null_in_index: str = "first"
    """Where an ascending index has NULL: `first`, `last`, or `either` if it can be read in both ways."""
    completes_sorts: bool = False
    """Whether it sorts by further keys while an index gives it the rows in the order of the first."""
    joins_in_sort_order: bool = True
    """Whether it begins a join with the table whose index serves ORDER BY, so that LIMIT ends the join early."""
    knows_columns: bool = True
    """Whether its optimizer has statistics for columns without an index."""
    detour: float = 1
    """The cost of reaching a row through a secondary index, relative to reaching it by the primary key."""
    costs: Costs = Costs()
    """The default costs, which the federation or learned costs replace."""
    _odd: dict[str, None] | None = None
    """The conditions for odd rows in what has been printed, innermost first. None where every row must be exact."""

    # What the planner asks

    def is_exact(self, expr: Expr) -> bool:
        return self._prints(self.value, expr)

    def can_sort(self, expr: Expr) -> bool:
        """Whether the source may group and sort by an expression."""
        return self._prints(self.sort_value, expr)

    def can_filter(self, ref: Ref) -> bool:
        """Whether keys can be sent for this column."""
        return "in" in self.templates and self.is_exact(ref)

    def can_look_up(self, ref: Ref, sought: Ref) -> bool:
        """Whether an index on `ref` can find the rows that equal `sought`. It cannot if either must be converted."""
        if not (ref.type == sought.type or (types.is_integer(ref.type) and types.is_integer(sought.type))):
            return False
        if self.index_hint(Call("=", (ref, sought))) is not None:
            return True
        # The text that a subquery gives may have any collation.
        is_doubtful = sought.type == types.VARCHAR and sought.column.storage is None
        return not is_doubtful and all(self.value(each) == self.stored(each) for each in (ref, sought))

    def is_indexed(self, expr: Expr) -> bool:
        """Whether an index finds the rows in which this function of a column equals a constant."""
        return False

    def is_index_order(self, ref: Ref, key: SortKey, query: Select) -> bool:
        """Whether an index on the key's column, read from one of its ends, gives the rows in the key's order."""
        has_null_first = key.nulls_first != key.descending
        if self.null_in_index not in ("either", "first" if has_null_first else "last") and may_be_null(ref, query):
            return False
        return self.sorts_as_stored(ref, key, query)

    def can_run(self, query: Select) -> bool:
        """Whether the source computes a query exactly, and may use its outputs in a further query."""
        return self._prints(self.nested, query)

    def can_answer(self, query: Select) -> bool:
        """Whether the rows of a whole statement need no further work. Its outputs may be of any type."""
        return all(map(self.is_exact, query.where)) and self._prints(self.statement, query)

    def most_pieces(self, document: Ref) -> int:
        """A source may parse a JSON document again for each piece that it extracts. For more, it sends the whole."""
        return 6

    def nested_scans(self, query: Select) -> Sequence[Sequence[Scan]]:
        """Groups of tables that the source might join by nested loops without an index, in quadratic time."""
        return ()

    def push(self, condition: Expr) -> Pushdown:
        if self.is_exact(condition):
            return Pushdown(condition, recheck=False)
        return Pushdown(self._superset(condition), recheck=True)

    def statement(self, query: Select) -> str:
        """The query as it is shown and sent, apart from any wrapping for transport."""
        outputs = [
            self._transported(value)
            if isinstance(value := output.value, Ref) and value.column.storage and value not in (query.group or ())
            else Dialect.output(self, query, value)
            for output in query.outputs
        ]
        if query.ranking:
            return self._ranked(query, query.ranking, outputs)
        return self.select(query, outputs, outermost=True)

    # What subclasses decide

    def column(self, ref: Ref) -> str:
        """An expression that has Plait's value of a stored column, and compares as DuckDB compares that value."""
        return self.stored(ref)

    def transported(self, ref: Ref) -> str:
        """A stored column of any type as an output, in the form that the session decodes."""
        return self.stored(ref)

    def operands(self, call: Call) -> list[str]:
        """The arguments of a call, with the conversions that the database needs to compute with them."""
        return [*map(self.value, call.args)]

    def widen(self, condition: Expr) -> Expr | None:
        """An exact condition that holds wherever this inexact one does."""
        return None

    def index_hint(self, condition: Expr) -> str | None:
        """A weaker condition on the bare column, for an index to serve where `column` converts the column."""
        return None

    def compared_in_case(self, test: CaseTest) -> str | None:
        """A comparison of `lower` or `upper` with constants, if there is a better form than the templates give."""
        return None

    def guard(self, ref: Ref, conditions: list[Expr]) -> str | None:
        """A condition that raises an error if a stored value does not fit its type, and is otherwise true.

        It is added for each column that the source computes with, because Plait never sees those values.
        `conditions` are those that every row meets anyway.
        """
        return None

    def literal(self, literal: Literal) -> str:
        text, family = literal.text, types.family(literal.type)
        if text is None:
            return "NULL"
        if family is Family.TEXT:
            return self.text(text)
        if family is Family.DOUBLE:
            require(math.isfinite(float(text)))
            return text if "e" in text else f"{text}e0"
        if family in (Family.EXACT, Family.BOOLEAN):
            return f"({text})" if text.startswith("-") else text
        require(ORDINARY_MOMENT.fullmatch(text) is not None)
        return f"{literal.type} {quote_text(text)}"

    def text(self, text: str) -> str:
        require("\0" not in text)
        return quote_text(text)

    def as_value(self, predicate: str) -> str:
        """A condition in the place of a value. A database without a boolean type needs a CASE."""
        return predicate

    def as_predicate(self, value: str) -> str:
        """A BOOLEAN value in the place of a condition. A database without a boolean type needs a comparison."""
        return value

    def aliased(self, relation: str, alias: str) -> str:
        return f"{relation} AS {self.name(alias)}"

    def limited(self, select: str, rows: int) -> str:
        """A whole SELECT, which begins with that word, cut to its first rows."""
        return f"{select} LIMIT {rows}"

    def join_keyword(self, relation: Scan | Derived, *, has_condition: bool) -> str:
        """The words before the right side of an inner join."""
        return "JOIN" if has_condition else "CROSS JOIN"

    def name(self, name: str) -> str:
        return quote_name(name)

    def table(self, table: Table) -> str:
        if isinstance(table.name, NativeName):
            # The query may end with a comment.
            return f"({table.definition}\n)"
        return ".".join(self.name(part) for part in (table.name.schema, table.name.name) if part)

    def part(self, scan: Scan) -> list[str]:
        """The conditions that restrict a scan to its `part`."""
        return []

    def sort_value(self, expr: Expr) -> str:
        """A value to group or sort by, or to take the minimum, maximum or distinct count of."""
        return self.value(expr)

    def sort_key(self, key: SortKey, *, nullable: bool) -> str:
        """A key without NULLs keeps the source's default order for them, so that an index can replace the sort."""
        nulls = f" NULLS {'FIRST' if key.nulls_first else 'LAST'}" if nullable else ""
        return f"{self.sort_value(key.value)}{' DESC' if key.descending else ''}{nulls}"

    def sorts_as_stored(self, ref: Ref, key: SortKey, query: Select) -> bool:
        """Whether ORDER BY gets the bare column for this key."""
        return self.sort_value(ref) == self.stored(ref)

    def order_keys(self, query: Select) -> list[str]:
        return [self.sort_key(key, nullable=may_be_null(key.value, query)) for key in query.order]

    def group_keys(self, query: Select, *, outermost: bool) -> list[str]:
        return [self.sort_value(key) for key in query.group or ()]

    def subquery(self, subquery: Subquery) -> str:
        query = self.nested(subquery.query)
        if subquery.operand is not None:
            return f"({self.value(subquery.operand)} IN {query})"
        return f"EXISTS {query}" if subquery.kind == "exists" else query

    # Printing

    def value(self, expr: Expr) -> str:
        if types.family(expr.type) not in self.families:
            raise Inexact
        if isinstance(expr, Literal):
            return self.literal(expr)
        if isinstance(expr, Ref):
            require(not expr.column.is_overridden)
            return self.column(expr) if expr.column.storage else self.stored(expr)
        text = self.call(expr) if isinstance(expr, Call) else self.subquery(expr)
        return self.as_value(text) if _is_predicate(expr) else text

    def predicate(self, expr: Expr) -> str:
        """A BOOLEAN expression in the place of a condition."""
        if isinstance(expr, Call | Subquery) and _is_predicate(expr):
            return self.call(expr) if isinstance(expr, Call) else self.subquery(expr)
        return self.as_predicate(self.value(expr))

    def call(self, call: Call) -> str:
        if (test := case_test(call)) and (compared := self.compared_in_case(test)):
            return compared
        require(call.op in self.templates)
        return self.fill(self.templates[call.op], in_own_spelling(call))

    def fill(self, template: Template, call: Call) -> str:
        if callable(template):
            return template(self, call)
        operands = self.operands(call)
        return template.format(*operands, rest=", ".join(operands[1:]))

    def note_odd(self, condition: str) -> None:
        """Say that what is being printed is inexact on the rows that meet a condition."""
        if self._odd is None:
            raise Inexact
        self._odd[condition] = None

    def apart_from_odd(self, call: Call) -> str:
        """`is_odd`, `unless_odd` or `holds_or_odd`. A CASE keeps the source from computing with an odd value."""
        (expr,), printer = call.args, copy.copy(self)
        printer._odd = odd = dict[str, None]()
        text = printer.predicate(expr) if call.op == "holds_or_odd" else printer.value(expr)
        require(odd and not subqueries(expr) and not calls([expr], *AGGREGATES))
        # The conditions are tested on every row, so arithmetic in them could overflow where a choice avoids that.
        require(not (calls([expr], "case", "coalesce") and calls([expr], "+", "-", "*")))
        whens = " ".join(f"WHEN {each} THEN {'NULL' if call.op == 'unless_odd' else 1}" for each in odd)
        if call.op == "unless_odd":
            return f"CASE {whens} ELSE {text} END"
        if call.op == "is_odd":
            return f"(CASE {whens} ELSE 0 END = 1)"
        # An optimizer expects few rows to pass `=`, and a third of them to pass `>`.
        is_selective = isinstance(expr, Call) and FUNCTIONS[expr.op].selectivity <= 0.1
        return f"(CASE {whens} WHEN {text} THEN 1 END {'= 1' if is_selective else '> 0'})"

    def values(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.value, exprs))

    def case(self, call: Call, result: Callable[[Expr], str]) -> str:
        arms = zip(call.args[:-1:2], call.args[1::2], strict=True)
        whens = " ".join(f"WHEN {self.predicate(when)} THEN {result(then)}" for when, then in arms)
        return f"CASE {whens} ELSE {result(call.args[-1])} END"

    def stored(self, ref: Ref) -> str:
        """The bare column."""
        return f"{self.name(ref.alias)}.{self.name(ref.column.stored_name)}"

    def nested(self, query: Select) -> str:
        outputs = [f"{self.output(query, each.value)} AS {self.name(each.name)}" for each in query.outputs]
        return f"({self.select(query, outputs)})"

    def output(self, query: Select, expr: Expr) -> str:
        """A group key is printed as in GROUP BY, so that the server sees that it is one."""
        return self.sort_value(expr) if expr in (query.group or ()) else self.value(expr)

    def select(self, query: Select, outputs: list[str], *, outermost: bool = False) -> str:
        relations, conditions = self.relations(query.relations, query.where)
        text = f"SELECT {', '.join(outputs) or '1'} FROM {relations}"
        where = [text for each in flattened(query.relations) if isinstance(each, Scan) for text in self.part(each)]
        values = [output.value for output in query.outputs]
        if outermost and query.group is None:
            computed = [*query.where, *[it.value for it in query.order], *[it for it in values if type(it) is not Ref]]
            computed += query.ranking.expressions() if query.ranking else ()
        else:
            computed = query.expressions()
        # Plait itself checks the values of an output, if all rows reach it.
        checked = values if outermost and query.limit is None and not (query.having or query.ranking) else ()
        where += conditions + self._guards(computed, query.where, checked)
        if where:
            text += f" WHERE {' AND '.join(where)}"
        if query.group:
            text += f" GROUP BY {', '.join(self.group_keys(query, outermost=outermost))}"
        if query.having:
            text += f" HAVING {' AND '.join(map(self.predicate, query.having))}"
        if query.order:
            text += f" ORDER BY {', '.join(self.order_keys(query))}"
        return text if query.limit is None else self.limited(text, query.limit)

    def relations(self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...]) -> tuple[str, list[str]]:
        """Relations joined by their conditions, and the printed conditions that belong to none of those joins.

        A condition goes to the first inner join after which all its tables are in scope. One with a subquery or a
        column of an outer query is left for WHERE, because some databases restrict those in ON.
        """
        if len(relations) == 1 and not isinstance(relations[0], LeftJoin):
            return self.relation(relations[0]), self.conditions(conditions)
        parts = [part for each in conditions for part in conjuncts(each)]
        needs = {it: read for it in parts if len(read := aliases(it)) > 1 and not subqueries(it)}
        text, pending, present = "", list(relations), set[str]()

        def ready(each: Relation) -> list[Expr]:
            return [] if isinstance(each, LeftJoin) else [it for it in needs if needs[it] - present == {each.alias}]

        while pending:
            # A later relation goes first if that avoids a cross join. An outer join or a subclass of Scan never moves.
            movable = itertools.takewhile(lambda each: type(each) in (Scan, Derived), pending)
            relation = pending.pop(next((at for at, each in enumerate(movable) if ready(each)), 0))
            if isinstance(relation, LeftJoin):
                right, on = self.relations(relation.relations, relation.on)
                on += self._guards(relation.on, relation.on)
                text += f" LEFT JOIN {right if len(relation.relations) == 1 else f'({right})'}"
                text += f" ON {' AND '.join(on) or '1 = 1'}"
            else:
                own = ready(relation)
                text += f" {self.join_keyword(relation, has_condition=bool(own))} " if text else ""
                text += self.relation(relation) + (f" ON {' AND '.join(self.conditions(own))}" if own else "")
                present.add(relation.alias)
        return text, self.conditions(it for it in parts if not (it in needs and needs[it] <= present))

    def relation(self, relation: Scan | Derived) -> str:
        body = self.nested(relation.query) if isinstance(relation, Derived) else self.table(relation.table)
        return self.aliased(body, relation.alias)

    def conditions(self, conditions: Iterable[Expr]) -> list[str]:
        """Index hints are cheap to test and let few other rows pass, so their exact conditions are tested last."""
        parts = [(self.index_hint(part), self.condition(part)) for each in conditions for part in conjuncts(each)]
        return [hint or exact for hint, exact in parts] + [exact for hint, exact in parts if hint]

    def condition(self, expr: Expr) -> str:
        """A predicate at the top of WHERE or ON, where it may give FALSE in place of NULL."""
        return self.predicate(expr)

    def _ranked(self, query: Select, ranking: Ranking, outputs: list[str]) -> str:
        """A partition's keys are printed as sort keys, since a database finds the partitions by sorting."""
        require(self.has_windows)
        keys = [self.sort_key(SortKey(key), nullable=False) for key in ranking.partition]
        order = [self.sort_key(key, nullable=may_be_null(key.value, query)) for key in ranking.order]
        clauses = (f"{words} {', '.join(it)}" for words, it in (("PARTITION BY", keys), ("ORDER BY", order)) if it)
        names = [f"c{place}" for place in range(len(outputs))]
        items = [
            *map(self.aliased, outputs, names),
            self.aliased(f"{ranking.function}() OVER ({' '.join(clauses)})", "n"),
        ]
        ranked = self.aliased(f"({self.select(query, items, outermost=True)})", "ranked")
        kept = ", ".join(map(self.name, names)) or "1"
        return f"SELECT {kept} FROM {ranked} WHERE {self.name('n')} <= {ranking.limit}"

    @functools.cached_property
    def _printed_columns(self) -> dict[Ref, str]:
        return {}

    def _transported(self, ref: Ref) -> str:
        """A kept plan prints the same columns on every run, so their texts are kept too."""
        if (text := self._printed_columns.get(ref)) is None:
            if len(self._printed_columns) > 4096:
                self._printed_columns.clear()
            text = self._printed_columns[ref] = self.transported(ref)
        return text

    def _guards(self, computed: Iterable[Expr], conditions: Iterable[Expr], checked: Sequence[Expr] = ()) -> list[str]:
        met = [part for condition in conditions for part in conjuncts(condition)]
        refs = (it for it in dict.fromkeys(free_refs(*computed)) if it.column.storage and not it.column.is_overridden)
        guards = ((ref, self.guard(ref, met)) for ref in refs if ref not in checked)
        return [guard for ref, guard in guards if guard and (ref.type.endswith("[]") or self.is_exact(ref))]

    def _superset(self, condition: Expr) -> Expr | None:
        if self.is_exact(condition):
            return condition
        if isinstance(condition, Call) and condition.op in ("and", "or"):
            parts = [part for arg in condition.args if (part := self._superset(arg)) is not None]
            complete = condition.op == "and" or len(parts) == len(condition.args)
            # Parts that are each exact may together be too deep or too large.
            widened = combine(condition.op, parts) if parts and complete else None
        else:
            widened = self.widen(condition) or Call("holds_or_odd", (condition,))
        return widened if widened is not None and self.is_exact(widened) else None

    def _prints(self, printer: Callable[[Printed], object], printed: Printed) -> bool:
        try:
            printer(printed)
        except Inexact:
            return False
        return True


def _is_predicate(expr: Call | Subquery) -> bool:
    return expr.op in PREDICATES if isinstance(expr, Call) else expr.kind != "scalar"


def may_be_null(expr: Expr, query: Select) -> bool:
    """False for a column that is declared NOT NULL and not outer-joined, or whose NULLs a condition discards."""
    if not isinstance(expr, Ref):
        return True
    is_inner = any(isinstance(each, Scan) and each.alias == expr.alias for each in query.relations)
    if is_inner and expr.column.storage is not None and not expr.column.nullable:
        return False
    conditions = [part for each in query.where for part in conjuncts(each)]
    return not (is_compared(expr, COMPARISONS, conditions) or Call("not", (Call("is_null", (expr,)),)) in conditions)


@dataclass(frozen=True)
class Offer:
    """A source's dialect, with the restrictions that the federation sets for that source."""

    dialect: Dialect
    forbid: frozenset[str] = frozenset()
    max_scan_rows: int | None = None
