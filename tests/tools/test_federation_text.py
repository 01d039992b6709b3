"""Edits of a federation file keep every byte that was there."""

import pytest

import plait
from plait.tools.annotating.federation_text import with_annotations, with_source, without_secrets
from plait.tools.annotating.words import is_secret


@pytest.mark.parametrize(
    "marked",
    [
        '[sources.a]  # "u"\n  url = "u"  # url = "u"«\n  annotations = "a.toml"»\n\n[sources.b]\nurl = "u"\n',
        '[sources.b]\nurl = "u"\n[sources."a"]\n\'url\' = \'u\'«\nannotations = "a.toml"»',
        '\ufeff[sources.a]\r\nurl="u"«\r\nannotations = "a.toml"»\r\n[sources.a.csv]\r\nnull = "u"\r\n',
        '\ufeffsources.a.url = "u"«\nsources.a.annotations = "a.toml"»\nsettings.timeout = nan\n',
        '[sources]\nb = "u"\na = «{ url = »"u"«, annotations = "a.toml" }» # mine\n',
        '[sources]\na = { password = "u", url = """u"""«, annotations = "a.toml"» }\n',
        'sources = { b = "u", a.url = "\\u0075"«, a.annotations = "a.toml"» }\n',
        "[views]\nv = '''\n[sources.a]\nurl = \"u\"\n'''\n[sources]\na . url = 'u'«\na . annotations = \"a.toml\"»\n",
    ],
)
def test_annotations_are_added_however_a_source_is_declared(marked):
    """The marks enclose what is added."""
    pieces = marked.replace("»", "«").split("«")
    assert with_annotations("".join(pieces[::2]), "a", "a.toml") == "".join(pieces)


def test_a_source_is_not_added_to_a_closed_table():
    with pytest.raises(plait.ProgrammingError, match="yourself"):
        with_source('sources = { a = "u" }', "b", "v")


@pytest.mark.parametrize(
    ("url", "written"),
    [
        ("postgresql://me:a/b?c@db/x", "postgresql://me:${S_PASSWORD}@db/x"),
        ("mysql://me:p@ss@db:3306/x?ssl=1", "mysql://me:${S_PASSWORD}@db:3306/x?ssl=1"),
        (
            "postgresql://db/x?password=a&sslpassword=b",
            "postgresql://db/x?password=${S_PASSWORD}&sslpassword=${S_PASSWORD_}",
        ),
        ("https://abc@host/x.csv?X-Amz-Signature=f", "https://${S_TOKEN}@host/x.csv?X-Amz-Signature=${S_SIGNATURE}"),
        ("https://me:pw@host/x.csv", "https://me:${S_PASSWORD}@host/x.csv"),
        ("mongodb://me:${MINE}@one,two/x", None),
        ("postgresql://me@db:5432/x", None),
        ("data/*.csv", None),
    ],
)
def test_secrets_in_a_url_become_variables(url, written):
    assert without_secrets("s", url, set())[0] == (written or url)


def test_secrets_are_told_from_columns_about_them():
    secrets = "password PasswordHash passwordsalt api_key APIKey reset_token ssn CardNumber credit_card cvv pin pwd"
    others = "password_changed_at token_count has_password passenger compass shipping credit_card_id secretary bypass"
    assert [each for each in f"{secrets} {others}".split() if is_secret(each)] == secrets.split()
