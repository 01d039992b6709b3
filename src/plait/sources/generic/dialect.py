"""What a database of the generic tier may compute: the little that its probes and its facts vouch for."""

import decimal
import hashlib
import re
from collections.abc import Iterable
from typing import ClassVar

from plait.algebra import types
from plait.algebra.costs import Costs
from plait.algebra.functions import AGGREGATES
from plait.algebra.queries import (
    COMPARISONS,
    Call,
    Expr,
    LeftJoin,
    Literal,
    Ref,
    Select,
    SortKey,
    Subquery,
    calls,
    flattened,
    free_refs,
    subqueries,
)
from plait.algebra.tables import Table, fold
from plait.algebra.types import Family
from plait.sources.dialect import ORDINARY_MOMENT, STANDARD, Dialect, Templates, leads_index, payload, require
from plait.sources.generic.driver import Kind, Spelling
from plait.sources.generic.facts import Facts
from plait.sources.generic.probes import Traits
from plait.sources.generic.supersets import kind_of, prefixes, stored_type, superset

_SHORT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,27}")
_PLAIN_TEXT = re.compile(r"[\w .,/+-]*")
_UNSENT = re.compile(r"[\x00-\x1f\x7f\\]")
"""What a backslash means depends on a server's settings, and some drivers change line ends."""
_LONGEST_TEXT = 1000
_LONGEST_REPEATED = 20_000
_SUMMABLE_DIGITS = 28
"""A sum of 38 digits may wrap around, but not before ten billion of the greatest such values."""


