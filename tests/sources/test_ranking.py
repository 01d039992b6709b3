"""A source that is trusted to rank rows keeps those that DuckDB keeps, on every awkward value."""

from dataclasses import replace

import pytest

from plait.algebra.queries import Call, Ranking, SortKey
from tests.sources.reading import as_texts, read, ref, select
from tests.sources.stored_types import ALL
from tests.sources.test_dialect import COMPUTABLE, is_sent


@pytest.mark.parametrize("stored", COMPUTABLE, ids=str)
def test_rankings(specimen, stored):
    made = specimen(stored)
    a, b, id_ = (ref(made.table, name) for name in ("a", "b", "id"))
    windows = {
        "rank() OVER (PARTITION BY a ORDER BY b DESC) <= 2": Ranking("rank", (a,), (SortKey(b, descending=True),), 2),
        "dense_rank() OVER (ORDER BY a NULLS FIRST) <= 3": Ranking("dense_rank", (), (SortKey(a, False, True),), 3),
        "row_number() OVER (PARTITION BY b ORDER BY a, id) <= 1": Ranking(
            "row_number", (b,), (SortKey(a), SortKey(id_)), 1
        ),
    }
    is_able = made.session.dialect.has_windows and "top" not in stored.local
    for text, ranking in windows.items():
        asked = select(made.table, "id", ranking=ranking)
        assert is_sent(made, f"SELECT id FROM {made.name} QUALIFY {text}", asked) == is_able


@pytest.mark.parametrize("stored", ALL, ids=str)
def test_a_ranking_changes_no_value(specimen, stored):
    made = specimen(stored)
    plain = select(made.table, "id", "a")
    ranked = replace(plain, ranking=Ranking("row_number", (ref(made.table, "id"),), (), 1))
    if not made.session.dialect.has_windows:
        pytest.skip("The server has no window functions.")
    found, wanted = (as_texts(made.oracle.from_arrow(read(made.session, each))) for each in (ranked, plain))
    assert found == wanted


@pytest.mark.parametrize("stored", [each for each in COMPUTABLE if "top" not in each.local], ids=str)
def test_an_order_without_nulls(specimen, stored):
    """A dialect then leaves out what it does to place them, so that an index can serve."""
    made = specimen(stored)
    a, id_ = ref(made.table, "a"), ref(made.table, "id")
    is_given = Call("not", (Call("is_null", (a,)),))
    for direction in ("ASC", "DESC"):
        order = SortKey(a, direction == "DESC"), SortKey(id_)
        text = (
            f"SELECT id FROM {made.name} WHERE a IS NOT NULL ORDER BY a {direction}, id LIMIT {len(stored.texts) + 1}"
        )
        assert is_sent(
            made, text, select(made.table, "id", where=(is_given,), order=order, limit=len(stored.texts) + 1)
        )
