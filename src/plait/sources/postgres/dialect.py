"""What PostgreSQL computes as DuckDB does, and how it must be asked."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from plait.algebra import moments, types
from plait.algebra.costs import Costs
from plait.algebra.queries import (
    COUNT_ROWS,
    Call,
    Expr,
    Literal,
    Ref,
    Scan,
    Select,
    Subquery,
    calls,
    outer_refs,
)
from plait.algebra.tables import Table
from plait.algebra.types import Family
from plait.embedded import quote_text
from plait.sources.dialect import (
    STANDARD,
    Dialect,
    Templates,
    is_compared,
    leads_index,
    payload,
    require,
)
from plait.sources.letter_case import CaseTest
from plait.sources.postgres import casts, checksums, nested, numbers, search_path, time
from plait.sources.postgres import text as texts
from plait.sources.postgres.schema import Stamped, has_others_below
from plait.sources.postgres.types import KINDS, PostgresType, name_of

MISFIT = "plait cannot hold "
"""Begins the text with which a guard fails. The alias, the column's name and the value follow."""

_TEXT_KINDS = ("text", "varchar", "bpchar", "enum", "citext")
_SPARSE = 0.08
_HASHED_LIST_VERSION = 150000
"""Before it, the server compares each row with the items of a list one by one. Version 14 does so under NOT."""
_SHORT_LIST = 50
_SCALE_VERSION = 90600
_EXACT_MONEY_VERSION = 120000
"""Some releases before it keep only 16 digits when they cast `money` to `numeric`."""


def stored_type(ref: Ref) -> PostgresType:
    assert ref.column.storage is not None
    return PostgresType.parse(ref.column.storage.type)