class GenericDialect(Dialect):
    """A BOOLEAN value is printed as the integer 0 or 1, since many databases have no such type."""

    def __init__(self, facts: Facts, spelling: Spelling, traits: Traits, route: str) -> None:
        self.facts, self.spelling, self.traits = facts, spelling, traits
        self.tier = f"{'generic SQL' if traits.compares else 'scans only'} ({facts.name} through {route})"
        self.max_statement_bytes, self.max_tables = facts.most_bytes, 16 if traits.joins else 1
        self.max_sort_keys = 16 if traits.limit else -1
        value = 0.2e-6 if route == "ADBC" else 0.7e-6
        self.costs = Costs(scan=0.07e-6, lookup=0.9e-6, join=0.15e-6, aggregate=0.055e-6, value=value)
        self.knows_columns = bool(facts.explain)
        self.null_in_index = "last" if traits.orders_nulls else "neither"
        has_family = {
            Family.BOOLEAN: True,
            Family.EXACT: True,
            Family.TEXT: traits.finds_text,
            Family.DATE: traits.has_dates,
            Family.TIMESTAMP: traits.timestamp_places is not None,
            Family.TIMESTAMPTZ: traits.has_instants,
        }
        self.families = frozenset(family for family, has in has_family.items() if has and traits.compares)

    def can_filter(self, ref: Ref) -> bool:
        is_loose = kind_of(ref) in (Kind.TEXT, Kind.UUID, Kind.ROUGH) and types.family(ref.type) in self.families
        return is_loose or self.is_exact(ref)

    def can_look_up(self, ref: Ref, sought: Ref) -> bool:
        return self.is_exact(ref) and self.is_exact(sought) and super().can_look_up(ref, sought)

    def widen(self, condition: Expr) -> Expr | None:
        match condition:
            case Call("like", (Ref() as ref, Literal(str(pattern)))) if self.is_exact(ref):
                return prefixes(ref, pattern, 1)
        return superset(condition, matches_characters=self.facts.matches_characters)

    def index_hint(self, condition: Expr) -> str | None:
        """An index does not serve the bytewise form of a text."""
        first = condition.args[0] if isinstance(condition, Call) and condition.op in ("=", "in") else None
        if first is None or kind_of(first) != Kind.TEXT or self.facts.bytewise == "{}" or not leads_index([first]):
            return None
        # A column's character set may lack the other characters, which some databases take for an error.
        is_ascii = isinstance(condition, Call) and all(_text(each).isascii() for each in condition.args[1:])
        weaker = self.widen(condition) if is_ascii else None
        return self.predicate(weaker) if weaker and self.is_exact(weaker) else None

    # Names and values

    def name(self, name: str) -> str:
        """An alias. Some databases allow only short and simple ones."""
        short = name if _SHORT_NAME.fullmatch(name) else f"n{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        return short.join(self.spelling.quotes)

    def aliased(self, relation: str, alias: str) -> str:
        return f"{relation}{self.spelling.before_alias}{self.name(alias)}"

    def table(self, table: Table) -> str:
        return table.layout if isinstance(table.layout, str) and table.layout else super().table(table)

    def stored(self, ref: Ref) -> str:
        spelled = getattr(ref.column.storage, "spelled", None)
        return f"{self.name(ref.alias)}.{spelled or self.name(ref.column.name)}"

    def transported(self, ref: Ref) -> str:
        return str(getattr(ref.column.storage, "conversion", "{}")).format(self.stored(ref))

    def column(self, ref: Ref) -> str:
        stored, column = stored_type(ref), self.transported(ref)
        assert stored is not None
        if stored.type == Kind.LOOSE:
            return column
        if stored.type in (Kind.TEXT, Kind.LABEL):
            longest = self.facts.longest_text
            require(self.traits.is_bytewise and (longest is None or 0 < (stored.length or 0) <= longest))
            must_trim = stored.is_padded and not self.facts.padded
            return self.facts.bytewise.format(f"RTRIM({column})" if must_trim else column)
        require(stored.type == Kind.EXACT and (self.traits.digits or not types.is_decimal(ref.type)))
        return self.as_value(self._is_true(ref)) if ref.type == types.BOOLEAN else column

    def literal(self, literal: Literal) -> str:
        text, family = literal.text, types.family(literal.type)
        if text is None:
            return "NULL"
        if family is Family.TEXT:
            return self.text(text)
        if family is Family.BOOLEAN:
            return str(int(text == "true"))
        if family is Family.EXACT:
            return self._number(text)
        # Some calendars lack the days that the Gregorian reform skipped.
        require(ORDINARY_MOMENT.fullmatch(text) and not text.startswith("1582-10"))
        if family is Family.TIMESTAMP:
            require(len(text.partition(".")[2]) <= (self.traits.timestamp_places or 0))
        forms = {Family.DATE: self.facts.date, Family.TIMESTAMP: self.facts.timestamp}
        return forms.get(family, self.facts.instant).format(text.removesuffix("+00"))

    def parameter(self, value: Literal) -> str:
        """A constant for a native query."""
        if value.type == types.DOUBLE or (value.type == types.BOOLEAN and self.traits.has_booleans):
            return super().literal(value)
        if value.type in (types.VARCHAR, types.UUID, types.TIME):
            return self.text(_text(value))
        return self.literal(value) if types.is_integer(value.type) else self.value(value)

    def text(self, text: str) -> str:
        traits = self.traits
        require(len(text) <= _LONGEST_TEXT and not _UNSENT.search(text) and (text or traits.has_empty_text))
        require(traits.keeps_unicode or text.isascii())
        require(traits.keeps_punctuation or _PLAIN_TEXT.fullmatch(text.removesuffix("%")))
        return self.facts.text.format(text.replace("'", "''"))

    def as_value(self, predicate: str) -> str:
        require(len(predicate) < _LONGEST_REPEATED)
        return f"CASE WHEN {predicate} THEN 1 WHEN NOT {predicate} THEN 0 END"

    def as_predicate(self, value: str) -> str:
        return f"({value} = 1)"

    def predicate(self, expr: Expr) -> str:
        require(self.traits.compares)
        is_column = isinstance(expr, Ref) and kind_of(expr) == Kind.EXACT
        return self._is_true(expr) if is_column and isinstance(expr, Ref) else super().predicate(expr)

    def _is_true(self, ref: Ref) -> str:
        return f"({self.stored(ref)} <> {'FALSE' if self.traits.has_booleans else 0})"

    def _number(self, text: str) -> str:
        if re.fullmatch(r"-?\d+", text) and abs(int(text)) < 2**63:
            return f"({text})" if text.startswith("-") else text
        precision, scale = _digits_of(text)
        require(precision <= self.traits.digits)
        return self._as_decimal(f"'{text}'", precision, scale) if self.traits.casts_decimals else f"({text})"

    def _as_decimal(self, value: str, precision: int, scale: int) -> str:
        return f"CAST({value} AS {self.facts.decimal.format(precision=precision, scale=scale)})"

    # Clauses

    def sort_value(self, expr: Expr) -> str:
        """A constant would be taken for the position of an output. SQL Server groups by no subquery."""
        require(self.traits.groups and not subqueries(expr) and (free_refs(expr) or calls([expr], *AGGREGATES)))
        return self.value(expr)

    def sort_key(self, key: SortKey, *, nullable: bool) -> str:
        if self.traits.orders_nulls or not nullable:
            return super().sort_key(key, nullable=nullable)
        is_null = f"CASE WHEN {self.sort_value(key.value)} IS NULL THEN 1 ELSE 0 END{' DESC' * key.nulls_first}"
        return f"{is_null}, {super().sort_key(key, nullable=False)}"

    def order_keys(self, query: Select) -> list[str]:
        """SQL Server refuses a key that is repeated."""
        values = [key.value for key in query.order]
        return [text for at, text in enumerate(super().order_keys(query)) if values[at] not in values[:at]]

    def limited(self, select: str, rows: int) -> str:
        """Without a way to say it, all rows are sent. That can happen only where Plait applies the limit again."""
        limit = self.traits.limit if rows < 2**31 else ""
        return limit.format(rest=select.removeprefix("SELECT "), rows=rows) if limit else select

    def nested(self, query: Select) -> str:
        require(self.traits.joins and (query.limit is None or (self.traits.limit and 0 < query.limit < 2**31)))
        require(not any(isinstance(each.value, Literal) for each in query.outputs))
        return super().nested(query) if query.outputs else f"({self.select(query, ['1 AS n'])})"

    def subquery(self, subquery: Subquery) -> str:
        require(self.traits.has_subqueries)
        require(not self.facts.caches_subqueries or all(ref.type != types.VARCHAR for ref in free_refs(subquery)))
        return super().subquery(subquery)

    def select(self, query: Select, outputs: list[str], *, outermost: bool = False) -> str:
        require(self.traits.left_joins or not any(isinstance(it, LeftJoin) for it in flattened(query.relations)))
        require(self.traits.groups or query.group is None)
        names = [fold(it.value.column.stored_name) if isinstance(it.value, Ref) else "" for it in query.outputs]
        if outermost and len(set(names)) < len(names):
            outputs = [f"{text} AS {self.name(f'out{place}')}" for place, text in enumerate(outputs)]
        return super().select(query, outputs, outermost=outermost)

    # Functions

    def operands(self, call: Call) -> list[str]:
        first, *rest = call.args
        if first.type == types.VARCHAR:
            # Two constants would be compared under the default collation.
            require(not isinstance(first, Literal))
            is_padded = (stored := stored_type(first)) and stored.is_padded and stored.type == Kind.TEXT
            are_unpadded = all(isinstance(each, Literal) and not _text(each).endswith(" ") for each in rest)
            if is_padded and self.facts.padded and call.op in ("=", "<>", "in") and are_unpadded:
                assert isinstance(first, Ref)
                require(self.is_exact(first))
                return [self.facts.padded.format(self.stored(first)), *map(self.value, rest)]
        return super().operands(call)

    def _tested(self, expr: Expr) -> str:
        """An expression of which it only matters whether it is NULL."""
        is_column = isinstance(expr, Ref) and kind_of(expr) not in (None, Kind.OPAQUE) and self.traits.compares
        return self.stored(expr) if is_column and isinstance(expr, Ref) else self.value(expr)

    def _listed(self, value: str, items: Iterable[str]) -> str:
        listed, most = [*items], self.facts.most_items
        lists = [f"{value} IN ({', '.join(listed[at : at + most])})" for at in range(0, len(listed), most)]
        return f"({' OR '.join(lists)})"

    def _in(self, call: Call) -> str:
        """Some databases ignore a NULL in a list, and some round its items to the type of the value."""
        operand, *items = call.args
        require(not any(isinstance(each, Literal) and each.is_null for each in call.args))
        if types.family(operand.type) is Family.EXACT:
            require(all(_digits_of(_text(each), trims=True)[1] <= types.digits(operand.type)[1] for each in items))
        if types.is_integer(operand.type):
            least, most = types.limits(operand.type)
            require(all(least <= decimal.Decimal(_text(each)) <= most for each in items))
        value, *texts = self.operands(call)
        return self._listed(value, texts)

    def _in_tuples(self, call: Call) -> str:
        require(self.traits.has_tuples)
        return self._listed(f"({self.values(call.args[:-1])})", re.findall(r"\(.*?\)", payload(call)))

    def _like(self, call: Call) -> str:
        """Without `_` and escapes, a pattern means the same on bytes as on characters, and in every database."""
        pattern = payload(call)
        require(self.traits.has_like and "_" not in pattern and "!" not in pattern)
        return self.fill("({0} LIKE {1})", call)

    def _choice(self, call: Call) -> str:
        """Texts would get the default collation, and signed and unsigned integers may have no common type."""
        require(call.type not in (types.VARCHAR, types.HUGEINT))
        if call.op == "coalesce":
            return self.fill(STANDARD["coalesce"], call)
        results = (*call.args[1::2], call.args[-1])
        require(not all(isinstance(each, Literal) and each.is_null for each in results))
        return self.case(call, self.value)

    def _arithmetic(self, call: Call) -> str:
        """As decimals, since integers may wrap around. Beyond its digits, a database may round."""
        require(self.traits.computes and _width(call)[0] <= self.traits.digits)
        left, right = (
            self._as_decimal(self.value(arg), *_width(arg)) if _is_integer_value(arg) else self.value(arg)
            for arg in call.args
        )
        return f"({left} {call.op} {right})"

    def _aggregate(self, call: Call) -> str:
        require(self.traits.groups and not subqueries(*call.args))
        name = call.op.removesuffix("_distinct")
        function = self.facts.aggregates.get(name, name)
        if call.op == "count":
            return f"{function}({self._tested(call.args[0]) if call.args else '*'})"
        (argument,) = call.args
        value = self.sort_value(argument)
        if call.op == "sum":
            precision, scale = types.digits(argument.type)
            require(self.traits.sums)
            if self.traits.sums == "wide":
                require(precision <= _SUMMABLE_DIGITS)
                value = self._as_decimal(value, types.MAX_PRECISION, scale)
        return f"{function}({'DISTINCT ' * (call.op == 'count_distinct')}{value})"

    templates: ClassVar[Templates] = {
        **{op: STANDARD[op] for op in (*COMPARISONS, "and", "or", "not")},
        "is_null": lambda dialect, call: f"({dialect._tested(call.args[0])} IS NULL)",
        "in": _in,
        "in_integers": lambda dialect, call: dialect._listed(dialect.value(call.args[0]), payload(call).split(",")),
        "in_tuples": _in_tuples,
        "like": _like,
        **dict.fromkeys(("case", "coalesce"), _choice),
        **dict.fromkeys("+-*", _arithmetic),
        **dict.fromkeys(("count", "count_distinct", "sum", "min", "max"), _aggregate),
    }


