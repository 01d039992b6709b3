"""What a running statement hands to its reader."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TypeAlias

import pyarrow as pa

from plait import errors
from plait.catalog.outages import Missing
from plait.planner.steps import Measurement
from plait.sql.binder import Columns

EXPLAINED = (("explain_key", "VARCHAR"), ("explain_value", "VARCHAR"))
"""The columns of the result of EXPLAIN."""


@dataclass(frozen=True)
class Report:
    """What a query did. It is complete once the last row has been fetched."""

    steps: list[Measurement] = field(default_factory=list)
    missing: Missing = field(default_factory=Missing)
    """The sources that were left out of a partial result."""
    reused_plan: bool = False
    """Whether the plan had been compiled for an earlier query."""
    routes: dict[str, list[str]] = field(default_factory=dict)
    """For a conceptual query, the paths by which each concept was reached."""


@dataclass(frozen=True)
class Header:
    columns: Columns
    schema: pa.Schema
    """The schema of the batches that follow. Its Arrow types keep all that DuckDB's types say."""
    report: Report
    command: str = ""
    """For a statement that is no query, its first words, such as CREATE TABLE."""


@dataclass(frozen=True)
class Restart:
    """The query has started again: the reader drops what it has, or fails if it has passed rows on."""

    cause: errors.Error


Item: TypeAlias = Header | pa.RecordBatch | Restart
Items = Generator[Item, None, None]


def given_rows(columns: Columns, batch: pa.RecordBatch, report: Report, command: str = "") -> Items:
    yield Header(columns, batch.schema, report, command)
    yield batch
