"""The files that a scan needs, by which it is counted before it runs and cut into subqueries."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from plait.algebra.queries import Scan, Select
from plait.sources.session import Session


class File(Protocol):
    @property
    def partition(self) -> tuple[object, ...]:
        """The values that the file's folders give to partition columns, if there are any."""


@dataclass(frozen=True)
class FileSet:
    """The files to which a scan is limited, as its `part`."""

    files: tuple[File, ...]


@runtime_checkable
class ReadsFiles(Protocol):
    def files(self, query: Select, scan: Scan) -> FileSet:
        """The files that may hold rows which the query wants of one of its scans."""


def by_files(session: Session, query: Select, most: int | None) -> list[Select]:
    """The same query over at most so many files at a time. The caller merges their groups and first rows."""
    scan, *others = query.scans()
    if others or most is None or not isinstance(session, ReadsFiles) or scan.table.files <= 1:
        return [query]
    files = session.files(query, scan).files
    parts = (FileSet(files[start : start + most]) for start in range(0, len(files), most))
    return [replace(query, relations=(replace(scan, part=part),)) for part in parts]
