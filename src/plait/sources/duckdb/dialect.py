"""The dialect of the sources that an embedded DuckDB reads. It allows everything, as DuckDB is the standard."""

import json
from collections.abc import Mapping
from typing import ClassVar

from plait.algebra import types
from plait.algebra.costs import Costs
from plait.algebra.functions import FUNCTIONS, casts
from plait.algebra.functions.json import WHOLE, path_of, steps_of
from plait.algebra.functions.numbers import OF_DOUBLES
from plait.algebra.queries import Call, Expr, Literal, Ref
from plait.algebra.tables import Table
from plait.algebra.types import Family
from plait.embedded import quote_name
from plait.sources.dialect import STANDARD, Dialect, Templates, payload
from plait.sources.duckdb import checksums, time

_MAX_PARSED_CHARACTERS = 2000
"""Beyond this, a list of keys is quicker to cast from one text than to parse."""
_MAX_LISTED = 50
"""DuckDB is slow to parse a longer list of literals, and under OR it compares each row with every item."""


class DuckDBDialect(Dialect):
    families = frozenset(Family)
    loops_over_few_rows = False
    has_windows = True
    costs = Costs(startup=0.003, scan=0.005e-6, lookup=0.5e-6, join=0.005e-6, aggregate=0.002e-6, value=0.02e-6)

    def __init__(self, relations: Mapping[Table, str] | None = None) -> None:
        """`relations` has the subqueries that replace tables in a statement that is run. A plan shows the tables."""
        self._relations = relations or {}

    def table(self, table: Table) -> str:
        return f"({self._relations[table]})" if table in self._relations else super().table(table)

    def literal(self, literal: Literal) -> str:
        if literal.text is None:
            return f"CAST(NULL AS {literal.type})"
        if literal.type == types.VARCHAR:
            return self.text(literal.text)
        if literal.type in (types.INTEGER, types.BOOLEAN) and not literal.text.startswith("-"):
            return literal.text
        return f"CAST({self.text(literal.text)} AS {literal.type})"

    def _arithmetic(self, call: Call) -> str:
        """The algebra leaves out widening casts, and DuckDB would overflow in the operands' narrower type."""
        left, right = (f"CAST({self.value(arg)} AS {_widened(arg.type, call.type)})" for arg in call.args)
        return f"CAST({left} {call.op} {right} AS {call.type})"

    def _in_integers(self, call: Call) -> str:
        if len(keys := payload(call)) > _MAX_PARSED_CHARACTERS:
            keys = f"SELECT unnest(CAST('[{keys}]' AS {call.args[0].type}[]))"
        return f"({self.value(call.args[0])} IN ({keys}))"

    def _cast_to_result(self, call: Call) -> str:
        return f"CAST({self.fill(STANDARD[call.op], call)} AS {call.type})"

    def _like(self, call: Call) -> str:
        """Without ESCAPE, DuckDB turns the pattern into a quicker search."""
        return self.fill(STANDARD["like"] if "!" in payload(call) else "({0} LIKE {1})", call)

    def _by_name(self, call: Call) -> str:
        return f"{quote_name(FUNCTIONS[call.op].names.split()[0])}({self.values(call.args)})"

    def _native(self, call: Call) -> str:
        """A subquery's column may have a narrower type in the statement than it has in the query."""
        refs = [(self.value(ref), ref) for ref in call.args if isinstance(ref, Ref)]
        typed = (text if ref.column.storage else f"CAST({text} AS {ref.type})" for text, ref in refs)
        return f"({payload(call).format(*typed)})"

    def _in_json(self, call: Call) -> str:
        function = "json_extract_string" if call.op in ("json_text", "json_spelled") else "json_extract"
        document = self.value(call.args[0])
        value = f"{function}({document}, {self.text(path_of(steps_of(call)))})"
        if call.op == "json_piece":
            return f"CASE WHEN json_valid({document}) THEN CAST({value} AS VARCHAR) ELSE '{WHOLE}' || {document} END"
        return f"({value} IS NULL)" if call.op == "json_lacks" else value

    templates: ClassVar[Templates] = {
        # Unless a later template replaces this one, a function is called by its first name.
        **dict.fromkeys((op for op, row in FUNCTIONS.items() if row.names), _by_name),
        **{op: template for op, template in STANDARD.items() if op != "in_tuples"},
        **dict.fromkeys(("+", "-", "*", "%", "//"), _arithmetic),
        **{op: f"({{0}} {symbol} {{1}})" for op, symbol in OF_DOUBLES.items()},
        **dict.fromkeys(("native", "native_aggregate"), _native),
        **dict.fromkeys(("case", "coalesce", "sum"), _cast_to_result),
        **dict.fromkeys(("json", "json_text", "json_spelled", "json_piece", "json_lacks"), _in_json),
        **dict.fromkeys(
            ("json_cast", "json_document"), lambda self, call: f"CAST({self.values(call.args)} AS {call.type})"
        ),
        "||": lambda self, call: f"({' || '.join(map(self.value, call.args))})",
        **time.TEMPLATES,
        **checksums.TEMPLATES,
        **dict.fromkeys(casts.OPS, lambda self, call: f"{call.op.upper()}({self.values(call.args)} AS {call.type})"),
        "like": _like,
        "in_integers": _in_integers,
        "in_uuids": lambda dialect, call: (
            f"({dialect.value(call.args[0])} IN (SELECT unnest(CAST('[{payload(call)}]' AS UUID[]))))"
        ),
    }

    def condition(self, expr: Expr) -> str:
        """A long list becomes a subquery over one text, which DuckDB answers with a hash table."""
        match expr:
            case Call("and" | "or" as op, args):
                return f"({f' {op.upper()} '.join(map(self.condition, args))})"
            case Call("in", (operand, first, *rest)) if len(rest) >= _MAX_LISTED and all(
                each.type == first.type for each in rest
            ):
                texts = json.dumps([each.text for each in expr.args[1:] if isinstance(each, Literal)])
                items = f"""CAST(unnest(from_json({self.text(texts)}, '["VARCHAR"]')) AS {first.type})"""
                return f"({self.value(operand)} IN (SELECT {items}))"
        return self.predicate(expr)


def _widened(operand: str, result: str) -> str:
    return types.decimal(types.digits(result)[0], types.digits(operand)[1]) if types.is_decimal(result) else result
