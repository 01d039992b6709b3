"""Recognises look-ups, and remembers their trees, since parsing takes longer than the source does to answer."""

import re

from plait.planner.look_up import is_look_up
from plait.sql import syntax
from plait.sql.statements import Statement
from plait.sql.syntax import Node

_KEPT = 256
_LONGEST = 4000
_KEY = re.compile(r"(?<==)( *)([0-9]{1,18})(?![\w.])")


class LookUps:
    """Two texts have one tree if they differ only in the integers that their columns must equal."""

    def __init__(self) -> None:
        self._trees: dict[tuple[str, ...], Node] = {}

    def recall(self, sql: str) -> Node | None:
        shape, keys = _shape(sql)
        if (tree := self._trees.get(shape)) is None:
            return None
        given = iter(keys)
        conditions = [
            {**each, "right": syntax.integer(int(next(given)))} if _has_key(each) else each
            for each in syntax.conjuncts(tree["where_clause"])
        ]
        return {**tree, "where_clause": syntax.conjunction(conditions)}

    def recognise(self, statement: Statement) -> Node | None:
        tree = statement.tree
        if statement.explain or not is_look_up(tree):
            return None
        shape, _ = _shape(statement.text)
        # A match inside a name, a text or a comment is no key.
        matched = [len(statement.text[: match.start(2)].encode()) for match in _KEY.finditer(statement.text)]
        keys = [each["right"]["query_location"] for each in syntax.conjuncts(tree["where_clause"]) if _has_key(each)]
        if shape and matched == keys:
            self._trees = {
                **(self._trees if len(self._trees) < _KEPT else {}),
                shape: syntax.rebuild(tree, lambda _: None),
            }
        return tree


def _shape(sql: str) -> tuple[tuple[str, ...], list[str]]:
    pieces = _KEY.split(sql) if len(sql) <= _LONGEST else []
    return tuple(pieces[::3]), pieces[2::3]


def _has_key(equality: Node) -> bool:
    return syntax.kind(equality["right"]) == "CONSTANT" and equality["right"]["literal"]["kind"] == "INTEGER"
