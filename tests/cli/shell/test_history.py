import pytest

from plait.cli.shell import history


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "plait" / "history"


def test_what_may_hold_a_password_is_not_written():
    kept = [
        "SELECT password_changed, 'a@b.no'\nFROM users WHERE id::INT = 1;",
        ".attach hr sqlite:///hr.db",
        "FROM links WHERE url = 'https://example.org/a';",
    ]
    private = [
        ".attach s postgresql://me:hunter2@db/shop",
        ".attach s 'mysql://me:hunter 2/#@db/shop'",
        "\\attach s me:hunter2@db",
        ".attach s mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2",
        ".atach s postgresql://db/shop?sslpassword=hunter2",
        "ATTACH 'host=db password=hunter2' AS s;",
        "ALTER USER me PASSWORD 'hunter2';",
        "CREATE USER me\nIDENTIFIED BY 'hunter2';",
        "CREATE SECRET (TYPE s3, KEY_ID 'a', SECRET 'hunter2');",
        "FROM users WHERE \"Password\" = md5('hunter2');",
        " SELECT 'hunter2';",
    ]
    first = history.open_history()
    for text in (*private, *kept):
        first.append_string(text)
    assert list(history.open_history().load_history_strings()) == kept[::-1]


def test_the_file_is_made_private_and_stays_so(file):
    file.parent.mkdir()
    file.touch(0o644)
    opened = history.open_history()
    assert file.stat().st_mode & 0o777 == 0o600
    file.unlink()
    opened.append_string("FROM t;")
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_place_that_cannot_be_written_gives_a_warning(file, capsys):
    file.mkdir(parents=True)
    history.open_history().append_string("FROM t;")
    assert capsys.readouterr().err.startswith("Warning: The history cannot be kept in")
