"""The results of `plait check`."""

import enum
from collections.abc import Sequence
from typing import NamedTuple


class Severity(enum.IntEnum):
    """The worst comes first."""

    ERROR = enum.auto()
    GAP = enum.auto()
    """Some queries will fail, but that may be intended, as with two concepts that are unrelated."""
    WARNING = enum.auto()


class Remark(NamedTuple):
    text: str
    severity: Severity = Severity.ERROR


class Verdict(NamedTuple):
    subject: str
    """What was checked: a source, a view, a fragmented table, a link or the annotations."""
    remarks: Sequence[Remark] = ()
    success: str = "ok"
    """The summary if no query will fail. It is empty if there was nothing to check."""

    @property
    def severity(self) -> Severity:
        return min((each.severity for each in self.remarks), default=Severity.WARNING)

    @property
    def summary(self) -> str:
        return {Severity.ERROR: "failed", Severity.GAP: "some queries will fail"}.get(self.severity, self.success)