def _text(expr: Expr) -> str:
    return (expr.text or "") if isinstance(expr, Literal) else ""


def _digits_of(text: str, *, trims: bool = False) -> tuple[int, int]:
    whole, _, places = f"{decimal.Decimal(text or 0):f}".lstrip("-").partition(".")
    places = places.rstrip("0") if trims else places
    return len(whole) + len(places), len(places)


def _is_integer_value(expr: Expr) -> bool:
    return types.is_integer(expr.type) and not (isinstance(expr, Call) and expr.op in ("+", "-", "*"))


def _width(expr: Expr) -> tuple[int, int]:
    """The precision and scale that hold every value of an exact number, by the widest rules that databases have."""
    if isinstance(expr, Literal):
        return _digits_of(_text(expr)) if types.is_decimal(expr.type) else types.digits(expr.type)
    if isinstance(expr, Call) and expr.op in ("+", "-", "*", "case", "coalesce"):
        values = (*expr.args[1::2], expr.args[-1]) if expr.op == "case" else expr.args
        precisions, scales = zip(*map(_width, values), strict=True)
        if expr.op == "*":
            return sum(precisions) + 1, sum(scales)
        return max(map(int.__sub__, precisions, scales)) + max(scales) + (expr.op in "+-"), max(scales)
    # What a subquery or an aggregate gives may be wider at the source than its type is in DuckDB.
    return types.digits(expr.type) if stored_type(expr) else (types.MAX_PRECISION, types.digits(expr.type)[1])
