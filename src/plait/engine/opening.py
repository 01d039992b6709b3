"""Sets up the runner of a new engine, and each connection's view of it."""

import copy
from collections.abc import Sequence

from plait import errors
from plait.algebra.tables import Table
from plait.catalog.catalog import Catalog
from plait.catalog.federation import Federation, SourceEntry
from plait.catalog.settings import Settings
from plait.engine.runner import QueryRunner
from plait.sources.session import Workspace


def opened(file: Federation, given: Sequence[SourceEntry], workspace: Workspace, settings: Settings) -> QueryRunner:
    """`given` are the sources that are named beside the file."""
    if settings.cluster is None:
        return QueryRunner(Catalog(file.with_sources(given), workspace, settings))
    with errors.needing_dask("A cluster"):
        from plait.cluster.cluster import Cluster
    cluster = Cluster(settings)
    try:
        federation = cluster.joined(file, given).with_sources(given)
        return QueryRunner(Catalog(federation, workspace, settings, cluster.source), cluster)
    except BaseException:
        cluster.close()
        raise


def with_temporary_tables(shared: QueryRunner, tables: dict[str, Table]) -> QueryRunner:
    """A runner that shares everything else with an engine's."""
    runner = copy.copy(shared)
    runner.catalog = copy.copy(shared.catalog)
    runner.catalog.temporary_tables = tables
    return runner
