"""Writes SQLAlchemy's statements in DuckDB's SQL, whose grammar is PostgreSQL's with the differences that are here."""

from typing import Any

from sqlalchemy import exc, types
from sqlalchemy.dialects.postgresql.base import PGCompiler
from sqlalchemy.sql import compiler

from plait import embedded
from plait.algebra.types import DOUBLE, TIMESTAMP, TIMESTAMPTZ, VARCHAR, decimal

_FLOAT_BITS = 24
_UNBOUNDED_DECIMAL = decimal(38, 10)
"""As for PostgreSQL's `numeric`. DuckDB's own default keeps three decimal places."""


def schema_path(schema: str | None) -> tuple[str, ...]:
    """A schema is `source` or `source.schema`. The name of a source has no dot."""
    return tuple(schema.split(".", 1)) if schema else ()


class Preparer(compiler.IdentifierPreparer):
    def __init__(self, dialect: Any) -> None:
        super().__init__(dialect)
        self.reserved_words = set(embedded.reserved_words())

    def quote_schema(self, schema: str, force: Any = None) -> str:
        # A name that must not be quoted is a placeholder of `schema_translate_map`.
        if "." not in schema or getattr(schema, "quote", None) is False:
            return self.quote(schema)
        return ".".join(map(self.quote, schema_path(schema)))


class StatementCompiler(PGCompiler):
    def visit_floordiv_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        left, right = self._operands(binary, kw)
        are_integers = binary.left.type._type_affinity is binary.right.type._type_affinity is types.Integer
        return f"{left} // {right}" if are_integers else f"FLOOR({left} / {right})"

    def visit_bitwise_xor_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return self._call("xor", binary, kw)

    def visit_regexp_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        """DuckDB's `~` would have to match the whole text."""
        flags = binary.modifiers["flags"]
        options = [self.render_literal_value(flags, types.String())] if flags else []
        return self._call("regexp_matches", binary, kw, *options)

    def visit_not_regexp_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return f"(NOT {self.visit_regexp_match_op_binary(binary, operator, **kw)})"

    def visit_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        raise exc.CompileError("Plait has no full-text search. Use contains() or regexp_match().")

    def visit_try_cast(self, cast: Any, **kw: Any) -> str:
        return f"TRY_{self.visit_cast(cast, **kw)}"

    def for_update_clause(self, select: Any, **kw: Any) -> str:
        raise exc.CompileError("Plait only reads, and locks no rows. Leave out with_for_update().")

    def visit_tablesample(self, tablesample: Any, asfrom: bool = False, **kw: Any) -> str:
        """DuckDB takes a bare number for a count of rows, and no parameter."""
        method, inline = tablesample._get_method(), {**kw, "literal_execute": True}
        size = self.process(method.clauses, **inline)
        seed = "" if tablesample.seed is None else f" REPEATABLE ({self.process(tablesample.seed, **inline)})"
        table = self.visit_alias(tablesample, asfrom=True, **kw)
        return f"{table} TABLESAMPLE {self.preparer.quote(method.name.lower())}({size} PERCENT){seed}"

    def visit_json_getitem_op_binary(self, binary: Any, operator: Any, _cast_applied: bool = False, **kw: Any) -> str:
        if binary.type._type_affinity is types.JSON:
            return self._call("json_extract", binary, kw)
        type_ = self.dialect.type_compiler_instance.process(binary.type)
        return f"CAST({self._call('json_extract_string', binary, kw)} AS {type_})"

    visit_json_path_getitem_op_binary = visit_json_getitem_op_binary

    def _operands(self, binary: Any, kw: dict[str, Any]) -> list[str]:
        return [self.process(binary.left, **kw), self.process(binary.right, **kw)]

    def _call(self, function: str, binary: Any, kw: dict[str, Any], *more: str) -> str:
        return f"{function}({', '.join([*self._operands(binary, kw), *more])})"


class TypeCompiler(compiler.GenericTypeCompiler):
    def visit_FLOAT(self, type_: Any, **kw: Any) -> str:
        """SQL's FLOAT has eight bytes unless it asks for less, and DuckDB's has four."""
        return "FLOAT" if type_.precision and type_.precision <= _FLOAT_BITS else DOUBLE

    def visit_NUMERIC(self, type_: Any, **kw: Any) -> str:
        if type_.precision is None:
            return _UNBOUNDED_DECIMAL if type_.scale is None else decimal(38, type_.scale)
        return decimal(type_.precision, type_.scale or 0)

    def visit_TIMESTAMP(self, type_: Any, **kw: Any) -> str:
        return TIMESTAMPTZ if type_.timezone else TIMESTAMP

    def visit_TIME(self, type_: Any, **kw: Any) -> str:
        return "TIME WITH TIME ZONE" if type_.timezone else "TIME"

    def visit_VARCHAR(self, type_: Any, **kw: Any) -> str:
        """DuckDB keeps to no length."""
        collation = type_.collation and self.dialect.identifier_preparer.quote(type_.collation)
        return f"{VARCHAR} COLLATE {collation}" if collation else VARCHAR

    def visit_BLOB(self, type_: Any, **kw: Any) -> str:
        return "BLOB"

    def visit_INTERVAL(self, type_: Any, **kw: Any) -> str:
        return "INTERVAL"

    def visit_JSON(self, type_: Any, **kw: Any) -> str:
        return "JSON"

    def visit_ARRAY(self, type_: Any, **kw: Any) -> str:
        return self.process(type_.item_type, **kw) + "[]" * (type_.dimensions or 1)

    visit_DECIMAL = visit_NUMERIC
    visit_DATETIME = visit_TIMESTAMP
    visit_CHAR = visit_NCHAR = visit_NVARCHAR = visit_TEXT = visit_CLOB = visit_ENUM = visit_VARCHAR
    visit_BINARY = visit_VARBINARY = visit_BYTEA = visit_BLOB
    visit_JSONB = visit_JSON
