"""What SQLite computes as DuckDB does, and how it must be asked.

Every printed expression gives its value in the normal form that the module `values` defines. SQL handles the stored
values that are already in that form, and the Python function `plait_read` converts or refuses the others.
"""

import re
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import ClassVar

from plait.algebra import types
from plait.algebra.costs import Costs
from plait.algebra.queries import (
    COMPARISONS,
    Call,
    Derived,
    Expr,
    Literal,
    Ref,
    Scan,
    Select,
    Subquery,
    flattened,
)
from plait.algebra.types import Family
from plait.embedded import quote_text
from plait.sources.decoding import EXACT_IN_DOUBLE
from plait.sources.dialect import (
    ORDINARY_MOMENT,
    STANDARD,
    Dialect,
    Printed,
    Templates,
    is_compared,
    payload,
    require,
)
from plait.sources.letter_case import CaseTest
from plait.sources.sqlite import casts, joins, json, lists, moments, numbers, sharing, time
from plait.sources.sqlite import text as texts
from plait.sources.sqlite.moments import CALENDAR_TYPES
from plait.sources.sqlite.numbers import INTEGER_DIGITS, scaled
from plait.sources.sqlite.types import ENFORCED, LEARNED, TEXT, is_bare, scale_of, stored_of
from plait.sources.sqlite.values import DIGITS_IN_DOUBLE
from plait.sources.time import hint_for_ranges, ranged_moment

_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
_HINT = "hint"
"""An operator that stands for the index hint of a condition, without the condition itself."""
_FITS = {
    types.BIGINT: "typeof({0}) IN ('integer', 'null')",
    types.VARCHAR: "typeof({0}) IN ('text', 'null')",
    types.BLOB: "typeof({0}) IN ('blob', 'null')",
    types.DOUBLE: f"typeof({{0}}) IN ('real', 'null') OR +{{0}} BETWEEN -{EXACT_IN_DOUBLE} AND {EXACT_IN_DOUBLE}",
}
# SQLite's parser has a stack of 100 entries, and refuses an expression that is 1,000 deep.
_MAX_NESTING, _MAX_TERMS = 64, 200


