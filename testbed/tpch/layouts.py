"""Which source holds which tables."""

from testbed.login import Login
from testbed.workloads.dataset import Dataset
from testbed.workloads.sources import Layout, Source, load_layout

LAYOUTS: dict[str, Layout] = {
    # As in the Unity paper: the orders in one database, and the parts in another.
    "paper": (
        Source("pg", "postgresql", ("customer", "orders", "lineitem", "nation", "region")),
        Source("my", "mysql", ("part", "supplier", "partsupp")),
    ),
    # Nearly every join crosses sources.
    "scattered": (
        Source("pg", "postgresql", ("lineitem", "partsupp")),
        Source("my", "mysql", ("orders", "supplier")),
        Source("pg2", "postgresql", ("customer", "part", "nation", "region")),
    ),
}
WITH_MONGODB: Layout = (
    Source("pg", "postgresql", ("customer", "lineitem", "nation", "region", "part", "supplier", "partsupp")),
    Source("mongo", "mongodb", ("orders",)),
)


def load(layout: str, data: Dataset, postgresql: Login, mysql: Login) -> dict[str, str]:
    """Load a layout into new databases, and return `sources` for `plait.connect`. `mysql` may be MariaDB."""
    return load_layout(LAYOUTS[layout], data, postgresql, mysql)
