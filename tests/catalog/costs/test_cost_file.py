import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from plait.catalog.costs import cost_file
from plait.catalog.costs.cost_file import Learned
from plait.sources.config import SourceConfig

LEARNED = Learned({"scan": 2e-7, "byte": 0}, 0.01, {"join": [2.5]})


def _key(url, folder="/a", **keys):
    return cost_file.key_of(SourceConfig("any", url, Path(folder), **keys))


def test_a_key_names_the_place_and_not_the_login():
    plain = _key("postgresql://db1/shop")
    assert _key("postgres://me:secret@db1/shop?sslpassword=x", password="y") == plain
    assert _key("sqlite:///b/c.db") == _key("sqlite:////a/b/c.db", "/elsewhere")
    others = ["postgresql://db1:6432/shop", "postgresql://db2/shop", "postgresql://db1/crm", "sqlite:///shop", "x.csv"]
    assert len({plain, *map(_key, others), _key("x.csv", "/b")}) == 7


def test_what_is_written_is_read_until_the_file_is_deleted(cost_path):
    assert cost_file.write("a", LEARNED) and cost_file.write("b", Learned({"join": 1e-7}))
    assert (cost_file.read("a"), list(cost_path.parent.iterdir())) == (LEARNED, [cost_path])
    cost_path.unlink()
    assert cost_file.read("a") == Learned()


def _with(**changes):
    entry = {"costs": {"scan": 1e-7}, "round_trip": None, "surprises": {}, **changes}
    return json.dumps({"version": 1, "sources": {"a": entry}})


@pytest.mark.parametrize(
    "text",
    [
        *("", "\udcff", "[]", "[" * 100_000, _with()[:-9], '{"version": 0}', '{"version": 1, "sources": []}'),
        *(_with(costs={"scan": bad}) for bad in (-1, float("nan"), float("inf"), 1e300, "1", None, True)),
        *(_with(costs={"other": 1}), _with(round_trip="x"), _with(surprises={"scan": 1}), _with(surprises={"a": [0]})),
    ],
    ids=lambda text: repr(text[:70]),
)
def test_a_corrupt_file_is_ignored_and_replaced(cost_path, text):
    cost_path.parent.mkdir(parents=True)
    cost_path.write_text(_with())
    assert cost_file.read("a") == Learned({"scan": 1e-7})
    cost_path.write_text(text, errors="surrogateescape")
    assert cost_file.read("a") == Learned()
    assert cost_file.write("a", LEARNED) and cost_file.read("a") == LEARNED


def test_the_file_of_a_later_version_is_left_alone(cost_path):
    cost_path.parent.mkdir(parents=True)
    cost_path.write_text(later := _with().replace('"version": 1', '"version": 2'))
    assert (cost_file.read("a"), cost_file.write("a", LEARNED), cost_path.read_text()) == (Learned(), False, later)


@pytest.mark.parametrize("obstacle", ["a file for the folder", "a folder for the file"])
def test_a_place_that_cannot_be_written_is_no_error(cost_path, obstacle):
    if obstacle == "a file for the folder":
        cost_path.parent.parent.touch()
    else:
        cost_path.mkdir(parents=True)
    assert (cost_file.write("a", LEARNED), cost_file.read("a")) == (False, Learned())
    assert not list(cost_path.parent.glob(".*"))


def test_only_the_latest_sources_are_kept(cost_path):
    for key in [*range(200), 0, 200]:
        cost_file.write(str(key), LEARNED)
    assert [cost_file.read(key) for key in ("0", "1", "2", "200")] == [LEARNED, Learned(), LEARNED, LEARNED]


def test_processes_that_write_at_once_never_show_half_a_file(cost_path):
    cost_file.write("kept", LEARNED)
    code = "from plait.catalog.costs.cost_file import *\n"
    code += "for n in range(200): write(str(n % 50), Learned({'scan': n / 1e9}))"
    writers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    while any(writer.poll() is None for writer in writers):
        assert cost_file.read("kept") == LEARNED
    assert ([writer.returncode for writer in writers], os.listdir(cost_path.parent)) == ([0, 0], ["costs.json"])
