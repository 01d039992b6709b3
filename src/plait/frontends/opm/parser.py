"""Parses one OPM query."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from plait import errors
from plait.embedded import quote_text
from plait.frontends.opm import tree
from plait.frontends.opm.tree import Back, Constant, Item, Logic, Ordering, Path, Query, Range, Test
from plait.frontends.opm.words import Word
from plait.sql import limits

_Part = TypeVar("_Part")
_Condition = Test[Path] | Logic[Path]

_COMPARISONS = {"=": "=", "==": "=", "!=": "<>", "<>": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_RESERVED = frozenset({"SELECT", "FROM", "WHERE", "AND", "OR", "NOT", "IN", "IS", "ORDER", "NULL", "TRUE", "FALSE"})
_SQL_ONLY = frozenset({"(", "+", "-", "*", "/", "%", "|", "::", "GROUP", "HAVING", "JOIN", "LEFT", "INNER"})
_ADVICE = {
    "LIKE": " Write MATCH.",
    "AS": " Write Label = path, and variable IN Source:Class.",
    **dict.fromkeys(
        _SQL_ONLY,
        " Source:Class in FROM makes this an OPM query. To compute with it, put it in brackets as a subquery of SQL.",
    ),
}
_MAX_NESTING = 64
_LONGEST_SHOWN = 40


def parse(text: str, words: Sequence[Word]) -> Query:
    """`words` are those of the query within `text`, and the one after it."""
    return _Parser(text, words).query()


class _Parser:
    def __init__(self, text: str, words: Sequence[Word]) -> None:
        self._text, self._place = text, 0
        self._words = [*words[:-1], words[-1]._replace(kind="end", key="")]

    def query(self) -> Query:
        self._expect("SELECT")
        is_distinct = self._take("DISTINCT")
        items = self._listed(self._item)
        self._expect("FROM", "a comma or FROM")
        ranges = self._listed(self._range)
        limits.check_joined(len(ranges))
        condition = self._logic("OR", 0) if self._take("WHERE") else None
        order = []
        if self._take("ORDER"):
            self._expect("BY")
            order = self._listed(self._ordering)
        limit, offset = (self._count() if self._take(word) else None for word in ("LIMIT", "OFFSET"))
        if self._next.kind != "end":
            clauses = (
                [] if order or limit or offset else ["AND", "OR", "ORDER BY"] if condition else ["a comma", "WHERE"]
            )
            raise self._error(errors.either([*clauses, "the end of the query"]))
        return Query(is_distinct, items, ranges, condition, order, limit, offset)

    def _item(self) -> Item:
        label = None
        if (self._next.is_name or self._next.kind == "text") and self._after.key == "=":
            label = self._name("a label", may_be_text=True)
            self._advance()
        start = self._next.start
        value = Path("*", None, (), True) if self._take("*") else self._operand(may_have_star=True)
        if label is not None and isinstance(value, Path) and value.has_star:
            raise errors.ProgrammingError(f'{value.text} stands for several columns, so it cannot be named "{label}".')
        return Item(label or self._since(start), value)

    def _range(self) -> Range:
        variable = None
        if self._next.is_name and self._after.key == "IN":
            variable = self._advance().value
            self._advance()
        return Range(variable, self._path("a class, as in Source:Class"))

    def _ordering(self) -> Ordering:
        value = self._operand()
        direction = [word for word in ("ASC", "DESC") if self._take(word)]
        if len(direction) > 1:
            raise errors.ProgrammingError("ORDER BY takes ASC or DESC, not both.")
        if self._take("NULLS"):
            if self._next.key not in ("FIRST", "LAST"):
                raise self._error("FIRST or LAST")
            direction += ["NULLS", self._advance().key]
        return Ordering(value, " ".join(direction))

    def _count(self) -> str:
        if self._next.kind != "parameter" and not (self._next.kind == "number" and self._next.text.isdigit()):
            raise self._error("a number of rows")
        word = self._advance()
        return word.key or word.text

    # Conditions

    def _logic(self, operator: str, depth: int) -> _Condition:
        def operand() -> _Condition:
            return self._logic("AND", depth) if operator == "OR" else self._negation(depth)

        operands = self._listed(operand, operator)
        return Logic(operator, tuple(operands)) if len(operands) > 1 else operands[0]

    def _negation(self, depth: int) -> _Condition:
        if depth > _MAX_NESTING:
            raise errors.ProgrammingError(f"The condition is nested more than {_MAX_NESTING} deep.")
        if self._take("NOT"):
            return Logic("NOT", (self._negation(depth + 1),))
        if self._take("("):
            inner = self._logic("OR", depth + 1)
            self._expect(")", 'AND, OR or ")"')
            return inner
        return self._test()

    def _test(self) -> Test[Path]:
        left = self._operand()
        if self._next.key in _COMPARISONS:
            return Test(f"{{}} {_COMPARISONS[self._advance().key]} {{}}", (left, self._operand()))
        if self._take("IS"):
            template = tree.IS_NOT_NULL if self._take("NOT") else tree.IS_NULL
            self._expect("NULL")
            return Test(template, (left,))
        start = "{} NOT" if (is_negated := self._take("NOT")) else "{}"
        if self._take("MATCH"):
            pattern = self._operand()
            if self._take("ESCAPE"):
                return Test(f"{start} LIKE {{}} ESCAPE {{}}", (left, pattern, self._operand()))
            return Test(f"{start} LIKE {{}}", (left, pattern))
        if self._take("BETWEEN"):
            low = self._operand()
            self._expect("AND")
            return Test(f"{start} BETWEEN {{}} AND {{}}", (left, low, self._operand()))
        if not self._take("IN"):
            raise self._error("MATCH, IN or BETWEEN" if is_negated else "a comparison, MATCH, IN, BETWEEN or IS NULL")
        if self._next.key not in ("(", "{"):
            raise self._error("a list in brackets")
        closing = ")" if self._advance().key == "(" else "}"
        choices = self._listed(self._choice)
        self._expect(closing, f'a comma or "{closing}"')
        return Test(f"{start} IN ({', '.join(['{}'] * len(choices))})", (left, *choices))

    def _choice(self) -> Constant:
        if (constant := self._constant()) is None:
            raise self._error("a constant")
        return constant

    # Values

    def _operand(self, *, may_have_star: bool = False) -> Path | Constant:
        return self._constant() or self._path("an attribute or a constant", may_have_star=may_have_star)

    def _constant(self) -> Constant | None:
        word = self._next
        if word.kind == "text":
            return Constant(quote_text(self._advance().value), "text")
        if word.kind == "parameter":
            return Constant(self._advance().key or word.text, "parameter")
        if word.key in ("NULL", "TRUE", "FALSE"):
            return Constant(self._advance().key, "other")
        if word.key in ("DATE", "TIME", "TIMESTAMP") and self._after.kind == "text":
            return Constant(f"{self._advance().key} {quote_text(self._advance().value)}", "other")
        sign = self._advance().key if word.key in ("-", "+") and self._after.kind == "number" else ""
        if self._next.kind == "number":
            digits = self._advance().text
            return Constant(sign.strip("+") + digits, "integer" if digits.isdigit() else "other")
        return None

    def _path(self, expected: str, *, may_have_star: bool = False) -> Path:
        start, source = self._next.start, self._source()
        steps: list[str | Back] = []
        if source is None and self._next.key in _RESERVED:
            raise self._error(expected)
        if source is not None or self._next.key != "!":
            steps.append(self._name("a class" if source else expected, may_be_text=source is not None))
        while (has_dot := self._take(".")) or self._next.key == "!":
            limits.check_steps(len(steps) + 1)
            if self._take("!"):
                steps.append(self._back())
            elif may_have_star and has_dot and self._take("*"):
                return Path(self._since(start), source, tuple(steps), True)
            else:
                steps.append(self._name("an attribute", may_be_text=True))
        return Path(self._since(start), source, tuple(steps))

    def _back(self) -> Back:
        attribute = self._listed(lambda: self._name("an attribute", may_be_text=True), ".")
        self._expect("[", "the class that it belongs to, as in !attribute[Class]")
        source = self._source()
        class_ = self._listed(lambda: self._name("a class", may_be_text=True), ".")
        self._expect("]", '"]"')
        return Back(tuple(attribute), source, tuple(class_))

    def _source(self) -> str | None:
        if not self._next.is_name or self._after.key != ":":
            return None
        name = self._advance().value
        self._advance()
        return name

    def _name(self, expected: str, *, may_be_text: bool) -> str:
        if not (self._next.is_name or (may_be_text and self._next.kind == "text" and self._next.value)):
            raise self._error(expected)
        return self._advance().value

    # Words

    @property
    def _next(self) -> Word:
        return self._words[self._place]

    @property
    def _after(self) -> Word:
        return self._words[min(self._place + 1, len(self._words) - 1)]

    def _advance(self) -> Word:
        self._place += 1
        return self._words[self._place - 1]

    def _take(self, key: str) -> bool:
        return self._next.key == key and bool(self._advance())

    def _expect(self, key: str, expected: str = "") -> None:
        if not self._take(key):
            raise self._error(expected or key)

    def _listed(self, part: Callable[[], _Part], separator: str = ",") -> list[_Part]:
        parts = [part()]
        while self._take(separator):
            parts.append(part())
        return parts

    def _since(self, start: int) -> str:
        return self._text[start : self._words[self._place - 1].end]

    def _error(self, expected: str) -> errors.ProgrammingError:
        word = self._next
        line = self._text.count("\n", 0, word.start) + 1
        shown = word.text[:_LONGEST_SHOWN].partition("\n")[0]
        where = f"at {shown}" if word.kind in ("text", "open") else f'at "{shown}"' if shown else "at the end"
        complaint = "this is never closed" if word.kind == "open" else f"expected {expected}"
        keywords = (each for each in expected.replace(",", "").split() if each.isupper())
        advice = _ADVICE.get(word.key) or (errors.suggestion(shown, keywords) if word.kind == "name" else "")
        return errors.ProgrammingError(f"Syntax error {where}{f' on line {line}' * (line > 1)}: {complaint}.{advice}")
