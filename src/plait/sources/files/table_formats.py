"""Recognises Delta, Iceberg and other table formats, whose files cannot be read as they are.

Such a format keeps deleted, replaced and uncommitted rows in its data files. Only its metadata tells which rows count.
"""

import re
from collections.abc import Callable, Collection

_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
DELTA, ICEBERG = LAKES = "a Delta table", "an Iceberg table"
"""The formats whose metadata Plait reads."""
_HUDI, _PAIMON = "a Hudi table", "a Paimon table"
_METADATA_FILE = rf"(?:v\d+|0\d*(?:-.+)?|(?:\d+-)?{_UUID})(?:\.gz)?\.metadata\.json(?:\.gz)?"
_ICEBERG_METADATA = re.compile(rf"{_METADATA_FILE}|version-hint\.text|snap-\d+.*\.avro")
_BY_SUBFOLDER = {
    ".hoodie": (_HUDI, None),
    "_spark_metadata": ("the output of a Spark stream", None),
    "snapshot": (_PAIMON, re.compile(r"snapshot-\d+")),
    "schema": (_PAIMON, re.compile(r"schema-\d+")),
    "_delta_log": (DELTA, None),
    "metadata": (ICEBERG, _ICEBERG_METADATA),
}
"""By the subfolder that holds the metadata. If its name is an everyday word, a file in it must match the pattern.

The first that fits counts. A table may also be published in a later format, whose metadata can lag behind.
"""
_BY_NAME = {
    "a DuckLake table": re.compile(rf"ducklake-{_UUID}.*|.+\.ducklake\.files"),
    "a Hive ACID table": re.compile(r"(?:base|(?:delete_)?delta_0\d{6})_0\d{6}(?:_\d{4})?(?:_v\d+)?"),
    _HUDI: re.compile(rf"{_UUID}.*_\d+-\d+-\d+_\d{{14,17}}\.parquet"),
    ICEBERG: re.compile(rf"\d{{5}}-\d+-{_UUID}(?:-.+)?\.parquet"),
}
"""By the names of data files and their folders. The metadata may lie elsewhere, as in a database."""


def of_folder(names_in: Callable[[str], Collection[str] | None]) -> str | None:
    """The format whose table has its root in a folder. `names_in` lists a subfolder, or gives None if there is none."""
    for subfolder, (kind, pattern) in _BY_SUBFOLDER.items():
        if (names := names_in(subfolder)) is not None and (pattern is None or any(map(pattern.fullmatch, names))):
            return kind
    return None


def is_iceberg_metadata(name: str) -> bool:
    return re.fullmatch(_METADATA_FILE, name) is not None


def of_name(name: str) -> str | None:
    """The format that gives this name to a file or a folder within a table."""
    return next((kind for kind, pattern in _BY_NAME.items() if pattern.fullmatch(name)), None)
