"""The conceptual language: a SELECT with attributes and without FROM."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import pairwise, takewhile
from typing import Any

import duckdb

from plait import errors
from plait.algebra.tables import fold
from plait.embedded import quote_name
from plait.sql import syntax
from plait.sql.statements import Statement, Token, read_statement, tokens
from plait.sql.syntax import Node

VALUE_WORDS = frozenset(
    [
        "current_catalog",
        "current_date",
        "current_role",
        "current_schema",
        "current_time",
        "current_timestamp",
        "current_user",
        "localtime",
        "localtimestamp",
        "session_user",
        "user",
    ]
)
"""DuckDB reads these as columns, and takes them for functions where there is no such column."""

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CLAUSES = frozenset(
    ["WHERE", "HAVING", "LIMIT", "OFFSET", "FETCH", "QUALIFY", "WINDOW", "UNION", "INTERSECT", "EXCEPT", ";"]
)


def read_any(sql: str) -> Statement:
    """SQL, or a conceptual query, in which a reserved word beside a dot needs no quotes."""
    try:
        return read_statement(sql)
    except errors.ProgrammingError as error:
        if not str(error).startswith("Syntax error") or (quoted := _with_quotes(sql)) == sql:
            raise
        try:
            statement = read_statement(quoted)
        except errors.ProgrammingError:
            if any(word.word == "FROM" for word in _outermost(tokens(quoted))):
                raise error from None
            raise
        if not conceptual_selects(statement.tree):
            raise
        return statement


def conceptual_selects(query: Node) -> list[Node]:
    """The query itself, or those of its parts that can see no outer column, where they are conceptual."""
    parts = [entry["value"]["query_node"] for entry in query["cte_map"]["map"]]
    if query["type"] == "SET_OPERATION_NODE":
        others = {key: value for key, value in query.items() if key not in ("cte_map", "modifiers")}
        parts += [each for each in syntax.children(others) if syntax.is_query(each)]
    elif query["type"] == "SELECT_NODE" and (table := query["from_table"])["type"] in ("SHOW_REF", "SUBQUERY"):
        parts += filter(None, [table["query"] if table["type"] == "SHOW_REF" else table["subquery"]["node"]])
    return [*(select for each in parts for select in conceptual_selects(each)), *[query] * is_conceptual(query)]


def is_conceptual(query: Node, around: Collection[str] = VALUE_WORDS) -> bool:
    """Whether it has no FROM, and a name that SQL could not explain."""
    if query["type"] != "SELECT_NODE" or query["from_table"]["type"] != "EMPTY":
        return False
    known = set(around)
    for item in query["select_list"]:
        if _has_free_name(item, known):
            return True
        known.add(fold(item["alias"]))
    return _has_free_name([query[key] for key in ("where_clause", "group_expressions", "having", "modifiers")], known)


def lambda_names(node: Node) -> set[str]:
    """None for `a -> b`, which reads JSON."""
    if syntax.kind(node) != "LAMBDA" or node.get("syntax_type") != "LAMBDA_KEYWORD":
        return set()
    return {fold(each["column_names"][0]) for each in syntax.walk(node["lhs"]) if syntax.kind(each) == "COLUMN_REF"}


def label_as_typed(query: Node, typed: str) -> None:
    """Names the items of a conceptual query by their text in `typed`. Changes the tree in place."""
    while query["type"] == "SELECT_NODE" and query["from_table"].get("query"):
        query = query["from_table"]["query"]
    if not is_conceptual(first := _first_branch(query)):
        return
    items, texts = (
        first["select_list"],
        _item_texts(typed, after_ctes=bool(query["cte_map"]["map"] or first["cte_map"]["map"])),
    )
    for item, text in zip(items, texts, strict=True) if len(texts) == len(items) else ():
        if not item["alias"] and syntax.kind(item) not in ("COLUMN_REF", "STAR"):
            item["alias"] = text


def order_by_positions(query: Node) -> None:
    """Lets the ORDER BY of a set operation name the attributes of its first branch. Changes the tree in place."""
    for node in syntax.walk(query):
        if node.get("type") == "SET_OPERATION_NODE" and is_conceptual(first := _first_branch(node)):
            names = [[*map(fold, item.get("column_names", ()))] for item in first["select_list"]]
            known = list(takewhile(lambda it: syntax.kind(it) != "STAR", first["select_list"]))
            for order in (order for each in node["modifiers"] for order in each.get("orders", ())):
                name = [*map(fold, order["expression"].get("column_names", ()))]
                if len(name) > 1 and name in names[: len(known)]:
                    order["expression"] = syntax.integer(names.index(name) + 1)


def _first_branch(query: Node) -> Node:
    return _first_branch(query["children"][0]) if query["type"] == "SET_OPERATION_NODE" else query


def composed(term: str) -> str:
    """Terms that look the same are the same, however an editor encodes their accents."""
    return unicodedata.normalize("NFC", term)


@functools.lru_cache(maxsize=16384)
def spelled(name: str) -> str:
    """A name for SQL that people read: in quotes only where it needs them."""
    is_plain = _WORD.fullmatch(name) and "identifier" in str(duckdb.tokenize(name)[0][1])
    return name if is_plain else quote_name(name)


def _has_free_name(tree: Any, known: Collection[str]) -> bool:
    """A known name that ends in a dot may have members."""
    match syntax.kind(tree):
        case "COLUMN_REF":
            first, *rest = map(fold, tree["column_names"])
            return (f"{first}." if rest else first) not in known
        case "STAR":
            return bool(tree["relation_name"])
        case "SUBQUERY":
            return _has_free_name(tree.get("child"), known) or is_conceptual(tree["subquery"]["node"], known)
        case "FUNCTION" if len(path := syntax.path(tree)) > 2 and f"{fold(path[0])}." not in (
            *known,
            "system.",
            "memory.",
        ):
            return True
    inner = {*known, *names, *(f"{each}." for each in names)} if (names := lambda_names(tree)) else known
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


def _outermost(words: list[Token]) -> Iterator[Token]:
    """Those outside all brackets, and the brackets themselves."""
    depth = 0
    for word in words:
        depth -= word.word in (")", "]", "}")
        if depth <= 0:
            yield word
        depth += word.word in ("(", "[", "{")


def _item_texts(sql: str, *, after_ctes: bool) -> list[str]:
    """The text of each item of the first SELECT."""
    everything = list(_outermost(tokens(sql))) if after_ctes else tokens(sql)
    start = next((place for place, word in enumerate(everything) if word.word == "SELECT"), len(everything))
    words = list(_outermost(everything[start + 1 :]))
    texts = [each.word for each in words]
    skipped = (
        4 if texts[:2] == ["DISTINCT", "ON"] else int(texts[:1] in (["DISTINCT"], ["ALL"]) and texts[1:2] != ["."])
    )
    items: list[list[Token]] = [[]]
    for place in range(skipped, len(words)):
        is_name = "." in (*texts[place - 1 : place], *texts[place + 1 : place + 2])
        is_clause = texts[place] in _CLAUSES or texts[place : place + 2] in (["GROUP", "BY"], ["ORDER", "BY"])
        # Of a pair of brackets only the two are left, side by side.
        is_closed = texts[place] == ")" and texts[place - 1 : place] != ["("]
        if (is_clause and not is_name) or is_closed:
            break
        if texts[place] == ",":
            items.append([])
        else:
            items[-1].append(words[place])
    data = sql.encode()
    return [data[item[0].start : item[-1].end].decode() for item in items if item]
