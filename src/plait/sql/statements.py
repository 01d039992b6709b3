"""Reads the text of a statement, and refuses whatever is not a query."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import duckdb

from plait import errors
from plait.sql import functions, hints, limits, syntax
from plait.sql.nodes import BaseTable, Cte, Node, Parameter, QueryNode, SelectNode, TableFunction, WindowCall

_FILE_ADVICE = " To read a file, declare it as a source, or set local_files = true and write FROM 'its path'."
_READ_ONLY = "Plait only reads: it runs SELECT, EXPLAIN, DESCRIBE and SHOW TABLES, not {}."

# DuckDB gives no tree for a PIVOT whose columns come from the data, so Plait inserts a stand-in list of values.
# Each stand-in lies between two marks and is cut out before the query runs. No user's text can hold their NUL.
_MARK = "/*\0*/"
_ENDS_PIVOT_COLUMNS = frozenset(
    {"USING", "GROUP", "ORDER", "LIMIT", "OFFSET", "FETCH", "UNION", "INTERSECT", "EXCEPT", ")", ";", ""}
)
_JOINS_WITHOUT_ON = frozenset({"CROSS", "NATURAL", "POSITIONAL"})
_CLOSING = frozenset(")]}")
_STARTS_QUERY = frozenset({"SELECT", "FROM", "WITH", "VALUES"})
_STARTS_OTHER_READ = frozenset({"PIVOT", "UNPIVOT", "EXPLAIN", "DESCRIBE", "SUMMARIZE", "SHOW"})


@dataclass(frozen=True)
class Statement:
    text: str
    """The query, to which the positions in `tree` refer."""
    tree: QueryNode
    explain: bool = False
    analyze: bool = False
    identifiers: frozenset[str] = frozenset()
    """Those of the parameters as they were written, if a door may have dropped some from the tree."""

    @property
    def has_open_pivot(self) -> bool:
        """Whether the result's columns come from the data. `tree` is then only good for finding tables."""
        return _MARK in self.text


@dataclass(frozen=True)
class Token:
    start: int
    """The position in bytes, which is how DuckDB counts."""
    end: int
    word: str


def read_statement(sql: str) -> Statement:
    statement = parse_statement(sql)
    check_tree(statement.tree)
    return statement


def parse_statement(sql: str) -> Statement:
    """The tree must pass `check_tree` before it is bound."""
    if not is_text(sql):
        raise errors.ProgrammingError("The query holds a character that is not text. Pass such a value as a parameter.")
    try:
        return Statement(sql, syntax.parse(sql))
    except syntax.NotAQuery:
        return _without_tree(sql)
    except errors.InvalidSyntax as error:
        raise hints.hinted(error, sql) from None


def check_tree(tree: QueryNode) -> None:
    for node in syntax.walk(tree):
        if isinstance(node, TableFunction):
            _check_table_function(syntax.function_name(node.call))
        elif isinstance(node, SelectNode):
            limits.check_joined(len(syntax.from_items(node.from_table)))
        elif isinstance(node, WindowCall | Parameter):
            # DuckDB prints these names without quotes, so any other character would become part of the query.
            for name in node.path if isinstance(node, WindowCall) else [node.identifier]:
                if not re.fullmatch(r"\w+", name):
                    kind = "window function" if isinstance(node, WindowCall) else "parameter"
                    raise errors.ProgrammingError(f'"{name}" cannot be the name of a {kind}.')


def check_printed(tree: Node, printed: str) -> None:
    """Makes sure that no misprinted name has brought a table into the text that the checked tree does not have."""
    again = read_statement(printed).tree
    found, wanted = ({tuple(table.path) for table in syntax.find(each, BaseTable)} for each in (again, tree))
    # Without its CTE, a name would mean one of DuckDB's own tables.
    kept, defined = ({cte.name for cte in syntax.find(each, Cte)} for each in (again, tree))
    if not (found <= wanted and defined <= kept):
        raise errors.NotSupportedError("DuckDB cannot print the query back. Write it in another way.")


def is_query(text: str) -> bool:
    """Whether a text that could also be a table's name starts with the keyword of a query and has more words."""
    words = [each.word for each in tokens(text) if each.word != "("] if is_text(text) else []
    return len(words) > 1 and words[0] in _STARTS_QUERY | _STARTS_OTHER_READ


