"""The conceptual language: a SELECT with attributes and without FROM."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise, takewhile
from typing import TypeGuard

import duckdb

from plait import errors
from plait.algebra.tables import fold
from plait.embedded import quote_name
from plait.sql import functions, nodes, syntax
from plait.sql.nodes import ColumnRef, FunctionCall, Node, QueryNode, SelectNode, Star
from plait.sql.statements import Statement, Token, nesting, read_statement, tokens

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CLAUSES = frozenset(
    ["WHERE", "HAVING", "LIMIT", "OFFSET", "FETCH", "QUALIFY", "WINDOW", "UNION", "INTERSECT", "EXCEPT", ";"]
)


def read_any(sql: str) -> Statement:
    """Reads SQL or a conceptual query. There a reserved word beside a dot needs no quotes, and metrics take FILTER."""
    try:
        return read_statement(sql)
    except errors.InvalidSyntax as error:
        if (quoted := _with_calls(_with_quotes(sql))) == sql:
            raise
        try:
            statement = read_statement(quoted)
        except errors.ProgrammingError:
            if any(word.word == "FROM" for word in _outermost(tokens(quoted))):
                raise error from None
            raise
        if not conceptual_selects(statement.tree) and not any(nested_selects(statement.tree)):
            raise
        return statement


def conceptual_selects(query: Node) -> list[SelectNode]:
    """The conceptual SELECTs among a query and those of its parts that cannot see outer columns."""
    parts = [cte.query for cte in query.ctes] if isinstance(query, QueryNode) else []
    match query:
        case nodes.SetOperationNode(branches=branches) if not isinstance(query, nodes.RecursiveUnion):
            parts += branches
        case SelectNode(from_table=nodes.Show(query=Node() as inner) | nodes.DerivedTable(inner)):
            parts.append(inner)
    found = [select for each in parts for select in conceptual_selects(each)]
    return [*found, query] if is_conceptual(query) else found


def nested_selects(tree: Node, tables: frozenset[str] = frozenset()) -> Iterator[tuple[SelectNode, frozenset[str]]]:
    """The outermost SELECTs that would be conceptual on their own, each with the names of the tables around it.

    Inside a SQL query, their names may instead be columns of those tables.
    """
    if isinstance(tree, SelectNode):
        tables |= table_names(syntax.from_items(tree.from_table))
    for part in syntax.own_nodes(syntax.children(tree)):
        if is_conceptual(part):
            yield part, tables
        elif isinstance(part, QueryNode):
            yield from nested_selects(part, tables)


def table_names(parts: Iterable[Node]) -> set[str]:
    """The folded words with which the columns of these tables may be qualified."""
    tables = (each for each in parts if isinstance(each, nodes.FromItem))
    paths = ([it.alias] if it.alias else it.path if isinstance(it, nodes.BaseTable) else [] for it in tables)
    return {fold(name) for path in paths for name in path}


def is_conceptual(query: Node, around: Collection[str] = functions.BARE_NAMES) -> TypeGuard[SelectNode]:
    """Whether a query has no FROM, and uses a name that would be an error in SQL."""
    if not isinstance(query, SelectNode) or not isinstance(query.from_table, nodes.NoTable):
        return False
    known = set(around)
    for item in query.select_list:
        if _has_free_name(item, known):
            return True
        known.add(fold(item.alias))
    return any(_has_free_name(each, known) for each in (query.where, *query.group_by, query.having, *query.modifiers))


def label_as_typed(query: Node, typed: str) -> None:
    """Names the items of a conceptual query by their text in `typed`. Changes the tree in place."""
    while isinstance(query, SelectNode) and isinstance(query.from_table, nodes.Show) and query.from_table.query:
        query = query.from_table.query
    if not is_conceptual(first := _first_branch(query)):
        return
    has_ctes = isinstance(query, QueryNode) and bool(query.ctes or first.ctes)
    items, texts = first.select_list, _item_texts(typed, after_ctes=has_ctes)
    for item, text in zip(items, texts, strict=True) if len(texts) == len(items) else ():
        if not item.alias and not isinstance(item, ColumnRef | Star):
            item.alias = text


def order_by_positions(query: Node) -> None:
    """Lets the ORDER BY of a set operation name the attributes of its first branch. Changes the tree in place."""
    for operation in syntax.find(query, nodes.SetOperationNode):
        if is_conceptual(first := _first_branch(operation)):
            known = takewhile(lambda item: not isinstance(item, Star), first.select_list)
            names = [[*map(fold, syntax.column_names(item))] for item in known]
            for key in operation.order_by:
                name = [*map(fold, syntax.column_names(key.expression))]
                if len(name) > 1 and name in names:
                    key.expression = syntax.integer(names.index(name) + 1)


def _first_branch(query: Node) -> Node:
    return _first_branch(query.branches[0]) if isinstance(query, nodes.SetOperationNode) else query


def composed(term: str) -> str:
    """Normalizes Unicode, so that terms that look the same are equal however an editor encodes their accents."""
    return unicodedata.normalize("NFC", term)


@functools.lru_cache(maxsize=16384)
def spelled(name: str) -> str:
    """A name for SQL that people read: in quotes only where it needs them."""
    is_plain = _WORD.fullmatch(name) and "identifier" in str(duckdb.tokenize(name)[0][1])
    return name if is_plain else quote_name(name)


def _has_free_name(tree: Node | None, known: Collection[str]) -> bool:
    """Whether an expression uses a name that is not `known`. A known name that ends in a dot may have fields."""
    match tree:
        case None:
            return False
        case ColumnRef([first, *rest]):
            return (f"{fold(first)}." if rest else fold(first)) not in known
        case Star():
            return bool(tree.table)
        case nodes.SubqueryExpression():
            return _has_free_name(tree.operand, known) or is_conceptual(tree.query, known)
        case FunctionCall([first, _, _, *_]) if f"{fold(first)}." not in (*known, "system.", "memory."):
            return True
    inner = {*known, *names, *(f"{each}." for each in names)} if (names := syntax.lambda_parameters(tree)) else known
    return any(_has_free_name(child, inner) for child in syntax.children(tree))


def _with_quotes(sql: str) -> str:
    data, words = sql.encode(), tokens(sql)
    dotted = {
        word
        for before, after in pairwise(words)
        for word, dot in ((before, after), (after, before))
        if dot.word == "." and _WORD.fullmatch(word.word) and spelled(word.word) != word.word
    }
    cuts = [0, *sorted(edge for word in dotted for edge in (word.start, word.end)), len(data)]
    return b'"'.join(data[start:end] for start, end in pairwise(cuts)).decode()


def _with_calls(sql: str) -> str:
    """SQL allows FILTER only after a call, so `Revenue FILTER (...)` becomes `Revenue() FILTER (...)`."""
    data, words = sql.encode(), tokens(sql)
    triples = zip(words, words[1:], words[2:], strict=False)
    ends = [name.end for name, *after in triples if name.word != ")" and [it.word for it in after] == ["FILTER", "("]]
    return b"()".join(data[start:end] for start, end in pairwise([0, *ends, len(data)])).decode()


def _outermost(words: list[Token]) -> list[Token]:
    """The tokens outside all brackets, and the outermost brackets themselves."""
    return [word for word, depth in zip(words, nesting(words), strict=True) if depth <= 0]


def _item_texts(sql: str, *, after_ctes: bool) -> list[str]:
    """The text of each item of the first SELECT."""
    everything = _outermost(tokens(sql)) if after_ctes else tokens(sql)
    start = next((place for place, word in enumerate(everything) if word.word == "SELECT"), len(everything))
    words = _outermost(everything[start + 1 :])
    texts = [each.word for each in words]
    skipped = (
        4 if texts[:2] == ["DISTINCT", "ON"] else int(texts[:1] in (["DISTINCT"], ["ALL"]) and texts[1:2] != ["."])
    )
    items: list[list[Token]] = [[]]
    for place in range(skipped, len(words)):
        is_name = "." in (*texts[place - 1 : place], *texts[place + 1 : place + 2])
        is_clause = texts[place] in _CLAUSES or texts[place : place + 2] in (["GROUP", "BY"], ["ORDER", "BY"])
        # `_outermost` leaves the two brackets of a pair side by side, so any other ")" ends the SELECT.
        is_closed = texts[place] == ")" and texts[place - 1 : place] != ["("]
        if (is_clause and not is_name) or is_closed:
            break
        if texts[place] == ",":
            items.append([])
        else:
            items[-1].append(words[place])
    data = sql.encode()
    return [data[item[0].start : item[-1].end].decode() for item in items if item]
