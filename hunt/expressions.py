"""Generates expressions: every kind that Plait can send to a source, and some that it cannot."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hunt import nested, texts, times
from hunt.parameters import marker
from hunt.trees import OPTIONAL, PATTERN, Node, listed, node
from hunt.values import DOMAINS
from plait.embedded import quote_text


@dataclass(frozen=True)
class Value:
    sql: str
    domain: str
    identifies: bool = False
    """Whether it is part of the scope's key: rows that are equal in all such values are equal in all values."""


Scope = Sequence[Value]

NUMBERS = ("int", "decimal", "double", "real")
_MOMENTS = ("date", "timestamp", "instant")
_WEIGHTS = {
    "int": 16,
    "text": 7,
    "decimal": 4,
    "date": 3,
    "double": 1,
    "real": 2,
    "timestamp": 2,
    "instant": 2,
    "bool": 1,
    "uuid": 2,
    **dict.fromkeys(("time", "span", "blob", "label"), 1),
}
_NARROWER = {"decimal": ["int"], "real": ["int", "decimal", "double"], "timestamp": ["date"], "instant": ["timestamp"]}
_NARROWER["text"] = ["label", "numeral", "uuidtext"]
_NARROWER["json"] = ["jsontext"]
_COMPARISONS = ("=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM")
PATTERNS = ("a%", "A%", "%a", "_", "__", "%", "", "a_", "% ", "%b%", "é%", "e_", "a", "a\\%", "a!%", "[a]", "a.", "a*")

# `<domain>` is an expression, `<#domain>` a literal, and `<x|y>` a choice of words. `same` is the form's own domain.
_CHOICES = (
    "coalesce(<same>, <#same>)",
    "coalesce(<same>, <same>)",
    "CASE WHEN <bool> THEN <same> ELSE <#same> END",
    "CASE WHEN <bool> THEN <same> WHEN <bool> THEN <same> END",
    "if(<bool>, <same>, <same>)",
    "<nullif|greatest|least>(<same>, <same>)",
)
_SENDABLE = {
    "int": (
        "(<int> <+|-|*> <int>)",
        "(<int> <+|-|*> <#int>)",
        "(<int> <+|-> 1)",
        "(<int> <%|//> <2|3|10>)",
        "<abs|round|- >(<int>)",
        "<length|len|char_length>(<text>)",
        texts.POSITION,
    ),
    "decimal": (
        "(<decimal> <+|-|*> <decimal>)",
        "(<decimal> <+|-|*> <int>)",
        "(<decimal> * (1 - <decimal>))",
        "(<int> <+|*> <#decimal>)",
        "<abs|round|floor|ceil|- >(<decimal>)",
        "round(<decimal>, <0|1|1|3>)",
    ),
    "double": ("(<double> + 0.5)", "(<double> * 2)", "<abs|round|floor>(<double>)"),
    "real": (
        "(<int> / <2|3|-7|0.1|1e3>)",
        "(<decimal> / <2|3|0.3>)",
        "(CAST(<real> AS DOUBLE) <+|-|*|/> <real>)",
        "(CAST(<real> AS DOUBLE) <+|*|/> <2|-1|0.1|1e10>)",
        "<abs|round|floor|ceil|- >(CAST(<real> AS DOUBLE))",
        "round(CAST(<real> AS DOUBLE), <1|2>)",
        "CAST(<int> AS DOUBLE)",
        "CAST(<decimal> AS DOUBLE)",
    ),
    "text": ("<substring|substr>(<text>, <1|1|2>, <0|1|1|2|5>)", "left(<text>, <0|1|2>)", *texts.VALUES),
}
# Plait cannot send these forms. Many differ only slightly from one that it can.
_LOCAL = {
    "int": (
        "(<int> <%|//> <-2|2>)",
        "strlen(<text>)",
    ),
    "decimal": ("round(<decimal>, -1)", "(<decimal> % 2)"),
    "real": ("cbrt(<real>)", "round(<real>, -1)"),
    "text": (
        "substring(<text>, <0|-1|2>, <2|-1>)",
        "left(<text>, -1)",
        *texts.LOCAL_VALUES,
    ),
}
_CAST = "<CAST|TRY_CAST|TRY_CAST>"
_CASTS = {
    "int": (
        f"{_CAST}(<numeral> AS <INTEGER|BIGINT|UTINYINT>)",
        f"{_CAST}(<int> AS <BIGINT|SMALLINT|UINTEGER|HUGEINT>)",
        f"{_CAST}(<decimal> AS <INTEGER|BIGINT>)",
        f"{_CAST}(<real> AS <INTEGER|BIGINT>)",
        "CAST(<bool> AS INTEGER)",
    ),
    "decimal": tuple(f"{_CAST}(<{it}> AS <DECIMAL(4,1)|DECIMAL(18,3)>)" for it in ("numeral", "int", "decimal")),
    "real": (f"{_CAST}(<numeral> AS DOUBLE)", "TRY_CAST(<real> AS <FLOAT|DOUBLE>)"),
    "text": tuple(f"CAST(<{it}> AS VARCHAR)" for it in ("int", "decimal", "date", "timestamp", "uuid", "bool")),
    "uuid": (f"{_CAST}(<uuidtext> AS UUID)",),
    "date": (f"{_CAST}(<datetext> AS DATE)",),
    "timestamp": (f"{_CAST}(<datetext> AS TIMESTAMP)",),
    "instant": (f"{_CAST}(<datetext> AS TIMESTAMPTZ)",),
}
_CAST_TESTS = (
    *(
        form.format(domain, texts)
        for domain, texts in (("int", "numeral"), ("uuid", "uuidtext"), ("date", "datetext"))
        for form in (
            "(CAST(<{0}> AS VARCHAR) <=|=|!=> <#{1}>)",
            "(CAST(<{0}> AS VARCHAR) <IN|NOT IN> (<#{1}>, <#{1}>))",
            "(<{1}> <=|=|!=|IS DISTINCT FROM> <{0}>)",
            "(<{1}> IN (<#{0}>, <#{0}>))",
        )
    ),
    "(CAST(<uuid> AS VARCHAR) <LIKE|NOT LIKE> <'0%'|'00000001-%'|'a0%'|'A0%'|'%f'|'%'>)",
    "(<uuid> <=|!=> <#uuidtext>)",
    "TRY_CAST(<numeral> AS BOOLEAN)",
    "CAST(<int> AS BOOLEAN)",
)
_LOCAL_CHOICE = "[<same>, <same>][<1|2>]"
_PATTERN = f"<{'|'.join(map(quote_text, (*PATTERNS, *texts.PATTERNS)))}>"
_SENDABLE_TESTS = (
    f"(<text> <LIKE|LIKE|NOT LIKE> {_PATTERN})",
    f"(<text> <ILIKE|ILIKE|NOT ILIKE> {_PATTERN})",
    *texts.TESTS,
    "(<text> <LIKE|NOT LIKE> <'a!%'|'a!_'|'a!!'|'%!%%'|'a%'> ESCAPE '!')",
    "<starts_with|ends_with|contains|prefix|suffix>(<text>, <#text>)",
)
_LOCAL_TESTS = ("(xor(<int>, 1) % 3 != 0)", "(sign(<int> - 2) != 1)", f"(<text> GLOB {_PATTERN})")
_SLOT = re.compile(r"<([^<>]+)>")


