import pytest

import plait
from plait.cli import demo
from plait.tools.annotated import schema_picture
from testbed.tpch.annotations import ORDER_TABLES, PART_TABLES, annotation
from testbed.tpch.schema import TABLES
from tests.explain.svg.reading import Picture


def drawn(con):
    with con:
        return Picture(con._use(schema_picture))


@pytest.fixture
def annotated(make_source, tmp_path):
    def source(text, *statements, url=None):
        (file := tmp_path / f"{len(list(tmp_path.iterdir()))}.toml").write_text(text, encoding="utf-8")
        return {"url": url or make_source("sqlite", *statements), "annotations": str(file)}

    return source


def test_each_attribute_says_where_it_lives(tmp_path):
    picture = drawn(plait.connect(demo.write(tmp_path)))
    product, colours = picture.boxes["product"], picture.legend
    assert "Product ● chain.price_tags ● stock.products Code article ● code ● Price amount ● price ●" in product.text
    spans = list(product.element.iter("tspan"))
    assert [each.get("fill") for each in spans if each.text == "●"][:2] == [colours["chain"], colours["stock"]]
    assert [each.text for each in spans if each.get("font-weight")] == ["Product", "Code"]
    assert picture.boxes["sale"].outline == colours["till"]
    assert picture.links("reference") == [("sale", "product"), ("sale", "shop")]


def test_metrics_and_descriptions_are_shown(annotated):
    terms = """tables.t = { description = "Any <it>", columns.n = { name = "Thing.Size", description = "In metres" } }
    metrics = { Bulk = { value = "sum(Thing.Size)", description = "End to end" }, Things = "count(Thing.Size)" }"""
    picture = drawn(plait.connect(sources={"s": annotated(terms, "CREATE TABLE t (n INT)")}))
    assert "Thing Any <it>" in picture.boxes["thing"].text
    assert "Size: In metres" in "".join(picture.boxes["thing"].element.itertext())
    assert "Bulk End to end Things count(Thing.Size)" in picture.boxes["# metrics"].text


def test_tpch_is_readable(annotated):
    def table(name):
        return TABLES[name].create(f"PRIMARY KEY ({TABLES[name].key})")

    layout = {"orders": ORDER_TABLES, "parts": PART_TABLES}
    picture = drawn(
        plait.connect(sources={it: annotated(annotation(names), *map(table, names)) for it, names in layout.items()})
    )
    assert len(picture.boxes) == 8 and len(picture.arrows) == 9 and not picture.notes and "…" not in picture.text
    assert picture.crossings() <= 1 and picture.width < 1300
    assert picture.boxes["#partsupp"].text.startswith("partsupp link table ● parts.partsupp Part → ps_partkey ●")


def test_roles_loops_cycles_and_odd_names(annotated):
    text = """
        tables.staff.columns = { id = "Person.Id", "<a>&\\u0001" = "Person.Name" }
        tables.team.columns = { id = "Team.Id" }
    """
    source = annotated(
        text,
        'CREATE TABLE staff (id INT PRIMARY KEY, "<a>&\x01" TEXT, boss INT REFERENCES staff, team INT REFERENCES team)',
        "CREATE TABLE team (id INT PRIMARY KEY, lead INT REFERENCES staff, deputy INT REFERENCES staff)",
        "CREATE TABLE log (id INT PRIMARY KEY, staff INT REFERENCES staff)",
    )
    picture = drawn(plait.connect(sources={"hr": source}))
    labels = {(each.tail, each.head): each.text for each in picture.arrows}
    assert labels == {("person", "team"): "", ("team", "person"): "deputy, lead", ("person", "person"): ""}
    assert r"Name <a>&\x01 ● boss → Person boss ●" in picture.boxes["person"].text and len(picture.boxes) == 2


def test_a_hundred_sources_are_counted(annotated, make_source):
    url = make_source(
        "sqlite", "CREATE TABLE t (id INT PRIMARY KEY, name TEXT)", "CREATE TABLE u (id INT PRIMARY KEY, t INT)"
    )
    text = """
        scope = "All"
        tables.t.columns = {{ id = "Customer.Id" }}
        tables.u.columns = {{ id = "{0}.Id", t = "{0}.Customer.Id" }}
    """
    picture = drawn(
        plait.connect(sources={f"s{it}": annotated(text.format(f"Kind{it}"), url=url) for it in range(100)})
    )
    assert picture.boxes["customer"].text.endswith("… 96 more tables Id id in 100")
    assert len(picture.boxes) == 48 and "53 concepts" in picture.notes and "90 others" in picture.legend
    assert picture.width < 2500 and picture.height < 3000


def test_a_source_that_is_down_is_drawn_from_its_annotation(annotated, tmp_path):
    source = annotated('tables.t.columns = { id = "Thing.Id" }', url=f"sqlite:///{tmp_path}/missing.db")
    picture = drawn(plait.connect(sources={"gone": source}))
    assert picture.boxes["thing"].text == "Thing ● gone.t Id id ●" and "Could not ask gone" in picture.notes


def test_without_annotations_there_is_nothing_to_draw():
    with pytest.raises(plait.ProgrammingError, match="plait annotate"):
        drawn(plait.connect())
