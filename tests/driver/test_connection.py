import os
import warnings

import pytest

import plait


@pytest.fixture(scope="module")
def shop(make_source):
    return make_source("postgresql", "CREATE TABLE t AS SELECT generate_series(1, 3) AS id")


def test_sources_come_and_go(shop, tmp_path):
    (tmp_path / "codes.csv").write_text("id;code\n2;7\n")
    with plait.connect() as con:
        con.attach("shop", shop)
        con.attach("local", tmp_path / "codes.csv", types={"codes.code": "VARCHAR"})
        assert con.execute("FROM t JOIN codes USING (id)").fetchall() == [(2, "7")]
        with pytest.raises(plait.ProgrammingError, match='already a source "shop"'):
            con.attach("SHOP", shop)
        with pytest.raises(plait.ProgrammingError, match='Did you mean "shop"'):
            con.detach("shpo")
        con.detach("Shop")
        with pytest.raises(plait.ProgrammingError, match='no source "shop"'):
            con.execute("FROM shop.t")
        con.attach("shop", {"url": shop}, max_connections=1)
        assert con.execute("SELECT count(*) FROM t").fetchall() == [(3,)]


def test_a_result_outlives_the_detaching_of_its_source(make_source):
    url = make_source("postgresql", "CREATE VIEW t AS SELECT generate_series(1, 300000), repeat('x', 500)")
    with plait.connect(sources={"s": url}) as con:
        cursor = con.execute("FROM s.t")
        con.detach("s")
        assert sum(map(len, cursor.fetch_record_batch())) == 300_000


def test_the_report_says_what_ran(shop):
    with plait.connect(sources={"shop": shop}) as con:
        cursor = con.execute("SELECT md5(id::VARCHAR) FROM t WHERE id > 1")
    fetch, local = cursor.report.steps
    assert [(step.source, step.rows, step.worker) for step in (fetch, local)] == [("shop", 2, None), (None, 2, None)]
    assert "> 1" in fetch.query and "md5" in local.query
    assert (fetch.bytes > 0, fetch.seconds > 0, cursor.report.missing) == (True, True, [])


def test_a_warning_points_at_the_caller_and_can_be_an_error(tmp_path):
    (tmp_path / "t.csv").write_text("v\n1\n2\nlost\n")
    with plait.connect(sources={"f": tmp_path}) as con:
        with pytest.warns(plait.Warning, match="read as text") as caught:
            con.execute("FROM t")
        assert [each.filename for each in caught] == [__file__]
        with warnings.catch_warnings(action="error"), pytest.raises(plait.Warning):
            con.execute("FROM t")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_that_closes_spares_its_parent(shop, tmp_path):
    with plait.connect(sources={"shop": shop}, spill_directory=tmp_path) as con:
        before = con.execute("FROM t").fetchall()
        if (child := os.fork()) == 0:
            try:
                con.close()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert (con.execute("FROM t").fetchall(), len(list(tmp_path.iterdir()))) == (before, 1)
