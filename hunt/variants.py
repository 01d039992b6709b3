"""Gives a query's constants other values, so that a plan that was compiled for one variant is tried on the next."""

import itertools
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from hunt.expressions import PATTERNS, spelled
from hunt.federations import DOMAIN_OF, Federation
from hunt.parameters import marker, spelled_value
from hunt.trees import COUNT, PATTERN, Node
from hunt.values import DOMAINS, words
from plait.embedded import quote_text

ORIGINAL, FROM_DATA, EQUAL, OUTSIDE = (
    "the generated values",
    "values from the data",
    "equal values",
    "a literal outside a comparison",
)
_EDGES = [
    sign * 2**bits + step for bits in (7, 8, 15, 16, 31, 32, 53, 63, 64, 127) for sign in (1, -1) for step in (-1, 0)
]
_FLOATS = words("nan|inf|-inf|-0.0|1e308|5e-324|3.5e38|16777217|9007199254740993|0.30000000000000004")
_DECIMALS = words(
    "1.0|1.50|1.499|2.001|0.5|0.1|-0.0|1.0000000000000000001|1.4999999999|99999999.995|9007199254740993.0"
)
_LATE = (
    "0000-01-01|0001-01-01|0999-12-31|1582-10-10|9999-12-31|10000-01-01|200000-01-01|0044-03-15 (BC)|infinity|-infinity"
)
_TEXTS = (*DOMAINS["text"].extreme, *words("\0|a\0|\0a|a\0b|'|''|\\|\\'|%s|?|$1|--|/*|{a}|\u00a0|\ufffd"), "a" * 300)
_ODD: dict[str, dict[str, tuple[str, ...]]] = {
    "NaN, infinities and odd doubles": {"real": _FLOATS, "double": _FLOATS},
    "the extremes of each width": {"int": tuple(map(str, _EDGES)), "decimal": DOMAINS["decimal"].extreme},
    "other spellings": {name: DOMAINS[name].extreme for name in ("uuid", "time", "span", "blob", "label", "uuidtext")},
    "other scales": {"decimal": _DECIMALS},
    "NUL and awkward text": {"text": _TEXTS},
    "other patterns": {
        PATTERN: (*PATTERNS, *words("%%|_%|%_%|a%b|%a%|a!_|a!!|!|\\|%\\|a\0%|\uffee%|😀%|a %|.*|^a|a$"))
    },
    "dates out of range": {
        "date": words(f"{_LATE}|2020-02-30|2020-1-2|epoch"),
        "timestamp": (*words(_LATE), *DOMAINS["timestamp"].extreme, "2020-01-01 00:00:00.0000004"),
        "instant": (*words(_LATE), *DOMAINS["instant"].extreme, "2020-03-29 02:30:00", "2020-01-01 01:00:00+01"),
    },
}
"""For each kind of odd value, its texts by domain."""
_NULL, _RETYPED = "NULL", "another type"
KINDS = (ORIGINAL, FROM_DATA, EQUAL, _NULL, _RETYPED, *_ODD, OUTSIDE)
_COMPARABLE = (("int", "decimal", "double", "real"), ("date", "timestamp", "instant"))
_COUNTS = words("0|1|2|3|5|1000")
_CLOCKS = ("now()", "current_date", "(now() - INTERVAL 100 YEAR)")
_WRAPPERS = {
    **dict.fromkeys(_COMPARABLE[0], words("({} + 1)|(3 - {})|- {}|abs({})|{}::BIGINT|{}::DOUBLE|coalesce({}, 0)")),
    **dict.fromkeys(_COMPARABLE[1], ("({}::DATE + 1)", "({}::TIMESTAMP - INTERVAL 1 DAY)", "{}::TIMESTAMPTZ")),
    **dict.fromkeys(("text", PATTERN), ("({} || '%')", "lower({})", "{}::VARCHAR", "/* 'é' 1 */ {}")),
}
"""These make a value part of a larger constant operand."""
_CLAUSE = re.compile(r"SELECT | WHERE | ON | HAVING | QUALIFY | ORDER BY ")
_LITERAL = re.compile(r"\(?(-?[\d.]+|true|false)\)?|'(.*)'|CAST\('(.*)' AS [A-Z ]+\)", re.DOTALL)
_COLUMN = re.compile(rf"\b({'|'.join(DOMAIN_OF)})\b")


