import re
from pathlib import Path

import pytest

from plait.catalog.federation import read_federation, source_entry
from plait.errors import OperationalError, ProgrammingError
from plait.sources.config import CsvOptions


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "federation.toml").write_text(text, encoding=encoding)
        return read_federation(tmp_path / "federation.toml")

    return read


def test_every_part_is_read_with_paths_relative_to_the_file(read, tmp_path):
    federation = read(
        """
        settings = { spill_directory = "spill" }
        views = { everything = "FROM shop.invoice" }
        [sources.shop]
        url = "exports/"
        max_connections = 2
        lock_timeout = 0
        forbid = ["join"]
        types = { "invoice.total" = "numeric(18, 2)", invoice.code = "text", sales.item.id = "int" }
        csv = { delimiter = ";" }
        tables.returns.csv = { skip_rows = 0 }
        """,
        encoding="utf-8-sig",
    )
    config = federation.sources[0].config()
    assert federation.settings == {"spill_directory": tmp_path / "spill"}
    assert federation.views == {"everything": "FROM shop.invoice"}
    assert (config.name, config.folder, config.max_connections, config.lock_timeout) == ("shop", tmp_path, 2, None)
    assert config.forbid == {"join"}
    assert config.types == {"invoice.total": "DECIMAL(18,2)", "invoice.code": "VARCHAR", "sales.item.id": "INTEGER"}
    assert (config.csv, config.table_csv) == (CsvOptions(delimiter=";"), {"returns": CsvOptions(skip_rows=0)})


def test_an_unset_variable_fails_only_its_source(read, monkeypatch):
    monkeypatch.delenv("UNSET", raising=False)
    broken, sound = read('[sources]\na = "${UNSET}"\nb = "b.csv"').sources
    assert sound.config().url == "b.csv"
    with pytest.raises(OperationalError, match="variable UNSET") as raised:
        broken.config()
    assert raised.value.source == "a"


@pytest.mark.parametrize(
    "keys", [{"url": "mysql://me:${SECRET}@db/shop"}, {"url": "mysql://me@db/shop", "password": "${SECRET}"}]
)
def test_a_password_from_the_environment_is_literal(keys, monkeypatch):
    monkeypatch.setenv("SECRET", secret := "a@b/c%41?${HOME}")
    address = source_entry("shop", keys, Path()).config().address()
    assert (address.password, address.hosts, address.database) == (secret, (("db", ""),), "shop")


def test_an_entry_shows_no_password():
    entry = source_entry("shop", {"url": "mysql://me:hunter2@db/shop", "password": "hunter2"}, Path())
    assert "hunter2" not in repr(entry) + repr(entry.config())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[source.a]", 'Did you mean "sources"'),
        ("[[sources]]", "must be a table"),
        ("[settings]\ntimeot = 1", 'Did you mean "timeout"'),
        ("[views]\nv = 1", 'query of view "v"'),
        ('[views]\nv = "FROM a"\nV = "FROM b"', "differ only by case"),
        ('[sources]\na = "a.csv"\nA = "b.csv"', "differ only by case"),
        ('[sources]\n"a.b" = "a.csv"', "name of a source"),
        ('[sources]\na = ["mysql://me:hunter2@db"]', "not a list"),
        ("[sources.a]\nmax_connections = 1", 'has no "url"'),
        ('[sources.a]\nulr = "x"', 'Did you mean "url"'),
        ('[sources.a]\npassword = ["hunter2"]', "a text in quotes"),
        ("[sources.a]\npassword = hunter2", "federation.toml is not valid TOML: Invalid value (at "),
        ('[sources.a]\npassword = "hunter2\nurl = "x"', "line 2"),
        ('[sources.a]\nurl = "C:\\data"\n', "single quotes"),
        ("[sources.a]\nmax_connections = 0", "1 or more"),
        ('[sources.a]\nforbid = "join"', "must be a list"),
        ('[sources.a]\nforbid = ["joins"]', '"key_filter", not "joins"'),
        ('[sources.a]\ntypes = { total = "INT" }', '"table.column"'),
        ('[sources.a]\ntypes = { t.c = "INTEGR" }', 'Did you mean "INTEGER"'),
        ('[sources.a]\ntypes = { t.c = "INT", "t.c" = "TEXT" }', "twice"),
        ('[sources.a]\ncsv = { delimeter = ";" }', 'Did you mean "delimiter"'),
        ('[sources.a]\ncsv = { encoding = "klingon" }', "an encoding"),
        ('[sources.a]\ncsv = { date_format = "DD.MM.YYYY" }', "%d.%m.%Y"),
        ('[sources.a]\ntables.t.csv = { skip_rows = "1" }', "whole number"),
    ],
)
def test_a_mistake_is_explained_without_a_password(read, text, message):
    with pytest.raises(ProgrammingError, match=re.escape(message)) as raised:
        read(text)
    assert "hunter2" not in str(raised.value)


def test_what_is_no_federation_file_is_explained(read, tmp_path):
    with pytest.raises(ProgrammingError, match="Save it as UTF-8"):
        read("[sources]", encoding="utf-16")
    with pytest.raises(ProgrammingError, match=r'does not exist\. Did you mean "federation\.toml"'):
        read_federation(tmp_path / "fedration.toml")
    with pytest.raises(ProgrammingError, match=r"^A URL was given") as raised:
        read_federation("postgresql://me:hunter2@db/shop")
    assert "hunter2" not in str(raised.value)