def spelled(domain: str, text: str) -> str:
    """The value as a literal."""
    if domain in ("int", "decimal", "bool"):
        return f"({text})" if text.startswith("-") else text
    type_ = DOMAINS[domain].types[0]
    return quote_text(text) if type_ == "VARCHAR" else f"CAST('{text}' AS {type_})"


class Expressions:
    def __init__(self, chance: random.Random) -> None:
        self.chance, self.pick = chance, chance.choice
        self.is_sendable = self.one_in(2)
        """Half the queries use only forms that can be sent, since one local expression keeps its users local too."""
        self.rarity = self.pick([2.5, 4, 4, 12])
        """One value in this many is an expression, and the others are plain columns."""
        self._has_parameters = self.one_in(6)

    def one_in(self, count: float) -> bool:
        return self.chance.random() * count < 1

    def domain(self, *scopes: Scope) -> str:
        """A random domain in which every scope has a column, if there is such a domain."""
        shared = [name for name in _WEIGHTS if all(any(it.domain == name for it in scope) for scope in scopes)]
        return self.chance.choices(shared, [_WEIGHTS[name] for name in shared])[0] if shared else "int"

    def comparable(self, domain: str) -> str:
        others = next((each for each in (NUMBERS, _MOMENTS) if domain in each), [domain])
        return self.pick(others) if self.one_in(7) else domain

    def literal(self, domain: str) -> Node:
        values = DOMAINS[domain]
        text = self.pick(values.extreme if values.extreme and self.one_in(5) else values.usual)
        if self._has_parameters and self.one_in(2) and (parameter := marker(domain, text)):
            return Node(domain, (parameter,))
        return Node(domain, (spelled(domain, text),))

    def column(self, domain: str, scope: Scope) -> Node:
        fitting = [each.sql for each in scope if each.domain == domain]
        return Node(domain, (self.pick(fitting),)) if fitting else self.literal(domain)

    def value(self, domain: str, scope: Scope, depth: int = 2) -> Node:
        has_column = any(each.domain == domain for each in scope)
        if domain in _NARROWER and self.one_in(12 if has_column else 1.5):
            return Node(domain, (self.value(self.pick(_NARROWER[domain]), scope, depth),))
        if domain == "bool" and depth and (not has_column or self.one_in(2)):
            return self.condition(scope, depth - 1)
        if depth and self.one_in(8) and (found := self._from_nested(domain, scope)):
            return found
        if not depth or not self.one_in(self.rarity):
            return self.column(domain, scope)
        if self.one_in(10):
            return self.literal(domain)
        forms = _SENDABLE[domain] if domain in _SENDABLE and self.one_in(1.6) else _CHOICES
        if domain in _CASTS and self.one_in(2 if domain == "uuid" else 6):
            forms = _CASTS[domain]
        if domain in times.VALUES and self.one_in(1.5 if domain in _MOMENTS else 6):
            forms = times.VALUES[domain]
        if not self.is_sendable and self.one_in(2):
            forms = (*_LOCAL.get(domain, ()), _LOCAL_CHOICE)
        return self._filled(self.pick(forms), domain, scope, depth - 1)

    def _from_nested(self, domain: str, scope: Scope) -> Node | None:
        """A value that is read from JSON or from a list, if the scope has such a column."""
        present = {each.domain.removesuffix("text") for each in scope}
        forms = [form for name in nested.FORMS if name in present for form in nested.FORMS[name].get(domain, ())]
        return self._filled(self.pick(forms), domain, scope, 0) if forms else None

    def _filled(self, form: str, domain: str, scope: Scope, depth: int) -> Node:
        def slot(text: str) -> Node | str:
            if "|" in text:
                word = self.pick(text.split("|"))
                return Node(PATTERN, (word,)) if "LIKE" in form and word.startswith("'") else word
            name = text.removeprefix("#").replace("same", domain)
            if text.startswith("#"):
                return self.literal(name)
            return self.condition(scope, 0) if name == "bool" else self.value(name, scope, depth)

        return node(domain, _SLOT.sub("{}", form), *map(slot, _SLOT.findall(form)))

    def link(self, ours: Scope, theirs: Scope) -> Node:
        """A join condition between the two scopes."""
        domain = self.domain(ours, theirs)
        op = self.pick(["="] * 16 + ["<", "<>", ">=", "IS NOT DISTINCT FROM"])
        if self.one_in(15):
            domain, texts = self.pick([("int", "numeral"), ("uuid", "uuidtext")])
            form = self.pick(
                ["({} = {})", f"({{}} = TRY_CAST({{}} AS {DOMAINS[domain].types[0]}))", "({}::VARCHAR = {})"]
            )
            ours, theirs = self.chance.sample([ours, theirs], 2)
            return node("bool", form, self.column(domain, ours), self.column(texts, theirs))
        if self.one_in(3):
            namesakes = [(x, y) for x in ours for y in theirs if x.sql.partition(".")[2] == y.sql.partition(".")[2]]
            if pairs := [(x.sql, y.sql) for x, y in namesakes if x.domain == y.domain == domain]:
                return node("bool", f"({{}} {op} {{}})", *self.pick(pairs))
        left, right = self.value(domain, ours, self.pick([0, 1])), self.value(self.comparable(domain), theirs, 1)
        return node("bool", f"({{}} {op} {{}})", left, right)

    def condition(self, scope: Scope, depth: int = 2) -> Node:
        domain, negation = self.domain(scope), self.pick(["", "", "NOT "])
        value = self.value(domain, scope, min(depth, 1))

        def constant() -> Node:
            if domain in _MOMENTS and self.one_in(4):
                return Node(domain, (quote_text(self.pick(DOMAINS[domain].usual)),))
            return self.literal(self.comparable(domain))

        if domain in _MOMENTS and self.one_in(3):
            return self._filled(
                self.pick([it for it in times.TESTS if f"<{domain}>" in it]), "bool", scope, min(depth, 1)
            )
        match self.chance.randrange(17 if depth else 13):
            case 0 | 1 | 2 | 3:
                operands = self.chance.sample([value, constant()], 2) if self.one_in(3) else [value, constant()]
                return node("bool", f"({{}} {self.pick(_COMPARISONS)} {{}})", *operands)
            case 4:
                return node("bool", f"({{}} IS {self.pick(['', 'NOT '])}NULL)", value)
            case 5 | 6:
                items = [constant(), constant(), "NULL" if self.one_in(5) else constant()]
                return node("bool", f"({{}} {negation}IN ({{}}))", value, listed(", ", items))
            case 7:
                return node("bool", f"({{}} {negation}BETWEEN {{}} AND {{}})", value, constant(), constant())
            case 8:
                return node("bool", f"({{}} {self.pick(_COMPARISONS)} {{}})", value, self.column(domain, scope))
            case 9 if found := self._from_nested("bool", scope):
                return found
            case 12 if self.one_in(1.5):
                return self._filled(self.pick(_CAST_TESTS), "bool", scope, 0)
            case 9 | 10 | 11 if not self.is_sendable:
                return self._filled(self.pick(_LOCAL_TESTS), "bool", scope, 0)
            case 9 | 10 | 11 | 12:
                return self._filled(self.pick(_SENDABLE_TESTS), "bool", scope, min(depth, 1))
            case 13 | 14:
                return node("bool", f"({negation}{{}})", self.disjunction(scope))
            case 15:
                return node("bool", "({} OR {})", self.condition(scope, depth - 1), self.condition(scope, depth - 1))
        return node("bool", "(NOT {})" if self.is_sendable else "({} IS NOT TRUE)", self.condition(scope, depth - 1))

    def disjunction(self, scope: Scope) -> Node:
        """An OR of ANDs, whose branches may have a condition in common."""
        shared = [self.link(scope, scope)] * self.one_in(6)
        branches = [[self.condition(scope, 0) for _ in range(count)] + shared for count in (self.pick([1, 2]), 2)]
        return node("bool", "(({}) OR ({}))", *(listed(" AND ", each) for each in branches))

    def aggregate(self, domain: str, scope: Scope) -> Node:
        """An aggregate whose value does not depend on the order of the rows."""
        value, anything = self.value(domain, scope), self.value(self.domain(scope), scope, 1)
        forms = [("min({})", value), ("max({})", value)]
        if domain in ("int", "decimal", "double"):
            forms += [("sum({})", value)] * 3 + [("sum(DISTINCT {})", value)] * self.one_in(2)
        if domain == "int":
            forms += [("count({})", anything), ("count(DISTINCT {})", anything), *[("count({})", Node("", ("*",)))] * 3]
            forms += [("count_if({})", self.condition(scope, 0))]
        if domain == "decimal":
            product = node(domain, "{} * {}", self.column(domain, scope), self.column(self.pick(NUMBERS[:2]), scope))
            forms += [("sum({})", product)] * 2
        if domain == "bool":
            forms += [("bool_or({})", value), ("bool_and({})", value)]
        forms += [("quantile_disc({}, 0.5)", value)] * self.one_in(6)
        template, argument = self.pick(forms)
        only = node(OPTIONAL, " FILTER ({})", self.condition(scope, 0)) if self.one_in(8) else ""
        return node(domain, template + "{}", argument, only)

    def window(self, domain: str, scope: Scope) -> Node:
        """A window function. If its value would depend on the order of tied rows, it is ordered by the whole row."""
        partition = (
            node(OPTIONAL, "PARTITION BY {} ", self.value(self.domain(scope), scope, 1)) if self.one_in(2) else ""
        )
        order, value = self.sort_key(self.value(self.domain(scope), scope, 1)), self.value(domain, scope, 1)
        if self.one_in(3):
            whole = "".join(f", {each.sql}" for each in scope if each.identifies)
            call = "row_number()" if domain == "int" else node("", self.pick(["lag({})", "first_value({})"]), value)
            return node(domain, f"{{}} OVER ({{}}ORDER BY {{}}{whole})", call, partition, order)
        calls = [node("", "min({})", value), node("", "max({})", value)]
        if domain == "int":
            calls += [node("", "sum({})", value), *(node("", each) for each in ("rank()", "dense_rank()", "count(*)"))]
        return node(domain, "{} OVER ({}{})", self.pick(calls), partition, node(OPTIONAL, "ORDER BY {}", order))

    def sort_key(self, value: Node | str) -> Node:
        direction = self.pick(["", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST"])
        return node("", "{}{}", value, direction and node(OPTIONAL, direction))
