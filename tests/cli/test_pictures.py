"""What the pictures show is tested where they are drawn. Here, the flags must choose the right one."""

import io
from pathlib import Path
from xml.etree import ElementTree

import pytest

import plait

QUERY = "SELECT city FROM shops WHERE city <> 'Tromsø'"


@pytest.fixture(autouse=True)
def federation(empty_folder):
    Path("shops.csv").write_text("code,city\n7,Bergen\n")
    Path("chain.toml").write_text('tables.shops.columns = { city = "Shop.City" }')
    Path("federation.toml").write_text('sources.chain = { url = "shops.csv", annotations = "chain.toml" }')


def words(svg):
    return " ".join(ElementTree.fromstring(svg).itertext())


def drawn(name):
    return words(Path(name).read_bytes())


def test_explain_draws_each_stage(run):
    pictures = set()
    for stage, flags in (("final", []), ("initial", ["--stage", "initial"]), ("parsed", ["--stage", "parsed"])):
        assert run("explain", "-o", "plan.svg", *flags, QUERY) == (0, "", "")
        with plait.connect("federation.toml") as connection:
            assert drawn("plan.svg") == words(connection.explain(QUERY).to_svg(stage=stage))
        pictures.add(drawn("plan.svg"))
    assert run("explain", "-o", "plan.svg", "--analyze", QUERY) == (0, "", "")
    assert len({*pictures, drawn("plan.svg")}) == 4


def test_a_mistake_leaves_the_earlier_picture(run):
    Path("plan.svg").write_text("earlier")
    assert (run("explain", "-o", "plan.svg", "FROM nowhere")[0], Path("plan.svg").read_text()) == (1, "earlier")


def test_concepts_and_the_shell_draw_too(run, monkeypatch):
    assert run("concepts", "-o", "schema.svg") == (0, "", "")
    assert "City" in drawn("schema.svg")
    script = f".concepts -o again.svg\n.explain --stage parsed -o plan.svg {QUERY};"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(script.encode())))
    assert run("shell") == (0, "", "")
    assert (drawn("again.svg"), "Tromsø" in drawn("plan.svg")) == (drawn("schema.svg"), True)
