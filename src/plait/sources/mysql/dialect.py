"""What MySQL and MariaDB compute as DuckDB does, and how they must be asked.

What it prints must hold under any collation of the connection, and under the `Variables` that the statement runs with.
"""

import array
import base64
import copy
import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from decimal import Context, Decimal
from typing import ClassVar

from plait.algebra import types
from plait.algebra.costs import Costs
from plait.algebra.functions import AGGREGATES
from plait.algebra.queries import (
    COMPARISONS,
    Call,
    Derived,
    Expr,
    LeftJoin,
    Literal,
    Ref,
    Relation,
    Scan,
    Select,
    SortKey,
    Subquery,
    calls,
    conjuncts,
    free_refs,
    outer_refs,
    subqueries,
    substitute,
    walk,
)
from plait.algebra.tables import Table
from plait.algebra.types import Family
from plait.embedded import quote_text
from plait.sources.dialect import (
    STANDARD,
    Dialect,
    Templates,
    leads_index,
    may_be_null,
    only_if,
    payload,
    require,
)
from plait.sources.letter_case import CaseTest
from plait.sources.mysql import casts, checksums, dates, durations, hints, json, numbers, time, uuids
from plait.sources.mysql import text as texts
from plait.sources.mysql.base import MySQLBase
from plait.sources.mysql.ranges import fits, range_of
from plait.sources.mysql.settings import ALL_ROWS, SORTED_CHARACTERS, Variables
from plait.sources.mysql.types import CALENDAR_KINDS, KINDS, TEXT_KINDS, MySQLType, declared_size
from plait.sources.time import hint_for_ranges, ranged_moment

_PLAITS_VARIABLES = Variables()
_HINTED = COMPARISONS - {"<>"} | {"in", "like"}
_MAX_SCALE = 30
_MANY_DOCUMENTS, _SHORT_ROW = 5000, 400
_FLOATING = (types.FLOAT, types.DOUBLE)
_SIMPLE_ENUM = re.compile(r"enum\('[a-z][-\w .]*'(,'[a-z][-\w .]*')*\)", re.ASCII | re.IGNORECASE)
_WIDE = Context(prec=80)
_UNCACHED = Literal("(RAND() < 2)", types.BOOLEAN)
"""Always true. MariaDB does not cache the answers of a subquery that draws a random number."""
# The server refuses to compare a column with a literal that its character set cannot spell.
_SPELLS = {
    "utf8mb4": re.compile(".*", re.DOTALL),
    **dict.fromkeys(("utf8", "utf8mb3"), re.compile("[\0-\uffff]*")),
    "latin1": re.compile("[\0-\x7f\xa0-\xff]*"),
    **dict.fromkeys(("ascii", "latin2", "cp1250", "cp1251", "gbk", "big5", "euckr"), re.compile("[\0-\x7f]*")),
}
# Under other collations, the range of an index that serves LIKE 'k%' leaves out a k before a tab or an emoji.
_FINDS_PREFIXES = re.compile(r"(?:latin1|ascii|utf8|utf8mb3)_\w+_c[is]|utf8mb4_(?:general|unicode_520|0900)_\w+")


