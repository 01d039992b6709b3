import contextlib

import pytest

from hunt.diff import small_buckets


@pytest.fixture(params=["read", "summed"])
def method(request):
    """The test runs once as for small tables, and once with checksums wherever a source has them."""
    with small_buckets() if request.param == "summed" else contextlib.nullcontext():
        yield request.param
