import pytest

from plait.cli.shell.entries import entries_of, is_complete
from plait.cli.shell.highlighting import _fragments


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT 'a;''b;'",
        'SELECT "a;""b;"',
        r"SELECT E'a\';'",
        r"SELECT 'a\'",
        "SELECT $$;$$, $x$ $$; $x$, $1",
        "SELECT 1 /* ; /* ; */ ; */",
        "SELECT 1 -- it's;\n",
        "SELECT `a'b` FROM GSDB:Gene WHERE name = \"it's;\"",
        "SELECT Order\n.Total",
        "help me",
    ],
)
def test_a_statement_ends_at_its_own_semicolon(statement):
    assert not any(is_complete(statement[:length]) for length in range(len("help") + 2, len(statement) + 1))
    assert [entry.query for entry in entries_of(f"{statement}; ;{statement}; -- done")] == [statement] * 2
    assert "".join(text for _, text in _fragments(f" {statement}; .d t\n")) == f" {statement}; .d t\n"


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        (" -- nothing\n;", []),
        (".attach f it's/*.csv\nFROM t;", [("attach", "f it's/*.csv", ""), ("", "", "FROM t")]),
        ("FROM t; \\DT x;", [("", "", "FROM t"), ("dt", "x", "")]),
        ("quit;", [("quit", "", "")]),
        (
            ".explain --analyze -o 'a b.svg' FROM\nt; .q",
            [("explain", "--analyze -o 'a b.svg'", " FROM\nt"), ("q", "", "")],
        ),
        (".save a.csv\nFROM t;", [("save", "a.csv", ""), ("", "", "FROM t")]),
    ],
)
def test_a_command_ends_with_its_line_or_its_query(text, entries):
    assert [(each.command, each.arguments, each.query) for each in entries_of(text)] == entries
    assert is_complete(text)


@pytest.mark.parametrize("text", [".explain FROM t", "FROM t; /* ;", "FROM t; FROM u"])
def test_more_is_awaited(text):
    assert not is_complete(text)
