import pytest
from pyiceberg.catalog.sql import SqlCatalog


@pytest.fixture
def catalog(tmp_path):
    """pyiceberg's own writer. The tables of the namespace `db` lie in the folder `db`."""
    with SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}") as catalog:
        catalog.create_namespace("db")
        yield catalog


@pytest.fixture(params=["disk", "s3"])
def lake(request, tmp_path, connect):
    """A folder to write tables in, on the disk or in a bucket, and a function that connects to a path within it."""
    if request.param == "disk":
        return tmp_path, lambda path="", **keys: connect(str(tmp_path / path), **keys)
    s3, name = request.getfixturevalue("s3"), request.getfixturevalue("bucket")({})
    return s3.folder / name, lambda path="", **keys: connect(s3.url(f"{name}/{path}"), **keys)
