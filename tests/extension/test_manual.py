"""The page on adding a kind of source works as it is printed."""

import re
import runpy
import sys
import tomllib
from pathlib import Path

import pytest

import plait

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def package(tmp_path_factory, monkeypatch):
    """The page's files, installed as pip would install them."""
    folder = tmp_path_factory.mktemp("package")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        (folder / name).write_text(text)
    ((group, points),) = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"].items()
    (installed := folder / "plait_arrow-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: plait-arrow\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items()))
    monkeypatch.syspath_prepend(folder)
    yield folder
    sys.modules.pop("plait_arrow", None)


def conform(package, folder):
    runpy.run_path(str(package / "test_plait_arrow.py"))["test_conformance"](folder)


def change(package, old, new):
    text = (module := package / "plait_arrow.py").read_text()
    assert old in text
    module.write_text(text.replace(old, new))


def test_the_example_conforms_and_gets_filters_and_keys(package, tmp_path):
    conform(package, tmp_path)
    with plait.connect(sources={"s": {"url": f"arrow://{tmp_path}", "cost": {"megabytes_per_second": 0.01}}}) as con:
        cursor = con.execute("SELECT id FROM s.many WHERE id = ANY (?) AND id > 5.5 ORDER BY id", [[5, 700, 2500]])
        assert cursor.fetchall() == [(700,), (2500,)]
        assert [step.rows for step in cursor.report.steps if step.source == "s"] == [2]


@pytest.fixture
def one_type(package):
    test = package / "test_plait_arrow.py"
    test.write_text(test.read_text().replace("check_conformance(store)", "check_conformance(store, ['BIGINT'])"))


def test_a_reader_that_only_scans_is_correct(package, one_type, tmp_path):
    change(package, "in filters:", "in []:")
    conform(package, tmp_path)


def test_the_suite_finds_a_filter_that_drops_too_much(package, one_type, tmp_path):
    change(package, '"<=": pc.less_equal', '"<=": pc.less')
    with pytest.raises(AssertionError, match=r"(?s)answered wrongly.*v <= .*lacks \[\("):
        conform(package, tmp_path)


def test_a_package_that_cannot_be_loaded_is_named(package):
    change(package, "import pyarrow.compute", "import absent_driver")
    with plait.connect(sources={"s": "arrow://x"}) as con, pytest.raises(plait.ProgrammingError, match="absent_driver"):
        con.execute("FROM s.t")
