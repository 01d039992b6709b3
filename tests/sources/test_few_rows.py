import pytest

from plait.algebra.queries import Call, Literal
from tests.sources.reading import as_texts, read, ref, select
from tests.sources.stored_types import ALL


@pytest.mark.parametrize("stored", [each for each in ALL if each.kind not in ("duckdb", "mongodb")], ids=str)
def test_each_value_is_decoded_by_itself_as_it_is_in_a_column(specimen, stored):
    """Each has its own read, since one unusual value sends its whole batch to the decoders of columns."""
    made = specimen(stored)
    for place in range(len(stored.written)):
        query = select(made.table, "b", where=(Call("=", (ref(made.table, "id"), Literal(str(place), "INTEGER"))),))
        wanted = made.oracle.sql(f"SELECT b FROM {made.name} WHERE id = {place}")
        assert as_texts(made.oracle.from_arrow(read(made.session, query))) == as_texts(wanted)
