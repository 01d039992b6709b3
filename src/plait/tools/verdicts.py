"""The results of `plait check`."""

from collections.abc import Sequence
from typing import NamedTuple


class Remark(NamedTuple):
    text: str
    is_error: bool = True
    """Otherwise it is a warning, about something that may be intended."""


class Verdict(NamedTuple):
    subject: str
    """What was checked: a source, a view, a fragmented table, a link or the annotations."""
    remarks: Sequence[Remark] = ()
    success: str = "ok"
    """The summary if no remark is an error. It is empty if there was nothing to check."""

    @property
    def has_failed(self) -> bool:
        return any(each.is_error for each in self.remarks)