class SQLiteDialect(Dialect):
    families = Dialect.families - {Family.FLOAT, Family.TIME, Family.INTERVAL}
    detour = 2
    costs = Costs(startup=0.0005, scan=0.06e-6, lookup=0.5e-6, join=0.3e-6, aggregate=0.15e-6, value=0.2e-6)
    knows_columns = False
    has_windows = completes_sorts = True
    null_in_index = "either"

    def __init__(self, encoding: str) -> None:
        if encoding != "UTF-8":
            # UTF-16 does not sort as UTF-8 does.
            self.families -= {Family.TEXT}

    def _prints(self, printer: Callable[[Printed], object], printed: Printed) -> bool:
        return _nesting(printed) <= _MAX_NESTING and super()._prints(printer, printed)

    def nested_scans(self, query: Select) -> Sequence[Sequence[Scan]]:
        return list(joins.nested_scans(query))

    # Values

    def literal(self, literal: Literal) -> str:
        text, family = literal.text, types.family(literal.type)
        if text is not None and family is Family.BLOB:
            return f"x'{types.blob_bytes(text).hex()}'"
        plain = quote_text(text) if text and family is Family.UUID else super().literal(literal)
        if text is None or family is Family.TEXT:
            return plain
        if family is Family.EXACT:
            return scaled(self, literal, scale_of(literal.type))
        if family is Family.BOOLEAN:
            return "1" if text == "true" else "0"
        if family is Family.DOUBLE:
            # SQLite does not always read a number as the nearest double.
            return f"({text})" if re.fullmatch(r"-?\d{1,15}\.0", text) else f"plait_double('{text}')"
        return quote_text(text.removesuffix("+00"))

    def column(self, ref: Ref) -> str:
        column, stored = self.stored(ref), stored_of(ref.column)
        text = f"{column} COLLATE BINARY"
        if stored.is_merged:
            # SQLite would move a condition into the view, where it changes which text is kept. It moves no subquery.
            text = f"(SELECT {column}) COLLATE BINARY"
        if is_bare(ref.column):
            return f"({text})" if ref.type == types.VARCHAR else column
        if ref.type in _FITS:
            branches = [(_FITS[ref.type].format(column), text if ref.type == types.VARCHAR else column)]
            if TEXT in stored.seen:
                branches.append((f"typeof({column}) = 'integer'", f"CAST({column} AS TEXT)"))
        elif ref.type == types.BOOLEAN:
            branches = [(f"{column} IS NULL OR +{column} IN (0, 1)", column)]
            is_word = f"{column} COLLATE NOCASE IN ('t', 'true', 'f', 'false')"
            branches.append((_confined(is_word), _confined(f"{column} COLLATE NOCASE > 'g'")))
        elif ref.type in CALENDAR_TYPES:
            branches = list(moments.branches(column, ref.type, stored.spelling))
        else:
            precision, scale = types.digits(ref.type)
            require(precision <= INTEGER_DIGITS and scale <= DIGITS_IN_DOUBLE)
            places, most = f"round({column} * {10**scale}.0)", 10 ** min(precision, DIGITS_IN_DOUBLE)
            is_normal = f"{column} IS NULL OR abs({places}) < {most} AND {places} / {10**scale} = +{column}"
            branches = [(is_normal, f"CAST({places} AS INTEGER)")]
        return f"CASE {' '.join(f'WHEN {when} THEN {then}' for when, then in branches)} ELSE {self._read(ref)} END"

    def guard(self, ref: Ref, conditions: list[Expr]) -> str | None:
        """A bare column is not converted, so that its indexes can be used. Its values need a separate check."""
        if not is_bare(ref.column) or stored_of(ref.column).type == ENFORCED:
            return None
        if ref.type != types.DOUBLE and is_compared(ref, ("=", "in"), conditions):
            return None
        return f"({_FITS[ref.type].format(self.stored(ref))} OR {self._read(ref)} IS NOT NULL)"

    def _read(self, ref: Ref) -> str:
        stored = stored_of(ref.column)
        return f"plait_read({self.stored(ref)}, {self.text(stored.table.name)}, {self.text(stored.name)})"

    def transported(self, ref: Ref) -> str:
        column = self.stored(ref)
        return f"CAST({column} AS BLOB)" if ref.column.type == "BLOB" and ref.column.is_overridden else column

    # Functions

    def call(self, call: Call) -> str:
        require(call.op == "in" or (len(call.args) <= _MAX_TERMS and not any(map(_is_sum, call.args))))
        return super().call(call)

    def operands(self, call: Call) -> list[str]:
        first = call.args[0]
        require(not _is_sum(first))
        if (
            call.op == "is_null"
            and isinstance(first, Ref)
            and first.column.storage
            and (first.type in (types.TIME, types.BLOB) or types.family(first.type) is Family.OTHER)
        ):
            require(not first.column.is_overridden)
            return [self.stored(first)]
        if call.op in COMPARISONS or call.op in ("in", "not_distinct", "coalesce"):
            scale = scale_of(call.type) if call.op == "coalesce" else max(map(scale_of, {it.type for it in call.args}))
            return [scaled(self, arg, scale) for arg in call.args]
        return super().operands(call)

    def _or(self, call: Call) -> str:
        if not (rows := lists.rows_of(call)):
            return self.fill(STANDARD["or"], call)
        listed = (", ".join(scaled(self, it, scale_of(ref.type)) for ref, it in row.items()) for row in rows)
        return self._among_rows(rows[0], ", ".join(f"({row})" for row in listed))

    def _among_rows(self, columns: Iterable[Expr], rows: str) -> str:
        """SQLite uses an index for the rows of a SELECT, but not for those of a bare VALUES."""
        return f"(({self.values(columns)}) IN (SELECT * FROM (VALUES {rows})))"

    def _sum(self, call: Call) -> str:
        if call.type == types.DOUBLE:
            # SQLite has no NaN, and gives NULL for the sum of both infinities.
            return self.fill("CASE WHEN count({0}) THEN coalesce(total({0}), 'nan') END", call)
        return self.fill("plait_sum(sum({0} >> 32), sum({0} & 4294967295))", call)

    templates: ClassVar[Templates] = {
        **STANDARD,
        **numbers.TEMPLATES,
        **casts.TEMPLATES,
        **json.TEMPLATES,
        "or": _or,
        "not_distinct": "({0} IS {1})",
        "case": lambda self, call: self.case(call, lambda result: scaled(self, result, scale_of(call.type))),
        "double": lambda self, call: f"({self.value(call.args[0])} / {10 ** scale_of(call.args[0].type)}.0)",
        **time.TEMPLATES,
        **texts.TEMPLATES,
        "sum": _sum,
        "in_tuples": lambda self, call: self._among_rows(call.args[:-1], payload(call)),
    }

    def sort_value(self, expr: Expr) -> str:
        # A number in GROUP BY or ORDER BY would be the position of a column.
        require(not isinstance(expr, Literal) and not _is_sum(expr))
        return self.value(expr)

    # Indexes

    def condition(self, expr: Expr) -> str:
        if isinstance(expr, Call) and expr.op == lists.UNINDEXED:
            return f"+{self.value(expr.args[0])}"
        if isinstance(expr, Call) and expr.op == _HINT:
            return self.index_hint(expr.args[0]) or "1"
        return super().condition(expr)

    def compared_in_case(self, test: CaseTest) -> str | None:
        hint = texts.hint(self, test)
        return hint and f"({_confined(hint)} AND {self.fill(self.templates[test.call.op], test.call)})"

    def index_hint(self, condition: Expr) -> str | None:
        """Newer versions use no index for an OR with COLLATE in it, so a hint with OR must hold in any collation."""
        if ranged_moment(condition):
            return hint_for_ranges(self, condition)
        match condition:
            case Call(op, (Ref(_, column) as ref, *others)) if column.storage and others:
                if column.storage.collation not in _COLLATIONS:
                    return None
                texts = [other.text for other in others if isinstance(other, Literal) and other.text is not None]
                if ref.type in CALENDAR_TYPES and len(texts) == len(others):
                    return self._calendar_hint(op, ref, texts)
                if ref.type == types.BLOB:
                    # Values of the other storage classes sort before all blobs.
                    is_listed = op in ("=", "in") and len(texts) == len(others)
                    return (
                        f"({self.stored(ref)} IN ({self.values(others)}) OR {self.stored(ref)} < x'')"
                        if is_listed
                        else None
                    )
                if column.storage.type == LEARNED and len(texts) == len(others):
                    return self._learned_hint(condition, ref)
                if ref.type == types.VARCHAR and is_bare(column):
                    return self._text_hint(op, ref, others, texts)
        return None

    def _learned_hint(self, condition: Call, ref: Ref) -> str | None:
        """Also admits the values of other storage classes. SQLite sorts numbers first, then text, then blobs."""
        op, others, column = condition.op, condition.args[1:], self.stored(ref)
        if any(scale_of(each.type) for each in others):
            return None
        if op in ("=", "in", "in_integers"):
            listed = payload(condition) if op == "in_integers" else self.values(others)
            misfits = f"{column} < '' OR {column} >= x''" if ref.type == types.VARCHAR else f"{column} >= ''"
            return f"({column} IN ({listed}) OR {misfits})"
        if op in ("<", "<=", ">", ">=") and ref.type != types.VARCHAR:
            misfits = f" OR {column} >= ''" if "<" in op else ""
            return f"({column} {op} {self.value(others[0])}{misfits})"
        return None

    def _text_hint(self, op: str, ref: Ref, others: list[Expr], texts: list[str]) -> str | None:
        column, collation = self.stored(ref), stored_of(ref.column).collation
        if op in ("=", "in") and collation != "BINARY":
            return f"({column} COLLATE {collation} IN ({self.values(others)}))"
        if (
            op == "like"
            and collation == "BINARY"
            and texts
            and (prefix := re.match("[^%_!\ud7ff\U0010ffff]+", texts[0]))
        ):
            after = prefix[0][:-1] + chr(ord(prefix[0][-1]) + 1)
            return f"({self.value(ref)} BETWEEN {self.text(prefix[0])} AND {self.text(after)})"
        return None

    def _calendar_hint(self, op: str, ref: Ref, texts: list[str]) -> str | None:
        """A stored text begins with a date within a day of its date in UTC. Stored numbers sort before all text."""
        if not all(map(ORDINARY_MOMENT.fullmatch, texts)):
            return None
        days = sorted(date.fromisoformat(text[:10]) for text in texts)
        if op not in ("=", "in", "<", "<=", ">", ">=") or days[0].year == 1 or days[-1].year == 9999:
            return None
        column = self.stored(ref)
        bounds = [(f"{column} >= '{low}'", f"{column} < '{high}'") for low, high in moments.ranges_around(days)]
        if "<" in op:
            return f"({bounds[0][1]})"
        ranges = " OR ".join(low if ">" in op else f"{low} AND {high}" for low, high in bounds)
        return f"({ranges} OR {column} < '')"

    # Queries

    def statement(self, query: Select) -> str:
        return super().statement(sharing.converting_once(query, outermost=True))

    def nested(self, query: Select) -> str:
        return super().nested(sharing.converting_once(query, outermost=False))

    def select(self, query: Select, outputs: list[str], *, outermost: bool = False) -> str:
        require(bool(query.group) or not query.having or sqlite3.sqlite_version_info >= (3, 39))
        query = query if outermost and len(query.relations) == 1 else joins.arranged(query)
        return super().select(lists.without_products(query), outputs, outermost=outermost)

    def join_keyword(self, relation: Scan | Derived, *, has_condition: bool) -> str:
        """SQLite reads the right side of a CROSS JOIN after all that stands before it, and reorders other joins."""
        return "CROSS JOIN" if isinstance(relation, joins.LookUp) else "JOIN"

    def relation(self, relation: Scan | Derived) -> str:
        if isinstance(relation, sharing.Converting):
            return self._converting(relation)
        index = relation.index if isinstance(relation, joins.LookUp) else ""
        return super().relation(relation) + (index and f" INDEXED BY {self.name(index)}")

    def _converting(self, scan: sharing.Converting) -> str:
        outputs = [f"{self.stored(ref)} COLLATE BINARY AS {self.name(ref.column.stored_name)}" for ref in scan.kept]
        outputs += [f"{self.value(each.value)} AS {self.name(each.name)}" for each in scan.converted]
        hints = (Call(_HINT, (each,)) for each in scan.hinted if self.index_hint(each))
        inner = self.select(Select((), (Scan(scan.table, scan.alias),), (*hints, *scan.where)), outputs)
        # With an OFFSET, SQLite does not merge the subquery into the query around it.
        return f"({inner} LIMIT -1 OFFSET 0) AS {self.name(scan.alias)}"

    def output(self, query: Select, expr: Expr) -> str:
        require(not _is_sum(expr))
        return super().output(query, expr)

    def subquery(self, subquery: Subquery) -> str:
        if subquery.operand is not None:
            require(not _is_sum(subquery.operand))
            require(scale_of(subquery.operand.type) == scale_of(subquery.query.outputs[0].value.type))
        return super().subquery(subquery)


def _is_sum(expr: Expr) -> bool:
    """A large sum is a text that only Plait can decode, so SQLite may not compute with a sum."""
    return isinstance(expr, Call) and expr.op == "sum"


def _nesting(node: Expr | Select) -> int:
    """A bound on the entries that an expression takes on the parser's stack, apart from those of its columns."""
    if isinstance(node, Call):
        own = 4 if node.op in COMPARISONS or node.op in ("and", "or", "not") else 8
        return own + max(map(_nesting, node.args), default=0)
    if isinstance(node, Subquery):
        return 4 + max(_nesting(node.query), _nesting(node.operand) if node.operand else 0)
    if isinstance(node, Select):
        derived = [_nesting(each.query) for each in flattened(node.relations) if isinstance(each, Derived)]
        return 12 + max((*derived, *map(_nesting, node.expressions())), default=0)
    return 0


def _confined(condition: str) -> str:
    """SQLite compares an expression by the first COLLATE anywhere within it, even one in the condition of a CASE."""
    return f"({condition}) COLLATE BINARY"