class MySQLDialect(MySQLBase):
    families = Dialect.families - {Family.INTERVAL}
    knows_columns = False
    prefers_indexes = True
    joins_in_sort_order = False
    detour = 3
    costs = Costs(scan=0.2e-6, lookup=1.1e-6, join=0.15e-6, aggregate=0.13e-6, value=0.2e-6)

    def __init__(self, version: str, defaults: Variables | None = None) -> None:
        """`version` is as in the server's greeting, where MariaDB may put 5.5.5 before its own."""
        self._variables, self._defaults = _PLAITS_VARIABLES, defaults or _PLAITS_VARIABLES
        self.is_mariadb = "MariaDB" in version
        numbers = tuple(map(int, re.findall(r"\d+", version.removeprefix("5.5.5-"))[:3]))
        self.hashes_joins = not self.is_mariadb and numbers >= (8, 0, 18)
        # Unlike these two, utf8mb4_bin ignores trailing blanks. In MariaDB 10.5, the first ignores a trailing NUL.
        bytewise = "utf8mb4_nopad_bin" if self.is_mariadb else "utf8mb4_0900_bin"
        self._collation = bytewise if numbers >= ((10, 11) if self.is_mariadb else (8, 0, 17)) else None
        self._casts_to_double = self.is_mariadb or numbers >= (8, 0, 17)
        self._clips_unsigned = self.is_mariadb and numbers < (10, 11)
        """Whether an unsigned group key that is computed may come back as at most 2^63 - 1."""
        self.doubles_cardinality = self.is_mariadb and numbers < (11,)
        self.has_windows = self.is_mariadb or numbers >= (8, 0, 2)
        self.has_lateral = not self.is_mariadb and numbers >= (8, 0, 14)
        self._compares_instants = self.is_mariadb and numbers >= (10, 4)
        """Whether the server handles a TIMESTAMP as it is stored, without going through the local time."""

    def variables_for(self, query: Select) -> Variables:
        """The server's defaults if the query reads a view or a table with a virtual column, and else Plait's."""
        return self._defaults if any(_has_computed_column(scan.table) for scan in query.scans()) else _PLAITS_VARIABLES

    def statement(self, query: Select) -> str:
        """The planner asks its questions under Plait's variables, so printing under others must allow as much."""
        is_own = self.variables_for(query) is _PLAITS_VARIABLES
        printer = self if is_own else self._under_defaults
        if checked := dates.worth_checking_once(query):
            printer = copy.copy(printer)
            printer._checked = checked
        return Dialect.statement(printer, query)

    @functools.cached_property
    def _under_defaults(self) -> "MySQLDialect":
        printer = copy.copy(self)
        printer._variables = self._defaults
        return printer

    # Values

    def name(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text(self, text: str) -> str:
        """What a backslash means depends on the SQL mode, so a text that needs one is written in hexadecimal."""
        return f"_utf8mb4 X'{text.encode().hex()}'" if "\\" in text or "\0" in text else quote_text(text)

    def literal(self, literal: Literal) -> str:
        if literal.type in (types.VARCHAR, types.UUID) and literal.text is not None:
            return self.bytewise(self.text(literal.text))
        if literal.type == types.BLOB and literal.text is not None:
            return f"_binary X'{types.blob_bytes(literal.text).hex()}'"
        if literal.type == types.TIME and literal.text is not None:
            return self.bytewise(quote_text(durations.padded(literal.text)))
        if literal.type == types.FLOAT and literal.text is not None:
            # The server computes with a FLOAT as the DOUBLE of the same value.
            literal = Literal(repr(array.array("f", [float(literal.text)])[0]), types.DOUBLE)
        if literal.type == types.TIMESTAMPTZ and literal.text is not None:
            literal = Literal(literal.text.removesuffix("+00"), types.TIMESTAMP)
        return super().literal(literal)

    def value(self, expr: Expr) -> str:
        require(not types.is_decimal(expr.type) or types.digits(expr.type)[1] <= _MAX_SCALE)
        if isinstance(expr, Ref) and uuids.is_stored(expr):
            return self.bytewise(uuids.text_of(expr, self.stored(expr)))
        return super().value(expr)

    def column(self, ref: Ref) -> str:
        stored = _stored(ref)
        assert stored is not None
        require(KINDS[stored.type].computable)
        column = self._sent(ref, stored)
        if self._is_local_time(stored):
            return f"IF(UNIX_TIMESTAMP({self.stored(ref)}), {dates.in_utc(self._seconds(ref, stored))}, NULL)"
        if stored.type == "timestamp" or ref in self._checked:
            return f"IF(YEAR({column}), {column}, NULL)"
        if stored.type in CALENDAR_KINDS:
            return dates.checked(column)
        if stored.type == "time":
            return self.bytewise(durations.checked(column))
        if _may_hide_places(ref):
            return f"CAST(CONCAT({column}) AS DECIMAL(65, {_places(ref)}))"
        if stored.type not in TEXT_KINDS or self._is_bytewise(stored):
            return column
        if stored.type == "enum" or not stored.collation.startswith("utf8mb4_"):
            column = f"CONVERT({column} USING utf8mb4)"
        return self.bytewise(column)

    def transported(self, ref: Ref) -> str:
        stored = _stored(ref)
        assert stored is not None
        if uuids.is_binary(ref):
            return f"HEX({self.stored(ref)})"
        if self._is_local_time(stored):
            seconds = self._seconds(ref, stored)
            if not stored.overridden:
                return seconds
            # An override converts the text that the column has in UTC.
            moment = f"CAST({dates.in_utc(seconds)} AS DATETIME({declared_size(stored.declared_type)[0]}))"
            return f"IF(UNIX_TIMESTAMP({self.stored(ref)}), {moment}, {self.stored(ref)})"
        return f"CONCAT({self.stored(ref)})" if self._may_become_zero(stored) else self._sent(ref, stored)

    def guard(self, ref: Ref, conditions: list[Expr]) -> str | None:
        is_needed = ref in self._checked or ((stored := _stored(ref)) and self._may_become_zero(stored))
        return dates.check(self.stored(ref)) if is_needed else None

    def _may_become_zero(self, stored: MySQLType) -> bool:
        """Under these modes, a day that does not exist turns into zeros when it is copied to a temporary table."""
        return stored.type in ("date", "datetime") and self._variables.validates_dates

    def _sent(self, ref: Ref, stored: MySQLType) -> str:
        column = self.stored(ref)
        if stored.type == "char" and self._variables.pads_chars:
            return f"RTRIM({column})"
        if stored.type == "rounded double" and stored.in_view:
            # What a view computes is rounded only when it is printed.
            column = f"CONCAT({column})"
        return KINDS[stored.type].sent.replace("{}", column)

    def _is_local_time(self, stored: MySQLType) -> bool:
        return stored.type == "timestamp" and not self._variables.is_utc

    def _seconds(self, ref: Ref, stored: MySQLType) -> str:
        if stored.in_view and self._variables.may_repeat_hours and not self._compares_instants:
            return dates.seconds_through_view(self.stored(ref), has_lateral=self.has_lateral)
        return f"UNIX_TIMESTAMP({self.stored(ref)})"

    # Functions

    def call(self, call: Call) -> str:
        require(not any(map(numbers.may_be_infinite, call.args)))
        return super().call(call)

    def operands(self, call: Call) -> list[str]:
        first, *rest = call.args
        if call.op == "is_null" and first in self._checked:
            return [f"TO_DAYS({self.counted_moment(first)})"]
        if call.op == "is_null" and isinstance(first, Ref) and _kind(first) not in (None, *CALENDAR_KINDS):
            require(not first.column.is_overridden or uuids.is_binary(first))
            return [self.stored(first)]
        if call.op not in ("=", "<>", "not_distinct", "in", "like"):
            return super().operands(call)
        # MariaDB rounds a value to the column's scale when it looks it up in an index, so that index is hidden.
        places = max(map(_places, call.args))
        pairs = zip(call.args, [self.value(first), *map(self._uncollated, rest)], strict=True)
        return [f"({text} + 0.0)" if isinstance(it, Ref) and _places(it) < places else text for it, text in pairs]

    def _uncollated(self, expr: Expr) -> str:
        """A constant text in this form takes the collation of what it is compared with."""
        if isinstance(expr, Literal) and expr.type in (types.VARCHAR, types.UUID) and expr.text is not None:
            return self.text(expr.text)
        return self.value(expr)

    def _arithmetic(self, call: Call) -> str:
        """The server has two kinds of exact arithmetic: in 64 bits, which can overflow, and in 65 digits."""
        left, right = map(self.value, call.args)
        if call.type == types.BIGINT and all(fits(range_of(arg), types.BIGINT) for arg in call.args):
            # One unsigned operand would make the result unsigned, and `%` or CASE can hide one.
            left, right = (
                text if _is_signed(arg) else f"CAST({text} AS SIGNED)"
                for arg, text in zip(call.args, (left, right), strict=True)
            )
        else:
            if not any(types.digits(arg.type)[1] for arg in call.args):
                left = f"CAST({left} AS DECIMAL(65))"
                if not (types.is_decimal(call.type) or fits(range_of(call, unchecked=True), call.type)):
                    require(call.type != types.HUGEINT)
                    low, high = types.limits(call.type)
                    self.note_odd(f"{left} {call.op} {right} NOT BETWEEN {low} AND {high}")
                if fits(range_of(call), types.BIGINT):
                    return f"CAST({left} {call.op} {right} AS SIGNED)"
            elif call.op == "-" and not any(map(_has_signed_column, call.args)):
                # The difference of two unsigned decimals is unsigned, and a temporary table would cut it off at 0.
                left = f"CAST({left} AS DECIMAL(65, {types.digits(call.args[0].type)[1]}))"
        return f"({left} {call.op} {right})"

    def _like(self, call: Call) -> str:
        text, pattern = self.operands(call)
        if (stored := _stored(call.args[0])) and not _FINDS_PREFIXES.fullmatch(stored.collation):
            text = f"CONCAT({text})"
        return f"({self.characters(text)} LIKE {self.characters(pattern)} ESCAPE '!')"

    def _in_tuples(self, call: Call) -> str:
        """MariaDB joins with a long list. Through an index on one of the columns, it would read the rows of a common
        value once for each key that has it. Adding zero keeps it from using that index for the join."""
        zero = " + 0" if self.is_mariadb and not leads_index(call.args[:-1]) else ""
        return f"(({', '.join(self.value(arg) + zero for arg in call.args[:-1])}) IN ({payload(call)}))"

    def _in_bitmap(self, call: Call) -> str:
        column, low, high = map(self.value, call.args[:3])
        bits, place = base64.b64decode(payload(call)).hex(), f"({column} - {low})"
        bit = f"ASCII(SUBSTRING(X'{bits}', ({place} >> 3) + 1, 1)) >> ({place} & 7) & 1"
        return f"IF({column} BETWEEN {low} AND {high}, {bit}, 0)"

    templates: ClassVar[Templates] = {
        **STANDARD,
        **casts.TEMPLATES,
        **checksums.TEMPLATES,
        **json.TEMPLATES,
        **numbers.TEMPLATES,
        **time.TEMPLATES,
        "not_distinct": "({0} <=> {1})",
        **dict.fromkeys("+-*", _arithmetic),
        "double": lambda self, call: self.fill("CAST({0} AS DOUBLE)" if self._casts_to_double else "({0} + 0e0)", call),
        **texts.TEMPLATES,
        "like": _like,
        **{op: only_if(lambda call: _keeps_encoding(call.args[0]), f"{op}({{0}})") for op in ("min", "max")},
        "in_tuples": _in_tuples,
        "in_bitmap": _in_bitmap,
    }

    # Indexes

    def conditions(self, conditions: Iterable[Expr]) -> list[str]:
        """A hint would skip a date that does not exist. Without an index all rows are read, so all are checked."""
        parts = [part for each in conditions for part in conjuncts(each)]
        checks = [
            dates.check(self.stored(ref))
            for part in parts
            if isinstance(part, Call) and part.args and isinstance(ref := part.args[0], Ref)
            if (stored := _stored(ref)) and stored.type in ("date", "datetime") and not stored.searchable
            if part.op in _HINTED and self._can_hint(part.op, stored, part.args[1:])
        ]
        return [*dict.fromkeys(checks), *super().conditions(parts)]

    def most_pieces(self, document: Ref) -> int:
        """To check a text before it extracts a piece takes the server several times as long as to send a short one."""
        rows, width = stored.table_size if isinstance(stored := document.column.storage, MySQLType) else (0, 0)
        is_slow = document.type == types.VARCHAR and rows >= _MANY_DOCUMENTS and width <= _SHORT_ROW
        return 1 if is_slow else super().most_pieces(document)

    def is_indexed(self, expr: Expr) -> bool:
        return texts.is_indexed(self, expr)

    def compared_in_case(self, test: CaseTest) -> str:
        return texts.compared(self, test)

    def index_hint(self, condition: Expr) -> str | None:
        if (ref := ranged_moment(condition)) and (stored := _stored(ref)) and stored.searchable:
            return hint_for_ranges(self, condition)
        if self._is_hinted_last(condition):
            return None
        return (
            self._hint(condition) or json.extraction_hint(self, condition) or texts.alternatives_hint(self, condition)
        )

    def _is_hinted_last(self, condition: Expr) -> bool:
        """Whether the hint is a list of ranges, which is slower to test than the exact condition."""
        if not isinstance(condition, Call) or condition.op != "in" or (stored := _stored(condition.args[0])) is None:
            return False
        return self._is_local_time(stored) or _may_hide_places(condition.args[0])

    def _hint(self, condition: Expr) -> str | None:
        """A condition on the bare column, where the exact one hides that in a collation, a check or a conversion."""
        if not isinstance(condition, Call) or condition.op not in _HINTED:
            return None
        op, (ref, *others) = condition.op, condition.args
        if not isinstance(ref, Ref) or (stored := _stored(ref)) is None:
            return None
        if uuids.is_stored(ref):
            return uuids.hint(self, op, ref, others)
        if stored.type == "enum":
            return (
                f"({self.stored(ref)} IN ({', '.join(map(self._uncollated, others))}))"
                if _are_labels(condition)
                else None
            )
        if _may_hide_places(ref):
            return self._rounding_hint(op, ref, others)
        if not self._can_hint(op, stored, others):
            return None
        if self._is_local_time(stored):
            return self._local_time_hint(op, ref, stored, others)
        column, rest = self.stored(ref), ", ".join(self._sought(other, stored) for other in others)
        if op == "like":
            return f"({column} LIKE {rest} ESCAPE '!')"
        hint = f"{column} IN ({rest})" if op == "in" else f"{column} {op} {rest}"
        if op in (">", ">=") and stored.type != "timestamp" and stored.searchable and (texts := _constants(others)):
            # A date such as 1980-05-00 sorts before its month. It must be read, so that it fails the check.
            day = date.fromisoformat(texts[0][:10])
            hint = " OR ".join([hint, *dates.partly_known(column, day, has_time=stored.type == "datetime")])
        return f"({hint})"

    def _sought(self, other: Expr, stored: MySQLType) -> str:
        if isinstance(other, Ref):
            return self.stored(other)
        if not (stored.in_view and stored.collation):
            return self._uncollated(other)
        # A view's column may be a constant too, and the server refuses to compare two of different collations.
        return f"CONVERT({self._uncollated(other)} USING {stored.character_set}) COLLATE {stored.collation}"

    def _local_time_hint(self, op: str, ref: Ref, stored: MySQLType, others: Sequence[Expr]) -> str | None:
        column, other = self.stored(ref), others[0]
        if not isinstance(other, Ref):
            return hints.ranges(
                column,
                op,
                [dates.seconds_of(text) for text in _constants(others)],
                lambda seconds: dates.local_bound(seconds, is_upper=False),
                lambda seconds: dates.local_bound(seconds + 1, is_upper=True),
            )
        if self._compares_instants or not self._variables.may_repeat_hours:
            return f"({column} {op} {self.stored(other)})" if op != "in" else None
        near = dates.is_near(column, self.stored(other)), dates.is_near(self.stored(other), column)
        return f"({' AND '.join(near)})" if op == "=" else None

    def _rounding_hint(self, op: str, ref: Ref, others: Sequence[Expr]) -> str | None:
        if not (texts := _constants(others)):
            return None
        # The margin is 1 because the places that are shown may be fewer than the view's definition says.
        return hints.ranges(
            self.stored(ref),
            op,
            [*map(Decimal, texts)],
            lambda number: f"{_WIDE.subtract(number, 1):f}",
            lambda number: f"{_WIDE.add(number, 1):f}",
        )

    def _can_hint(self, op: str, stored: MySQLType, others: Sequence[Expr]) -> bool:
        is_text = stored.type in ("char", "text") and not self._is_bytewise(stored)
        if not (stored.type in CALENDAR_KINDS or (is_text and op in ("=", "in", "like"))):
            return False
        pads_keys = stored.type == "char" and ("nopad" in stored.collation or "0900" in stored.collation)
        if stored.type == "char" and self._variables.pads_chars and (pads_keys or op == "like"):
            return False
        if op == "like" and (pads_keys or not _FINDS_PREFIXES.fullmatch(stored.collation)):
            return False
        if (other := _stored(others[0])) is not None:
            is_padded = other.type == "char" and self._variables.pads_chars
            alike = other.collation == stored.collation and other.type != "enum" and not is_padded
            is_indexed = stored.searchable or other.searchable
            return len(others) == 1 and alike and is_indexed and (is_text or other.type == stored.type)
        if (is_text and not stored.searchable) or not (texts := _constants(others)):
            return False
        if stored.type == "timestamp":
            return all("1971" < text < "2038" for text in texts)
        if not is_text:
            return True
        spells = _SPELLS.get(stored.character_set)
        return spells is not None and all(map(spells.fullmatch, texts)) and (op != "like" or texts[0][:1] not in "%_")

    def _is_bytewise(self, stored: MySQLType) -> bool:
        return stored.type == "text" and stored.collation == self._collation and stored.searchable

    # Sorting and grouping

    def sort_value(self, expr: Expr) -> str:
        # A number in GROUP BY or ORDER BY would be the position of a column.
        require(not isinstance(expr, Literal) and texts.most_characters(expr) <= SORTED_CHARACTERS)
        require(not numbers.may_be_infinite(expr))
        if self._clips_unsigned and expr.type == "UBIGINT" and (isinstance(expr, Call) or _kind(expr) == "bit"):
            return f"CAST({self.value(expr)} AS DECIMAL(20))"
        # Adding zero turns -0 into 0, which the server would group apart.
        return f"({self.value(expr)} + 0e0)" if expr.type in _FLOATING else self.value(expr)

    def sort_key(self, key: SortKey, *, nullable: bool) -> str:
        """The server sorts NULL first and has no NULLS LAST, so any other order needs a further key."""
        value = self.sort_value(key.value)
        parts = [value, *self._tails(key.value)]
        if tie_breaker := self._tie_breaker(key.value):
            parts.append(self.value(tie_breaker))
        ordered = ", ".join(f"{part} DESC" if key.descending else part for part in parts)
        if key.nulls_first != key.descending or not nullable:
            return ordered
        return f"{value} IS {'NOT ' if key.nulls_first else ''}NULL, {ordered}"

    def sorts_as_stored(self, ref: Ref, key: SortKey, query: Select) -> bool:
        """An indexed date is sorted unchecked, so that the index serves. Plait checks the dates that it gets.

        A date of zeros stands for NULL, and sorts after the server's NULL and before every other date.
        """
        if (stored := _stored(ref)) is None or stored.type not in CALENDAR_KINDS:
            return super().sorts_as_stored(ref, key, query)
        is_inner = any(isinstance(each, Scan) and each.alias == ref.alias for each in query.relations)
        is_plain = not (stored.is_computed or self._is_local_time(stored) or self._may_become_zero(stored))
        if query.group is not None or not (is_plain and stored.searchable and is_inner):
            return False
        return (stored.is_required and key.nulls_first != key.descending) or not may_be_null(ref, query)

    def order_keys(self, query: Select) -> list[str]:
        return [
            self.stored(ref) + " DESC" * key.descending
            if isinstance(ref := key.value, Ref)
            and _kind(ref) in CALENDAR_KINDS
            and self.sorts_as_stored(ref, key, query)
            else text
            for key, text in zip(query.order, super().order_keys(query), strict=True)
        ]

    def group_keys(self, query: Select, *, outermost: bool) -> list[str]:
        group = query.group or ()
        keys = [self.sort_value(key) + (" + 0" if outermost and _lures_into_index(key, query) else "") for key in group]
        keys += [tail for key in group for tail in self._tails(key)]
        if calls(query.expressions(), "count_distinct"):
            # With a distinct count, the server finds the groups by sorting.
            keys += map(self.value, filter(None, map(self._tie_breaker, group)))
        return keys

    def _tails(self, key: Expr) -> list[str]:
        """What follows the prefix by which the server sorts a text, in pieces that are each sorted whole."""
        size = self._variables.sorted_characters
        pieces = (
            Call("substring", (key, Literal(str(start + 1), types.BIGINT), Literal(str(size), types.BIGINT)), key.type)
            for start in range(size, texts.most_characters(key), size)
        )
        return [*map(self.value, pieces)]

    def _tie_breaker(self, key: Expr) -> Expr | None:
        """The length of a text. MariaDB pads a sort key with NULs, and so ignores those at the end of a text."""
        return (
            Call("length", (key,), types.BIGINT)
            if self.is_mariadb and key.type in (types.VARCHAR, types.BLOB)
            else None
        )

    # Queries

    def select(self, query: Select, outputs: list[str], *, outermost: bool = False) -> str:
        if query.group is not None:
            after_grouping = [*query.having, *(out.value for out in query.outputs), *(key.value for key in query.order)]
            require(not any(outer_refs(each.query) for each in subqueries(*after_grouping)))
        if self._variables.caches_subqueries and any(ref.type == types.VARCHAR for ref in outer_refs(query)):
            query = replace(query, where=(*query.where, _UNCACHED))
        if query.having:
            having = tuple(substitute(each, lambda expr: _aggregated(expr, query)) for each in query.having)
            query = replace(query, having=having)
        return super().select(query, outputs, outermost=outermost)

    def output(self, query: Select, expr: Expr) -> str:
        # The query around this one may sort by the column, without knowing its length.
        require(texts.most_characters(expr) <= SORTED_CHARACTERS and not numbers.may_be_infinite(expr))
        return super().output(query, expr)

    def condition(self, expr: Expr) -> str:
        exact = self.subquery(expr, is_condition=True) if isinstance(expr, Subquery) else self.predicate(expr)
        return f"{exact} AND {hint}" if self._is_hinted_last(expr) and (hint := self._hint(expr)) else exact

    def subquery(self, subquery: Subquery, *, is_condition: bool = False) -> str:
        operand, query = subquery.operand, subquery.query
        if operand is None:
            return super().subquery(subquery)
        require(not numbers.may_be_infinite(operand))
        require(query.limit is None and _places(operand) == _places(query.outputs[0].value))
        cast = _cast_that_shows_null(operand, query) if self.is_mariadb and not is_condition else None
        if operand.type in _FLOATING and not self._casts_to_double:
            # MySQL 5.7 would find a row twice, once for 0 and once for -0. Adding zero makes the two alike.
            cast = "{} + 0e0"
        # Both sides are cast: with the operand in another type, the subquery would run again for each row.
        sought, offered = map((cast or "{}").format, (self.value(operand), self.output(query, query.outputs[0].value)))
        return f"({sought} IN ({self.select(query, [offered])}))"

    def relations(self, relations: tuple[Relation, ...], conditions: tuple[Expr, ...]) -> tuple[str, list[str]]:
        require(not any(outer_refs(each.query) for each in relations if isinstance(each, Derived)))
        unmerged = tuple([_unmerged(each) if isinstance(each, LeftJoin) else each for each in relations])
        return super().relations(unmerged, conditions)


@functools.lru_cache(maxsize=256)
def _has_computed_column(table: Table) -> bool:
    return any(isinstance(each.storage, MySQLType) and each.storage.is_computed for each in table.columns)


def _stored(expr: Expr) -> MySQLType | None:
    return expr.column.storage if isinstance(expr, Ref) and isinstance(expr.column.storage, MySQLType) else None


def _kind(expr: Expr) -> str | None:
    return stored.type if (stored := _stored(expr)) else None


def _places(expr: Expr) -> int:
    """The decimal places that an exact number may need."""
    if not types.is_decimal(expr.type):
        return 0
    if isinstance(expr, Literal):
        return len((expr.text or "").partition(".")[2].rstrip("0"))
    return types.digits(expr.type)[1]


def _constants(exprs: Sequence[Expr]) -> list[str]:
    """The texts of the expressions if all are literals other than NULL, and otherwise an empty list."""
    texts = [each.text for each in exprs if isinstance(each, Literal) and each.text is not None]
    return texts if len(texts) == len(exprs) else []


def _are_labels(call: Call) -> bool:
    """Whether an index on an enum surely finds these texts.

    It takes a number for a label's position, and finds only the first of two labels that its collation confuses.
    """
    stored, sought = _stored(call.args[0]), _constants(call.args[1:])
    if (
        call.op not in ("=", "in")
        or stored is None
        or not stored.searchable
        or not _SIMPLE_ENUM.fullmatch(stored.declared_type)
    ):
        return False
    labels = stored.declared_type.split("'")[1::2]
    return bool(sought) and set(sought) <= set(labels) and len({each.lower() for each in labels}) == len(labels)


def _may_hide_places(expr: Expr) -> bool:
    """A quotient in a view is shown as 0.3333, but the server compares and adds it as 0.333333333."""
    return (stored := _stored(expr)) is not None and stored.in_view and _places(expr) > 0


def _has_signed_column(expr: Expr) -> bool:
    if isinstance(expr, Call):
        return expr.op in ("+", "-", "*") and any(map(_has_signed_column, expr.args))
    return (stored := _stored(expr)) is not None and stored.type == "number" and "unsigned" not in stored.declared_type


def _is_signed(expr: Expr) -> bool:
    if isinstance(expr, Call):
        return expr.op in ("+", "-", "*")
    stored = _stored(expr)
    return isinstance(expr, Literal) or (stored is not None and stored.type == "number" and expr.type[0] != "U")


def _aggregated(expr: Expr, query: Select) -> Expr | None:
    """Wraps a group key in `min`, because HAVING cannot see the columns inside a key."""
    if isinstance(expr, Call) and expr.op in AGGREGATES:
        return expr
    return Call("min", (expr,), expr.type) if expr in (query.group or ()) else None


def _lures_into_index(key: Expr, query: Select) -> bool:
    """Whether the server would group by walking a secondary index, and look up each row from there."""
    if not isinstance(key, Ref) or not types.is_integer(key.type) or (query.order and query.order[0].value == key):
        return False
    table = next((scan.table for scan in query.scans() if scan.alias == key.alias), None)
    if table is None or table.primary_key[:1] == (key.column.name,):
        return False
    used = {ref.column.name for ref in free_refs(*query.expressions()) if ref.alias == key.alias}
    led = [{*index, *table.primary_key} for index in table.indexes if index[0] == key.column.name]
    return bool(led) and not any(used <= held for held in led)


def _cast_that_shows_null(sought: Expr, query: Select) -> str | None:
    """MariaDB's IN overlooks a NULL among grouped dates, and in a column that could not hold the value sought.

    Only a declaration tells what a column can hold, since an expression gets the narrowest type that will do.
    """
    offered = query.outputs[0].value
    family, ours, theirs = types.family(offered.type), _stored(sought), _stored(offered)
    if family in (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ):
        return "CAST(CAST({} AS DATETIME(6)) AS DECIMAL(20, 6))"
    if not may_be_null(offered, query) or (ours and theirs and ours.declared_type == theirs.declared_type):
        return None
    floating = dict.fromkeys((Family.FLOAT, Family.DOUBLE), "DOUBLE")
    widest = {Family.EXACT: f"DECIMAL(65, {_places(offered)})", **floating}.get(family)
    return widest and f"CAST({{}} AS {widest})"


def _keeps_encoding(text: Expr) -> bool:
    """Whether `min` and `max` give the right text, which they do if the columns that they read are in UTF-8.

    The server takes a group's first text to be in its column's character set. That of a subquery is not known here.
    """
    if text.type != types.VARCHAR:
        return True
    if stored := _stored(text):
        return stored.collation.startswith("utf8")
    read = (_stored(node) for node in walk(text) if isinstance(node, Ref | Subquery) and node.type == types.VARCHAR)
    return all(stored is not None and stored.collation.startswith("utf8mb4") for stored in read)


def _unmerged(relation: Relation) -> Relation:
    """Merged into an outer join, a subquery's constants may stand where a missing row should give NULL.

    A limit keeps the server from merging.
    """
    match relation:
        case LeftJoin(relations):
            return replace(relation, relations=tuple(map(_unmerged, relations)))
        case Derived(Select(outputs, limit=None, group=None) as query) if not all(
            _stored(output.value) for output in outputs
        ):
            return replace(relation, query=replace(query, limit=ALL_ROWS))
    return relation
