"""The Unity paper's Order and Part databases, which both hold nation and region."""

import pytest

import plait
from testbed import tpch
from testbed.tpch.annotations import ORDER_TABLES, PART_TABLES, QUERIES, annotation
from testbed.workloads.sources import Source, load_layout


@pytest.fixture(scope="module")
def data():
    return tpch.generate(0.01)


@pytest.fixture(scope="module")
def con(data, postgresql, mariadb, tmp_path_factory):
    layout = (Source("OrderDB", "postgresql", ORDER_TABLES), Source("PartDB", "mysql", PART_TABLES))
    urls, folder, sources = load_layout(layout, data, postgresql, mariadb), tmp_path_factory.mktemp("paper"), {}
    for source in layout:
        (file := folder / f"{source.name}.toml").write_text(annotation(source.tables))
        sources[source.name] = {"url": urls[source.name], "annotations": file}
    with plait.connect(sources=sources) as connection:
        yield connection


@pytest.mark.parametrize("name", QUERIES)
def test_the_papers_queries(con, data, name):
    with tpch.reference(data) as reference:
        tpch.check(tpch.QUERIES[name], con.execute(QUERIES[name]).fetch_arrow_table(), reference, same_types=False)


def test_both_nations_in_their_roles(con, data):
    query = """SELECT Supplier.Nation.Name, Customer.Nation.Name, sum(LineItem.Quantity), count(Order.Id)
        WHERE Customer.Nation.Region.Name = 'ASIA' ORDER BY ALL"""
    by_hand = """SELECT s.n_name, c.n_name, sum(l_quantity), count(DISTINCT o_orderkey)
        FROM lineitem, orders, customer, supplier, nation AS s, nation AS c, region
        WHERE l_orderkey = o_orderkey AND o_custkey = c_custkey AND l_suppkey = s_suppkey AND r_name = 'ASIA'
          AND s.n_nationkey = s_nationkey AND c.n_nationkey = c_nationkey AND c.n_regionkey = r_regionkey
        GROUP BY ALL ORDER BY ALL"""
    with tpch.reference(data) as reference:
        assert con.execute(query).fetchall() == reference.execute(by_hand).fetchall()
