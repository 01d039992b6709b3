"""Which source holds which tables. No dimension is in the same source as the fact table."""

from testbed.login import Login
from testbed.workloads.dataset import Dataset
from testbed.workloads.sources import Layout, Source, load_layout

LAYOUTS: dict[str, Layout] = {
    "star_pg": (
        Source("pg", "postgresql", ("play",)),
        Source("my", "mysql", ("viewer", "title")),
        Source("lite", "sqlite", ("device", "site")),
        Source("files", "parquet", ("calendar",)),
    ),
    "star_my": (
        Source("my", "mysql", ("play",)),
        Source("pg", "postgresql", ("viewer", "site")),
        Source("lite", "sqlite", ("calendar", "device")),
        Source("files", "parquet", ("title",)),
    ),
}


def load(layout: str, data: Dataset, postgresql: Login, mysql: Login) -> dict[str, str]:
    """Load a layout into new databases, and return `sources` for `plait.connect`. `mysql` may be MariaDB."""
    return load_layout(LAYOUTS[layout], data, postgresql, mysql)