class _Value(NamedTuple):
    domain: str
    text: str


@dataclass(frozen=True)
class _Constant:
    path: tuple[int, ...]
    """Its place in the tree: the index of a part at each level."""
    sql: str
    value: _Value
    column: str
    """The one that it is compared with, if there is any."""
    is_operand: bool
    """Whether a condition in WHERE, ON or HAVING compares it. Then any value leaves the query one right answer."""


def varied(chance: random.Random, query: Node, federation: Federation, count: int) -> tuple[Node, list[str]]:
    """The query with `count` variants, and the kind of each. There are none if it has no operand to vary."""
    constants = list(_constants(query, (), "", is_filter=False))
    operands = [each for each in constants if each.is_operand]
    if not operands:
        return query, []
    drawing = _Drawing(chance, federation, operands, [each for each in constants if not each.is_operand])
    # Where an odd value is compiled first, the plan is then tried on ordinary ones.
    variants = [(ORIGINAL, {}), *itertools.islice(drawing.variants(), count - 1)]
    chance.shuffle(variants)
    share = chance.choice([0, 0, 0.5, 1])
    is_positional = not any(each.sql.startswith("$") for each in constants) and chance.random() < 0.5
    for number, constant in enumerate(constants):
        values = [changed.get(constant) for _, changed in variants]
        if constant.sql.startswith("$"):
            name = f"$p{number}" if constant.is_operand else constant.sql
        elif (constant.is_operand or constant.value.domain == COUNT) and chance.random() < share:
            name = "?" if is_positional else f"$p{number}"
        else:
            name = ""
        if constant.is_operand and constant.value.domain in _COMPARABLE[1] and chance.random() < 0.1:
            texts = [chance.choice(_CLOCKS)] * count
        else:
            texts = [_sql(constant, each or constant.value, name) if each or name else constant.sql for each in values]
        if constant.is_operand and chance.random() < 0.3:
            wrapper = chance.choice(_WRAPPERS.get(constant.value.domain, ["{}"]))
            texts = [wrapper.format(each) for each in texts]
        if constant.is_operand and chance.random() < 0.5:
            texts = list(map(_respelled, texts))
        query = _with_variants(query, constant.path, tuple(texts))
    return query, [kind for kind, _ in variants]


@dataclass
class _Drawing:
    chance: random.Random
    federation: Federation
    operands: list[_Constant]
    others: list[_Constant]

    def variants(self) -> Iterator[tuple[str, dict[_Constant, _Value]]]:
        """The kind of each, and the constants that it changes. Each change may prevent reuse, so they are few."""
        pick = self.chance.choice
        while True:
            kind, operand = pick([*KINDS[1:], *_ODD, FROM_DATA, FROM_DATA, FROM_DATA]), pick(self.operands)
            domain = operand.value.domain
            family = next((each for each in _COMPARABLE if domain in each), (domain,))
            if kind == FROM_DATA:
                yield kind, {each: self._from_data(each) for each in (operand, pick(self.operands))}
            if kind == _NULL and self.chance.random() < 0.5:
                yield kind, {operand: _Value("null", "")}
            if kind == _RETYPED and self.chance.random() < 0.5:
                yield kind, {operand: self._retyped(operand, family)}
            if kind == EQUAL and len(alike := [each for each in self.operands if each.value.domain == domain]) > 1:
                yield kind, dict.fromkeys(self.chance.sample(alike, 2), self._from_data(operand))
            if kind == OUTSIDE and self.others:
                yield kind, self._outside(pick(self.others))
            if domains := [each for each in family if each in _ODD.get(kind, ())]:
                domain = domain if domain in domains else pick(domains)
                yield kind, {operand: (odd := _Value(domain, pick(_ODD[kind][domain])))}
                # Only an ordinary value of the same form can share a plan with the odd one.
                if _form(odd) != _form(operand.value):
                    alike = [each for each in _usual(domain) if _form(_Value(domain, each)) == _form(odd)]
                    yield kind, {operand: _Value(domain, pick(alike or _usual(domain)))}

    def _from_data(self, operand: _Constant) -> _Value:
        """Mostly one that is spelled in the same form, since another sign or scale makes another plan."""
        domain, text = operand.value
        found = [
            row[place]
            for table in self.federation.tables
            for place, column in enumerate(table.columns)
            if DOMAIN_OF[column.name] == domain and operand.column in ("", column.name)
            for row in table.rows
        ]
        texts = [each for each in found if each not in (None, text)] or _usual(domain)
        alike = [each for each in texts if re.sub(r"\d", "0", each) == re.sub(r"\d", "0", text)]
        is_number = domain in ("int", "decimal")
        return _Value(
            domain, self.chance.choice(alike if alike and is_number and self.chance.random() < 0.8 else texts)
        )

    def _retyped(self, operand: _Constant, family: tuple[str, ...]) -> _Value:
        other = self.chance.choice(["text", "bool", "bytes", "int", *family, *family])
        return _Value(other, operand.value.text if other in ("text", "bytes") else self.chance.choice(_usual(other)))

    def _outside(self, constant: _Constant) -> dict[_Constant, _Value]:
        """Its repetitions change with it, since GROUP BY must repeat an expression exactly."""
        value = _Value(constant.value.domain, self.chance.choice(_usual(constant.value.domain)))
        return {each: value for each in self.others if each.sql == constant.sql}


