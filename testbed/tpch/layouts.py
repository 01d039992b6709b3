"""Which source holds which tables."""

from dataclasses import dataclass

from testbed.login import Login
from testbed.tpch.dataset import Dataset
from testbed.tpch.loading import load_table


@dataclass(frozen=True)
class Source:
    name: str
    in_postgresql: bool
    tables: tuple[str, ...]


LAYOUTS = {
    # As in the Unity paper: the orders in one database, and the parts in another.
    "paper": (
        Source("pg", True, ("customer", "orders", "lineitem", "nation", "region")),
        Source("my", False, ("part", "supplier", "partsupp")),
    ),
    # Nearly every join crosses sources.
    "scattered": (
        Source("pg", True, ("lineitem", "partsupp")),
        Source("my", False, ("orders", "supplier")),
        Source("pg2", True, ("customer", "part", "nation", "region")),
    ),
}


def load(layout: str, data: Dataset, postgresql: Login, mysql: Login) -> dict[str, str]:
    """Load a layout into new databases, and return `sources` for `plait.connect`. `mysql` may be MariaDB."""
    urls = {}
    for source in LAYOUTS[layout]:
        server = postgresql if source.in_postgresql else mysql
        database = server.create_database()
        for table in source.tables:
            load_table(server, database, table, data)
        urls[source.name] = server.url(database)
    return urls
