"""Runs the manual's examples of data frames and of SQLAlchemy."""

import pytest

from plait.cli import demo
from tests.test_docs import ROOT, blocks


@pytest.fixture(autouse=True)
def in_demo(tmp_path, monkeypatch):
    demo.write(tmp_path / "plait-demo")
    monkeypatch.chdir(tmp_path)


def test_the_sqlalchemy_page(capsys):
    exec("\n".join(blocks(ROOT / "docs/sqlalchemy.md", "python")), names := {"__name__": "manual"})
    names["engine"].dispose()
    cities, shop, _, swedish, shape, chunks = capsys.readouterr().out.splitlines()
    assert cities.startswith("[('Bergen', ") and swedish.endswith("Old Town")
    assert (shop, shape, chunks) == ("Harbour", "(6, 4)", "[2000, 2000, 1000]")


def test_the_example_of_a_data_frame(capsys):
    exec(next(each for each in blocks(ROOT / "docs/python.md", "python") if "register" in each), {})
    printed = capsys.readouterr().out
    assert printed.split()[:8] == ["shop_id", "reached", "0", "1", "True", "1", "3", "True"]
    assert "shape: (2, 2)" in printed
