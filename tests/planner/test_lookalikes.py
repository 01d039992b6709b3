"""One plan for many sources that look alike."""

import pytest

import plait
from plait.planner import lookalikes

TERMS = """tables.maker.columns = { id = "Maker.Id", name = "Maker.Name" }
tables.part.columns = { id = "Part.Id", size = "Part.Size", maker = "Part.Maker.Id" }"""
QUERIES = [
    "SELECT Part.Size, Maker.Name WHERE Maker.Name = 'acme'",
    "SELECT Maker.Name, count(Part.Id), max(Part.Size)",
    "SELECT Part.Size ORDER BY 1 DESC LIMIT 3",
    " UNION ALL ".join(f"SELECT count(*), max(size) FROM s{n}.part GROUP BY maker" for n in range(6)),
]


def tables(number, name="VARCHAR(9)"):
    return [
        f"CREATE TABLE maker (id INT PRIMARY KEY, name {name})",
        "CREATE TABLE part (id INT PRIMARY KEY, size INT, maker INT)",
        f"INSERT INTO maker VALUES (1, 'acme'), (2, 'ACME'), (3, 'm{number}')",
        f"INSERT INTO part VALUES (1, {number}, 1), (2, {10 + number}, 2), (3, {20 + number}, NULL)",
    ]


@pytest.fixture
def copied(monkeypatch):
    """The sources whose fetches were copied from another's."""
    found, fetching = set(), lookalikes._fetching
    monkeypatch.setattr(lookalikes, "_FEWEST", 3)
    monkeypatch.setattr(lookalikes, "_fetching", lambda *given: found.add((it := fetching(*given)).source) or it)
    monkeypatch.setattr(lookalikes, "_FAST_LINK", 1)
    return found


@pytest.fixture(scope="module", params=["sqlite", "postgresql", "mariadb"])
def sources(request, make_source, tmp_path_factory):
    (terms := tmp_path_factory.mktemp("lookalikes") / "terms.toml").write_text(TERMS)
    odd = {"sqlite": "TEXT COLLATE NOCASE", "postgresql": 'TEXT COLLATE "C"', "mariadb": "VARCHAR(9) BINARY"}
    urls = [make_source(request.param, *tables(n)) for n in range(5)]
    urls.append(make_source(request.param, *tables(5, odd[request.param])))
    return {f"s{n}": {"url": url, "annotations": terms} for n, url in enumerate(urls)}


def answers(sources, queries, **settings):
    with plait.connect(sources=sources, **settings) as con:
        return [sorted(con.execute(each).fetchall(), key=repr) for each in queries]


@pytest.mark.parametrize("pushdown", ["cost", "largest", "smallest"])
def test_a_copied_plan_gives_each_sources_own_rows(sources, copied, pushdown):
    queries = [*QUERIES, QUERIES[0].replace("acme", "ACME")]
    assert answers(sources, queries, pushdown=pushdown) == answers(sources, queries, pushdown="copy")
    assert copied >= {"s2", "s3", "s4"}


def test_a_source_with_another_collation_or_restriction_is_planned_by_itself(sources, copied):
    answers(sources | {"s4": sources["s4"] | {"forbid": ["join"]}}, QUERIES[:1])
    assert copied == {"s2", "s3"}


@pytest.mark.parametrize(
    "query",
    [
        " UNION ALL ".join(f"SELECT size + {n} FROM s{n}.part" for n in range(5)),
        " EXCEPT ALL ".join(f"SELECT maker FROM s{n}.part" for n in range(5)),
        f"FROM ({' UNION ALL '.join(f'FROM s{n}.part' for n in range(3))}), s1.maker",
    ],
)
def test_other_queries_are_planned_whole(sources, copied, query):
    assert answers(sources, [query]) == answers(sources, [query], pushdown="copy")
    assert not copied
