"""Recognises the differences from DuckDB's answer that the promise allows."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from hunt.trees import OPTIONAL, ORDER, ROUNDED, Node, node
from hunt.values import DOMAINS

Rows = list[tuple[Any, ...]]

_TOLERANCE = 1e-12
_CHOOSES_AMONG_EQUALS = re.compile(r"JOIN|GROUP BY|ORDER BY|DISTINCT|UNION|INTERSECT|EXCEPT|(min|max|sum|avg|disc)\(")
_ARITHMETIC = re.compile(r" [-+*] |abs\(|- \(|CAST\(")
_IN_38_DIGITS = "({} * CAST(1 AS DECIMAL(38, 0)))"
_ALIAS = re.compile(r"\bt\d+\b")
_COLUMN = re.compile(r"\bt\d+(?:\.\w+)+")


def allowance(query: Node, found: Rows, expected: Rows) -> str | None:
    """The reason why the two answers may differ as they do. None if they may not."""
    ours, theirs = loosely(found), loosely(expected)
    is_alike = ours == theirs or (not query.has(ORDER) and sorted(ours) == sorted(theirs))
    if is_alike and _CHOOSES_AMONG_EQUALS.search(str(query)):
        return "0.0 and -0.0 are equal, and either stands for both"
    if query.has(ROUNDED) and len(ours) == len(theirs):
        # The sum is the last column, and the others are its group's key.
        pairs = zip(*(sorted(each, key=lambda row: repr(row[:-1])) for each in (found, expected)), strict=True)
        if all(row[:-1] == other[:-1] and _is_close(row[-1], other[-1]) for row, other in pairs):
            return "a floating-point sum is rounded differently"
    return None


def loosely(rows: Rows) -> list[str]:
    """The rows as text, without the sign of any zero."""
    return [repr(tuple(value + 0 if isinstance(value, float) else value for value in row)) for row in rows]


def tried(query: Node) -> Node:
    """The query with TRY around its arithmetic. If that fails only on discarded rows, the answer is the same."""
    inner = query.with_each(tried)
    return Node(query.sort, ("TRY(", inner, ")")) if _computes(query) else inner


def widened(query: Node) -> Node:
    """The query with 38 digits for its arithmetic on decimals and integers.

    On a row where those are too few, a condition uses doubles.
    """
    if query.sort == "bool" and query.has("decimal") and "SELECT" not in str(query):
        exact, rough = (_all_converted(each, query) for each in (_IN_38_DIGITS, "CAST({} AS DOUBLE)"))
        return Node("bool", (f"(coalesce(TRY({exact}), {tried(rough)}))",))
    if query.sort == "int" and _computes(query) and "CAST(" not in str(query.parts[0]):
        return query.with_each(lambda it: node("", "CAST({} AS HUGEINT)", widened(it)) if it.sort == "int" else it)
    return _converted(_IN_38_DIGITS, query.with_each(widened))


def _all_converted(template: str, query: Node) -> Node:
    return _converted(template, query.with_each(lambda child: _all_converted(template, child)))


def _converted(template: str, query: Node) -> Node:
    """If the node is arithmetic on decimals, puts each of its operands into the template."""
    is_arithmetic = query.sort == "decimal" and _computes(query)
    return query.with_each(lambda child: node("", template, child)) if is_arithmetic else query


def _computes(query: Node) -> bool:
    own = "".join(part for part in query.parts if isinstance(part, str))
    return query.sort in DOMAINS and bool(query.children() and _ARITHMETIC.search(own))


def evaluations(query: Node) -> Iterable[str]:
    """Queries that each compute one of the query's expressions on all the rows of its tables.

    Not all are valid. They also use the rows that a subquery's own conditions discard, since an outer condition may be
    evaluated first.
    """
    return dict.fromkeys(sql for on in (query, _unfiltered(query)) for sql in _evaluations(query, on))


def _unfiltered(query: Node) -> Node:
    if query.sort == OPTIONAL and str(query).startswith((" WHERE ", " HAVING ", " QUALIFY ")):
        return Node("", ())
    return query.with_each(_unfiltered)


def _evaluations(query: Node, on: Node) -> Iterator[str]:
    ctes = next((str(each) for each in on.children() if str(each).startswith("WITH")), "")
    sources = (str(each) for each in on.descendants() if each.sort == "from")
    tables = {alias: text for text in sources if _ALIAS.fullmatch(alias := text.rpartition(" ")[2])}
    texts = dict.fromkeys(str(each) for each in query.descendants() if each.sort in DOMAINS and each.children())
    for text in itertools.chain(texts, _carried(texts, str(query), tables)):
        named = [alias for alias in tables if alias in _ALIAS.findall(text)]
        # A column without an alias may belong to any other table.
        for aliases in dict.fromkeys(tuple(dict.fromkeys([*named, other])) for other in (*named[:1], *tables)):
            yield f"{ctes}SELECT {text} FROM {', '.join(tables[alias] for alias in aliases)}"


def _carried(texts: Iterable[str], sql: str, aliases: Iterable[str]) -> Iterator[str]:
    """DuckDB carries an expression of one column over to the columns that a join may make equal to it."""
    partners = set(_COLUMN.findall(sql))
    for text in (text for text in texts if _ARITHMETIC.search(text) and len(set(_COLUMN.findall(text))) == 1):
        namesakes = {_ALIAS.sub(alias, _COLUMN.findall(text)[0]) for alias in aliases}
        yield from (_COLUMN.sub(other, text) for other in sorted(partners | namesakes))


def _is_close(ours: float | None, theirs: float | None) -> bool:
    return ours is theirs if ours is None or theirs is None else math.isclose(ours, theirs, rel_tol=_TOLERANCE)