class PostgresDialect(Dialect):
    costs = Costs(scan=0.07e-6, lookup=0.9e-6, join=0.15e-6, aggregate=0.055e-6, value=0.07e-6)
    has_windows = True
    null_in_index = "last"

    def __init__(self, encoding: str, version: int) -> None:
        self.completes_sorts = version >= 130000
        self._hashes_lists, self._rounds_money = version >= _HASHED_LIST_VERSION, version < _EXACT_MONEY_VERSION
        self.version = version
        self._has_scale = version >= _SCALE_VERSION
        if encoding != "UTF8":
            # The bytes sort differently, and the encoding may lack a literal's characters.
            self.families -= {Family.TEXT}

    def column(self, ref: Ref) -> str:
        stored = stored_type(ref)
        if stored.kind not in _TEXT_KINDS:
            require(KINDS[stored.kind].native)
            return self.stored(ref)
        # A database's default collation is deterministic: it decides the order, but equal still means same bytes.
        text = KINDS[stored.kind].sent.format(self.stored(ref))
        return f'({text} COLLATE "C")' if _has_own_collation(ref) else text

    def transported(self, ref: Ref) -> str:
        stored, column = stored_type(ref), self.stored(ref)
        if stored.dimensions:
            return f"{column}::text" if ref.type == types.VARCHAR else column
        if stored.kind == "money" and self._rounds_money:
            return f"({column}::numeric + ({column} - {column}::numeric::money)::numeric)"
        return KINDS[stored.kind].sent.replace("{}", column)

    def group_keys(self, query: Select, *, outermost: bool) -> list[str]:
        """An enum groups as its text does, and so does `char(n)`. So their casts are needed only once per group."""

        def printed(key: Expr) -> str:
            if isinstance(key, Ref) and _is_padded(key):
                return f'({self.stored(key)} COLLATE "C")'
            return self.stored(key) if isinstance(key, Ref) and _labels(key) else self.sort_value(key)

        return [*map(printed, query.group or ())]

    def sort_value(self, expr: Expr) -> str:
        if isinstance(expr, Ref) and _is_padded(expr) and self.is_exact(expr):
            # As a function, since the parser moves a COLLATE out of a cast, and would not find the group key in it.
            return f'text({self.stored(expr)} COLLATE "C")'
        text = self.value(expr)
        return f'({text} COLLATE "C")' if expr.type == types.VARCHAR else text

    def text(self, text: str) -> str:
        # An E'' string means the same under either value of standard_conforming_strings.
        quoted = super().text(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def literal(self, literal: Literal) -> str:
        if literal.text is None:
            return f"NULL::{name_of(literal.type)}"
        if literal.type in (types.UUID, types.FLOAT, types.TIME):
            return f"{quote_text(literal.text)}::{name_of(literal.type)}"
        if literal.type == types.BLOB:
            return rf"E'\\x{types.blob_bytes(literal.text).hex()}'::bytea"
        if literal.type == types.INTERVAL:
            return _interval(literal.text)
        if literal.type in moments.TYPES:
            return time.literal(literal)
        text = super().literal(literal)
        return f"{quote_text(text)}::float8" if literal.type == types.DOUBLE else text

    def part(self, scan: Scan) -> list[str]:
        if not isinstance(scan.part, tuple):
            return []
        start, stop = scan.part
        ctid = f"{self.name(scan.alias)}.ctid"
        return [f"{ctid} >= '({start},0)'"] + ([] if stop is None else [f"{ctid} < '({stop},0)'"])

    # Functions

    def operands(self, call: Call) -> list[str]:
        first, *rest = call.args
        if isinstance(first, Ref) and (_compares_unpadded(call) or _compares_labels(call)):
            return [self.stored(first), *map(self.value, rest)]
        if call.op in ("<", "<=", ">", ">="):
            return [self.sort_value(first), *map(self.value, rest)]
        if call.op == "is_null" and isinstance(first, Ref) and first.column.storage:
            # The text of a composite value is NULL only if the value is, not if all its fields are.
            return [self.transported(first)]
        if call.op in ("+", "-", "*"):
            # Computed in DuckDB's type, an integer overflows exactly where it does there.
            cast = f"::{name_of(call.type)}"
            return [self.value(arg) + (cast if types.is_integer(arg.type) else "") for arg in call.args]
        return super().operands(call)

    def _in(self, call: Call) -> str:
        operand, (value, *items) = call.args[0], self.operands(call)
        # The server hashes no list whose items have another type than the column, as all have for a smallint.
        is_hashed = self._hashes_lists and operand.type != "SMALLINT"
        is_served = leads_index([operand]) and not (isinstance(operand, Ref) and _has_own_collation(operand))
        if is_hashed or is_served or _compares_labels(call) or len(items) <= _SHORT_LIST:
            return f"({value} IN ({', '.join(items)}))"
        return _in_hash_table(value, [f"ARRAY[{', '.join(items)}]{'::bpchar[]' if _compares_unpadded(call) else ''}"])

    def _in_array(self, call: Call) -> str:
        column, keys = self.value(call.args[0]), payload(call)
        # Only an array of the column's own type is hashed.
        array = f"'{{{keys}}}'::{name_of(call.args[0].type)}[]"
        if self._hashes_lists or keys.count(",") < _SHORT_LIST or leads_index(call.args[:1]):
            return f"({column} = ANY ({array}))"
        return _in_hash_table(column, [array])

    def _in_bitmap(self, call: Call) -> str:
        (column, low, high), keys = map(self.value, call.args[:3]), payload(call)
        bit = f"get_bit(decode('{keys}', 'base64'), ({column} - {low})::int4)"
        # The server's planner expects 1 row in 3 to pass `>`, and 1 in 200 for each item of a list, needed or not.
        share = int.from_bytes(bits := base64.b64decode(keys)).bit_count() / (8 * len(bits))
        test = "> 0" if share >= _SPARSE else f"IN ({', '.join(map(str, range(1, int(share * 200) + 2)))})"
        return f"(CASE WHEN {column} BETWEEN {low} AND {high} THEN {bit} END {test})"

    def _in_tuples(self, call: Call) -> str:
        values, columns = self.values(call.args[:-1]), call.args[:-1]
        numbers = payload(call).replace("(", "").replace(")", "").split(",")
        arrays = [
            f"'{{{','.join(numbers[place :: len(columns)])}}}'::{name_of(each.type)}[]"
            for place, each in enumerate(columns)
        ]
        if not leads_index(columns):
            return _in_hash_table(values, arrays)
        return f"(({values}) IN (SELECT * FROM unnest({', '.join(arrays)})))"

    def _extreme(self, call: Call) -> str:
        """The server has no `min` or `max` of a boolean, a UUID or bytes. Hexadecimal digits keep their order."""
        if call.type == types.BOOLEAN:
            return self.fill("bool_and({0})" if call.op == "min" else "bool_or({0})", call)
        if call.type == types.UUID:
            return f'{call.op}({self.value(call.args[0])}::text COLLATE "C")::uuid'
        if call.type == types.BLOB:
            return f"decode({call.op}(encode({self.value(call.args[0])}, 'hex') COLLATE \"C\"), 'hex')"
        return self.fill(STANDARD[call.op], call)

    templates: ClassVar[Templates] = {
        **STANDARD,
        **casts.TEMPLATES,
        **checksums.TEMPLATES,
        **nested.TEMPLATES,
        **numbers.TEMPLATES,
        "in": _in,
        **time.TEMPLATES,
        **texts.TEMPLATES,
        **dict.fromkeys(("min", "max"), _extreme),
        **dict.fromkeys(("in_integers", "in_uuids"), _in_array),
        "in_tuples": _in_tuples,
        "in_bitmap": _in_bitmap,
    }

    # Indexes and guards

    def can_look_up(self, ref: Ref, sought: Ref) -> bool:
        """If the sought column needs the collation "C", that overrides the collation of the index."""
        ours, theirs = (each.column.storage and each.column.storage.collation for each in (ref, sought))
        return (not theirs or ours == theirs) and super().can_look_up(ref, sought)

    def is_indexed(self, expr: Expr) -> bool:
        return isinstance(expr, Call) and texts.case_index(expr.op, *expr.args[:1]) is not None

    def compared_in_case(self, test: CaseTest) -> str:
        return texts.compared(self, test)

    def subquery(self, subquery: Subquery) -> str:
        """For each outer row, the server might walk an index on the argument of `min` or `max` until a row matches.

        It does that only where those are the sole aggregates, so a condition that always holds adds a count.
        """
        query = subquery.query
        if calls((output.value for output in query.outputs), "min", "max") and outer_refs(query):
            is_counted = Call(">=", (COUNT_ROWS, Literal("0", types.INTEGER)))
            subquery = replace(subquery, query=replace(query, having=(*query.having, is_counted)))
        text = super().subquery(subquery)
        require(search_path.is_safe(subquery, text))
        return text

    def call(self, call: Call) -> str:
        text = super().call(call)
        require(search_path.is_safe(call, text))
        return text

    def nested(self, query: Select) -> str:
        require(search_path.may_nest(query))
        return super().nested(query)

    def index_hint(self, condition: Expr) -> str | None:
        match condition:
            case Call("=" | "in", (Ref() as ref, *values)) if (
                all(isinstance(value, Literal) for value in values)
                and (_is_citext(ref) or (_has_own_collation(ref) and stored_type(ref).kind in ("text", "varchar")))
                and (len(values) <= _SHORT_LIST or leads_index([ref]))
            ):
                return f"({self.stored(ref)} IN ({self.values(values)}))"
            case Call("=", (Ref() as left, Ref() as right)) if any(
                is_of_kind(left) and is_of_kind(right) for is_of_kind in (_is_padded, _is_citext)
            ):
                return f"({self.stored(left)} = {self.stored(right)})"
        return nested.containment_hint(self, condition)

    def guard(self, ref: Ref, conditions: list[Expr]) -> str | None:
        """A `numeric` may hold NaN, the greatest number to PostgreSQL, or more digits than were learned for it.

        An array may have other dimensions than were declared.
        """
        stored = stored_type(ref)
        if stored.dimensions:
            return nested.dimensions_guard(self, ref, f"{MISFIT}{ref.alias} {ref.column.name} ")
        is_safe = is_compared(ref, ("=", "in") if stored.learns_scale else ("<", "<=", "=", "in"), conditions)
        if is_safe or not (stored.kind == "numeric" or stored.learns_scale):
            return None
        column, complaint = self.stored(ref), self.text(f"{MISFIT}{ref.alias} {ref.column.name} ")
        failure = f"({complaint} || {column})::int4"
        if not stored.learns_scale:
            return f"({column} <> 'NaN' OR {failure} IS NULL)"
        precision, scale = types.digits(ref.type)
        is_finer = f"scale({column}) > {scale} AND " * self._has_scale + f"{column} <> trunc({column}, {scale})"
        # The server's planner expects nearly every row to pass `<>`.
        return f"(CASE WHEN {is_finer} OR abs({column}) >= 1e{precision - scale} THEN {failure} ELSE 0 END <> 1)"


class ReadingDialect(PostgresDialect):
    """For a read that follows the check of its tables' columns, which also fails if a table has gained a child."""

    def table(self, table: Table) -> str:
        """A child that is newer than the snapshot passes that check, and would be read."""
        is_childless = table.columns and not has_others_below(table)
        return f"ONLY {super().table(table)}" if is_childless else super().table(table)


def _in_hash_table(values: str, arrays: Sequence[str]) -> str:
    """A test for membership that the server can only run by hashing the arrays, so it takes linear time.

    `= true` keeps it from becoming a join, which may scan a large part of an index once for each item. The inner
    SELECT hides the arrays' size, as the server would not hash a list that it knows to be larger than `work_mem`.
    """
    hidden = ", ".join(f"(SELECT {array})" for array in arrays)
    return f"((({values}) IN (SELECT * FROM unnest({hidden}))) = true)"


def _interval(text: str) -> str:
    """In the form of ISO 8601, which is read alike under every `IntervalStyle`."""
    months, days, microseconds = moments.interval(text)
    hours, rest = divmod(abs(microseconds), moments.HOUR)
    require(hours < 2**31)
    sign = "-" * (microseconds < 0)
    return f"INTERVAL 'P{months}M{days}DT{sign}{hours}H{sign}{rest // moments.SECOND}.{rest % moments.SECOND:06}S'"


def _is_citext(ref: Ref) -> bool:
    return ref.column.storage is not None and stored_type(ref).kind == "citext"


def _labels(expr: Expr) -> frozenset[str]:
    storage = expr.column.storage if isinstance(expr, Ref) else None
    return storage.labels if isinstance(storage, Stamped) and not storage.overridden else frozenset()


def _compares_labels(call: Call) -> bool:
    """Against its own labels an enum needs no cast, and keeps its index and statistics. Another text is an error."""
    labels = _labels(call.args[0])
    return call.op in ("=", "<>", "in") and all(isinstance(it, Literal) and it.text in labels for it in call.args[1:])


def _has_own_collation(ref: Ref) -> bool:
    return ref.column.storage is not None and ref.column.storage.collation == "own"


def _is_padded(ref: Ref) -> bool:
    storage = ref.column.storage
    return (
        storage is not None
        and ref.type == types.VARCHAR
        and not (storage.overridden or _has_own_collation(ref) or stored_type(ref).dimensions)
        and stored_type(ref).kind == "bpchar"
    )


def _compares_unpadded(call: Call) -> bool:
    """`char(n)` ignores trailing blanks, so against literals without any it needs no cast, and keeps its index."""
    return (
        call.op in ("=", "<>", "in")
        and isinstance(call.args[0], Ref)
        and _is_padded(call.args[0])
        and all(isinstance(arg, Literal) and arg.text is not None and arg.text[-1:] != " " for arg in call.args[1:])
    )
