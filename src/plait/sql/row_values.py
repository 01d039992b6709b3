"""Expressions over one row of a table, as an annotation's `value` gives them."""

import functools
from contextlib import closing

from plait import errors
from plait.sql import functions, syntax
from plait.sql.binder import Binder, Columns, empty_query
from plait.sql.nodes import Star, SubqueryExpression, WindowCall
from plait.sql.parameters import identifiers


@functools.lru_cache(maxsize=1024)
def normalized(text: str) -> str:
    """The expression as DuckDB prints it, which has no comment and can stand in parentheses."""
    try:
        value = syntax.parse_expression(f"({text}\n)")
        syntax.parse(f"SELECT {text}")
    except syntax.NotAQuery:
        raise errors.ProgrammingError("It is not an expression.") from None
    except RecursionError:
        raise errors.TooDeep from None
    except errors.ProgrammingError as error:
        raise errors.ProgrammingError(str(error).replace(' at or near ")" on line 2', " at its end")) from None
    has_parameters = bool(identifiers(value))
    for node in syntax.walk(value):
        name = syntax.function_name(node)
        is_local = name not in functions.AGGREGATES and name not in functions.SET_RETURNING
        if not is_local or has_parameters or isinstance(node, SubqueryExpression | WindowCall | Star):
            raise errors.ProgrammingError("It may only compute one value from the columns of one row.")
    return syntax.show_expressions([value])[0]


@functools.lru_cache(maxsize=4096)
def type_over(expression: str, table: str, columns: Columns) -> str:
    with closing(Binder("UTC")) as binder:
        return binder.bind(f"SELECT {expression} FROM ({empty_query(columns)}) AS {table}", {})[0][1]