def without_stand_ins(text: str) -> str:
    return re.sub(f"{re.escape(_MARK)}.*?{re.escape(_MARK)}", "", text)


def tokens(sql: str) -> list[Token]:
    data = sql.encode()
    found = [*duckdb.tokenize(sql), (len(data), None)]
    spans = [
        (start, data[start:end].rstrip()) for (start, kind), (end, _) in pairwise(found) if "comment" not in str(kind)
    ]
    return [Token(start, start + len(word), word.decode().upper()) for start, word in spans if word]


def nesting(words: Sequence[Token]) -> Iterator[int]:
    """How many brackets enclose each token. A bracket counts as outside its own pair."""
    depth = 0
    for each in words:
        depth -= each.word in _CLOSING
        yield depth
        depth += each.word in ("(", "[", "{")


def is_text(sql: str) -> bool:
    return "\0" not in sql and (sql.isascii() or not re.search("[\ud800-\udfff]", sql))


def _without_tree(sql: str) -> Statement:
    words = tokens(sql)
    if words[0].word == "EXPLAIN":
        prefix = re.match(r"EXPLAIN( ANALY[SZ]E| \( ANALY[SZ]E \))?(?= )", " ".join(each.word for each in words[:5]))
        assert prefix is not None
        inner = parse_statement(sql.encode()[words[prefix[0].count(" ") + 1].start :].decode())
        return Statement(inner.text, inner.tree, explain=True, analyze=bool(prefix[1]))
    data = sql.encode()
    for position, stand_in in sorted(_stand_ins([*words, Token(len(data), len(data), "")]), reverse=True):
        data = data[:position] + f"{_MARK}{stand_in}{_MARK}".encode() + data[position:]
    try:
        return Statement(data.decode(), syntax.parse(data.decode()))
    except syntax.NotAQuery as refusal:
        starts = [words[0], *(after for before, after in pairwise(words) if before.word == ";")]
        verb = next((each.word for each in starts if each.word not in _STARTS_QUERY), "this statement")
        raise errors.ReadOnly(_READ_ONLY.format(str(refusal) or verb)) from None


def _stand_ins(words: list[Token]) -> Iterator[tuple[int, str]]:
    """Each position at which a PIVOT lacks a list of values, with the text to insert there."""
    depths = list(nesting(words))

    def level(start: int) -> Iterator[int]:
        """The tokens after `start` within the same parentheses, and the one that closes them."""
        for place in range(start + 1, len(words)):
            if depths[place] < depths[start] or (depths[place] == depths[start] and words[place].word not in _CLOSING):
                yield place
            if depths[place] < depths[start]:
                return

    for start, each in enumerate(words):
        if each.word not in ("PIVOT", "PIVOT_WIDER"):
            continue
        joins, cases, first, listed = 0, 0, 0, False
        for place in level(start):
            word = words[place].word
            if not first:
                first = place + 1 if word == "ON" and not joins else 0
                joins = 0 if word in ("ON", "USING") else joins + (word == "JOIN") - (word in _JOINS_WITHOUT_ON)
            elif word == "CASE" or cases:
                cases += (word == "CASE") - (word == "END")
            elif word == "IN" and words[place - 1].word != "NOT":
                listed = True
                if next(it.word for it in words[place + 1 :] if it.word != "(") in _STARTS_QUERY:
                    yield words[place + 1].end, "0, ("
                    yield words[depths.index(depths[place], place + 2)].start, ")"
            elif word == "," or word in _ENDS_PIVOT_COLUMNS:
                if not listed and first < place:
                    # After a bare `a || b`, DuckDB would take IN for an operator.
                    yield words[first].start, "("
                    yield words[place - 1].end, ") IN (0)"
                first, listed = place + 1, False
                if word != ",":
                    break


def _check_table_function(name: str) -> None:
    if name not in functions.TABLE_FUNCTIONS and name != "native":
        other = _FILE_ADVICE if re.search("read|scan|glob|parquet|csv|json", name) else hints.for_stored_function()
        hint = hints.for_table_function(name) or errors.suggestion(name, functions.TABLE_FUNCTIONS) or other
        raise errors.NotSupportedError(f'A query cannot call the table function "{name}".{hint}')
