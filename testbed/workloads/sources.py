"""A source of a layout, and the loading of a whole layout."""

from dataclasses import dataclass
from typing import Literal

from testbed.login import Login
from testbed.workloads import files
from testbed.workloads.dataset import Dataset


@dataclass(frozen=True)
class Source:
    name: str
    kind: Literal["postgresql", "mysql", "sqlite", "parquet", "mongodb"]
    tables: tuple[str, ...]

    @property
    def is_server(self) -> bool:
        """Whether the source is on a server that speaks SQL."""
        return self.kind in ("postgresql", "mysql")


Layout = tuple[Source, ...]


def file_url(source: Source, data: Dataset) -> str:
    """The URL of a source that is no server. Its files are written once, beside the data."""
    return files.written(source.kind, source.tables, data).url


def load_layout(layout: Layout, data: Dataset, postgresql: Login, mysql: Login) -> dict[str, str]:
    urls = {}
    for source in layout:
        if not source.is_server:
            urls[source.name] = file_url(source, data)
            continue
        server = postgresql if source.kind == "postgresql" else mysql
        database = server.create_database()
        data.load_source(source.name, source.tables, server, database)
        urls[source.name] = server.url(database)
    return urls
