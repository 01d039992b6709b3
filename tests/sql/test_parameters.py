import pytest

import plait
from plait.sql import syntax
from plait.sql.parameters import identifiers, named


@pytest.mark.parametrize(
    ("sql", "given", "expected"),
    [
        ("SELECT 1", None, {}),
        ("SELECT ?, '?', ?", (5, 6), {"1": 5, "2": 6}),
        ("SELECT $2, $1, $2", [5, 6], {"1": 5, "2": 6}),
        ("SELECT $Low, $LOW", {"lOW": 5, "other": 6}, {"low": 5}),
    ],
)
def test_values_find_their_places(sql: str, given: object, expected: dict[str, int]) -> None:
    assert named(identifiers(syntax.parse(sql)), given) == expected


@pytest.mark.parametrize(
    ("sql", "given", "message"),
    [
        ("SELECT ?", None, "takes 1 parameter, but got 0"),
        ("SELECT 1", [1], "takes 0 parameters, but got 1"),
        ("SELECT ?", "a", "not str"),
        ("SELECT $low", [1], "in a dict"),
        ("SELECT $low", {"high": 1}, r"parameter \$low"),
    ],
)
def test_a_mistake(sql: str, given: object, message: str) -> None:
    with pytest.raises(plait.ProgrammingError, match=message):
        named(identifiers(syntax.parse(sql)), given)