def _form(value: _Value) -> tuple[str, bool, bool]:
    is_bare = value.domain in ("int", "decimal")
    return value.domain, is_bare and "-" in value.text, is_bare and "." in value.text


def _usual(domain: str) -> tuple[str, ...]:
    return {PATTERN: PATTERNS, COUNT: _COUNTS}.get(domain) or DOMAINS[domain].usual


def _sql(constant: _Constant, value: _Value, name: str) -> str:
    """As the parameter of that name, or without one, as a literal."""
    domain, text = {PATTERN: "text", COUNT: "int"}.get(value.domain, value.domain), value.text
    if name:
        return marker(domain, text, name) or marker("text", text, name) or ""
    if domain in ("null", "bytes"):
        return "NULL" if domain == "null" else f"encode({quote_text(text)})"
    if "\0" in text:
        return "(" + " || chr(0) || ".join(map(quote_text, text.split("\0"))) + ")"
    return quote_text(text) if constant.sql[0] == "'" and domain in _COMPARABLE[1] else spelled(domain, text)


def _respelled(sql: str) -> str:
    """A negative number without its parentheses, or a cast of a text in the form `DATE '2020-01-01'`."""
    return re.sub(r"^CAST\(('[^']*') AS (DATE|TIMESTAMP)\)", r"\2 \1", re.sub(r"^\((-[\d.]+)\)$", r"\1", sql))


def _constants(tree: Node, path: tuple[int, ...], column: str, *, is_filter: bool) -> Iterator[_Constant]:
    if tree.sort in (*DOMAINS, PATTERN, COUNT) and len(tree.parts) == 1 and isinstance(sql := tree.parts[0], str):
        literal = _LITERAL.fullmatch(sql)
        if (text := literal[literal.lastindex].replace("''", "'") if literal else spelled_value(sql)) is not None:
            column = column if DOMAIN_OF.get(column) == tree.sort else ""
            yield _Constant(path, sql, _Value(tree.sort, text), column, is_filter and tree.sort != COUNT)
        return
    if tree.sort in DOMAINS and tree.sort != "bool":
        is_filter = False
    elif is_filter and tree.sort == "bool" and (named := _COLUMN.search(str(tree))):
        column = named[1]
    for place, part in enumerate(tree.parts):
        if isinstance(part, Node):
            yield from _constants(part, (*path, place), column, is_filter=is_filter)
        elif clauses := _CLAUSE.findall(part):
            is_filter = clauses[-1].strip() in ("WHERE", "ON", "HAVING")


def _with_variants(tree: Node, path: tuple[int, ...], texts: tuple[str, ...]) -> Node:
    if not path:
        return Node(tree.sort, texts[:1], variants=texts if len(set(texts)) > 1 else ())
    place, child = path[0], tree.parts[path[0]]
    assert isinstance(child, Node)
    return replace(tree, parts=(*tree.parts[:place], _with_variants(child, path[1:], texts), *tree.parts[place + 1 :]))
