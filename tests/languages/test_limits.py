"""Input far beyond real use is refused with one of Plait's own errors."""

import pytest

import plait

DEEP = 3000
REFUSED = {
    "long": (f"SELECT '{'x' * 10_000_000}'", "more than 10,000,000 characters"),
    "joined": ("FROM (FROM " + ", ".join(f"range(1) t{n}" for n in range(201)) + ")", "joins more than 200 tables"),
    "brackets": (f"SELECT {'(' * DEEP}1{')' * DEEP}", "nested too deeply"),
    "terms": (f"SELECT 1{' + 1' * DEEP}", "nested too deeply"),
    "subqueries": (f"{'FROM (' * DEEP}SELECT 1{')' * DEEP}", "nested too deeply"),
}


@pytest.mark.parametrize(("sql", "message"), REFUSED.values(), ids=REFUSED)
def test_a_query_past_a_limit(sql, message):
    with plait.connect() as con, pytest.raises(plait.ProgrammingError, match=message):
        con.execute(sql)


def test_the_joins_of_different_clauses_do_not_add_up():
    join = "SELECT 1 FROM " + ", ".join(f"range(1) t{n}" for n in range(3))
    with plait.connect() as con:
        assert len(con.execute(" UNION ALL ".join([join] * 70)).fetchall()) == 70


def test_a_file_past_a_limit(tmp_path):
    (nested := tmp_path / "nested.toml").write_text(f"views = {'[' * DEEP}{']' * DEEP}")
    with pytest.raises(plait.ProgrammingError, match=r"nested\.toml is nested too deeply"):
        plait.connect(nested)
    with (large := tmp_path / "large.toml").open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(plait.ProgrammingError, match=r"large\.toml is larger than 50 MB"):
        plait.connect(sources={"s": {"url": str(tmp_path), "annotations": str(large)}})
