import functools

import pytest

from testbed import generic


@pytest.fixture(scope="session")
def make_generic(request, tmp_path_factory):
    """`make_generic(kind, *tables_or_statements)` gives the URL of a new database of one of `generic.SERVERS`."""

    def make(kind, *contents):
        needed = generic.SERVERS[kind] or ("make_firebird" if kind == "firebird" else None)
        servers = {needed: request.getfixturevalue(needed)} if needed else {}
        database = generic.new_database(kind, servers, tmp_path_factory.mktemp(kind))
        database.fill(*contents)
        return database.url

    return make


@pytest.fixture(scope="session")
def shared_generic(make_generic):
    """The same for a function that gives a kind's tables. Tests that change nothing share the database."""
    return functools.cache(lambda kind, tables: make_generic(kind, *tables(kind)))
