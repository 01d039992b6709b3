import re
import tomllib

import pytest

import plait
from plait.catalog.link_file import read_links
from plait.frontends.links import DeclaredReference


def test_a_key_needs_no_quotes():
    links = read_links(tomllib.loads('a.t.x = { on = "doc.id", to = "b.u.id" }'), "f.toml")
    assert links == (DeclaredReference(("a", "t"), "x", (("doc", "id"),), (("b", "u", "id"),)),)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('"t.x" = { on = "c", to = "b.u.id" }', 'must be of the form "source.table.attribute", not "t.x"'),
        ('"a.t.x" = { on = "c" }', '"a.t.x" of [links] in f.toml has no "to"'),
        ('"a.t.x" = { on = "c", too = "b.u.id" }', 'Did you mean "to"?'),
        ('"a.t.x" = { on = "c", to = "id" }', 'must be of the form "source.table.column", not "id"'),
        ('"a.t.x" = { on = [], to = "b.u.id" }', 'must be of the form "column", not a list'),
        ('"a.t.x" = { on = ["c", "d"], to = "b.u.id" }', "must list the same number of columns"),
        ('"a.t.x" = "b.u.id"', "must be a table"),
        ('"a.t.x" = { on = "c", to = "b.u.id" }\nA.T.X = { on = "c", to = "b.u.id" }', 'gives "A.T.X" twice'),
    ],
)
def test_a_mistake_is_named(text, complaint):
    with pytest.raises(plait.ProgrammingError, match=re.escape(complaint)):
        read_links(tomllib.loads(text), "f.toml")
