"""The short way for `SELECT columns FROM table WHERE key = constant`: one fetch is the whole answer.

Programs send such queries by the thousand, and binding, planning and DuckDB would take ten times as long as the source.
Whatever is not plainly of this form, or has a mistake in it, is left to the long way.
"""

from plait.algebra import types
from plait.algebra.costs import Work
from plait.algebra.queries import Expr, Output, Ref, Scan, Select
from plait.algebra.tables import Table, distinct_names, fold
from plait.explain.plan import Plan
from plait.planner.analyze.coercion import Unlowerable, comparison
from plait.planner.analyze.constants import Constants
from plait.planner.steps import Fetch
from plait.sources.dialect import Dialect
from plait.sql import syntax
from plait.sql.binder import Columns
from plait.sql.names import STEP_PREFIX
from plait.sql.syntax import Node

_CLAUSES = ("modifiers", "group_expressions", "group_sets", "having", "qualify", "sample")
_PLAIN_TYPES = ("FLOAT", "BLOB", "TIME", "UUID", "JSON")
"""With the types that have a family, those that a source's reader gives as DuckDB's result would."""


def is_look_up(query: Node) -> bool:
    if query["type"] != "SELECT_NODE" or query["cte_map"]["map"] or any(query[clause] for clause in _CLAUSES):
        return False
    table, conditions = query["from_table"], syntax.conjuncts(query["where_clause"])
    if table["type"] != "BASE_TABLE" or table["sample"] or table["at_clause"] or table["column_name_alias"]:
        return False
    return (
        bool(conditions)
        and query["aggregate_handling"] == "STANDARD_HANDLING"
        and all(syntax.kind(item) == "COLUMN_REF" or _is_star(item) for item in query["select_list"])
        and all(
            each["type"] == "COMPARE_EQUAL"
            and syntax.kind(each["left"]) == "COLUMN_REF"
            and syntax.kind(each["right"]) in ("CONSTANT", "PARAMETER")
            for each in conditions
        )
    )


def plan_look_up(query: Node, table: Table, constants: Constants, dialect: Dialect) -> tuple[Plan, Columns] | None:
    alias = query["from_table"]["alias"] or syntax.path(query["from_table"])[-1]
    refs = {fold(column.name): Ref("t", column) for column in table.columns}

    def ref_of(node: Node) -> Ref:
        *qualifier, name = map(fold, node["column_names"])
        if qualifier not in ([], [fold(alias)]) or name not in refs:
            raise Unlowerable
        return refs[name]

    try:
        items = [
            (item["alias"] or ref.column.name, ref)
            for item in query["select_list"]
            for ref in (refs.values() if _is_star(item) else [ref_of(item)])
        ]
        equalities = syntax.conjuncts(query["where_clause"])
        keys = [ref_of(each["left"]) for each in equalities]
        if not table.primary_key or not set(table.primary_key) <= {key.column.name for key in keys}:
            return None
        values = constants.values([each["right"] for each in equalities]) or ()
        where: list[Expr] = [comparison("=", key, value, constants) for key, value in zip(keys, values, strict=False)]
    except Unlowerable:
        return None
    is_plain = all(types.family(ref.type) is not types.Family.OTHER or ref.type in _PLAIN_TYPES for _, ref in items)
    if not (items and where and is_plain and all(map(dialect.is_exact, where))):
        return None
    outputs = tuple(map(Output, distinct_names(name for name, _ in items), (ref for _, ref in items)))
    select = Select(outputs, (Scan(table, "t"),), tuple(where), expected_rows=1)
    work = Work(statements=1, looked_up=2, read=1)
    fetch = Fetch(f"{STEP_PREFIX}1", table.name.source, select, dialect.statement(select), (), 1, work)
    return Plan((fetch,)), tuple((name, ref.type) for name, ref in items)


def _is_star(item: Node) -> bool:
    return syntax.kind(item) == "STAR" and not syntax.star_options(item)
