"""What a worker tells a client about itself and its sources. No address or password is in it."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import duckdb

from plait.catalog.annotations import read_annotation
from plait.catalog.federation import SourceEntry
from plait.cluster.jobs import Job
from plait.cluster.service import Service

VERSIONS = f"Plait {version('plait')} with DuckDB {duckdb.__version__}"
"""Plans travel as pickles, and every worker must hash a key alike."""


@dataclass(frozen=True)
class WorkerOffer:
    name: str
    versions: str
    memory_limit: int
    max_total_connections: int
    near: frozenset[str]
    sources: tuple[SourceEntry, ...]
    """Those that it is near, and the others of their patterns, without which a table would silently lack fragments."""


def offer(service: Service, _: Job) -> WorkerOffer:
    site = service.site
    patterns = {entry.pattern for entry in site.near.values() if entry.pattern}
    told = tuple(_public(each) for each in site.declared if each.name in site.near or each.pattern in patterns)
    limits = site.settings.memory_limit, site.settings.max_total_connections
    return WorkerOffer(site.name, VERSIONS, *limits, frozenset(site.near), told)


def _public(entry: SourceEntry) -> SourceEntry:
    annotation = read_annotation(entry.annotation_file) if entry.annotation_file else entry.annotation
    written = replace(entry.written, url="on a worker", password=None, folder=Path())
    return replace(entry, written=written, annotation=annotation, annotation_file=None)
