"""Reads one statement token by token."""

import re
from typing import NoReturn

from plait.server.lexer import Token, tokens
from plait.server.sqlstate import Refusal


class Words:
    """It finds tokens only as they are needed, since a long query may follow a few keywords."""

    def __init__(self, text: str) -> None:
        self._text, self._tokens = text, tokens(text)
        self._end = Token("end", "", len(text))
        self._ahead: list[Token] = []

    def peek(self, distance: int = 0) -> Token:
        while len(self._ahead) <= distance:
            self._ahead.append(next(self._tokens, self._end))
        return self._ahead[distance]

    def accept(self, *phrases: str) -> str:
        """Takes the first of the phrases that comes next, and returns it. Empty if none does."""
        for phrase in phrases:
            if all(self.peek(place).text.lower() == word for place, word in enumerate(phrase.split())):
                del self._ahead[: phrase.count(" ") + 1]
                return phrase
        return ""

    def expect(self, *phrases: str) -> str:
        return self.accept(*phrases) or self.fail()

    def take(self, *kinds: str) -> Token:
        return self._ahead.pop(0) if self.peek().kind in kinds else self.fail()

    def name(self) -> str:
        return self.take("word", "name").value

    def dotted_name(self) -> list[str]:
        parts = [self.name()]
        while self.accept("."):
            parts.append(self.name())
        return parts

    def integer(self) -> int:
        return int(self.take("number").text) if re.fullmatch(r"[-+]?[0-9]{1,18}", self.peek().text) else self.fail()

    def items(self) -> list[str]:
        """The texts between commas, from after an opening parenthesis to the one that closes it."""
        items, depth, start = [], 1, self.peek().start
        while depth:
            token = self._ahead.pop(0) if self.peek().text else self.fail()
            depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
            if not depth or (depth, token.text) == (1, ","):
                items.append(self._text[start : token.start])
                start = token.start + 1
        return items

    def rest(self) -> str:
        text, self._ahead, self._tokens = self._text[self.peek().start :], [], iter(())
        return text or self.fail()

    def end(self) -> None:
        if self.peek().text:
            self.fail()

    def fail(self) -> NoReturn:
        near = self.peek().text[:40]
        raise Refusal("42601", f'syntax error at or near "{near}"' if near else "syntax error at end of input")
