"""The cursor that `Connection.diff` gives."""

import contextlib
import threading

from plait.cancellation import Cancellation
from plait.driver import frames
from plait.driver.connection import Connection, Cursor
from plait.driver.result import Result, gathered
from plait.engine.items import Header, Items
from plait.sources.session import Warn
from plait.tools.context import ToolContext
from plait.tools.diff.request import DiffReport, Request, Summary
from plait.tools.diff.whole import differences


class DiffCursor(Cursor):
    """The rows in which two sides differ. What they cannot show, such as a missing column, is also a warning."""

    def __init__(self, connection: Connection, request: Request, *, warns: bool = True) -> None:
        super().__init__(connection)
        runner, logged = connection._runner, f"diff {request.left} {request.right}"

        def rows(cancellation: Cancellation, warn: Warn) -> Items:
            with contextlib.closing(differences(request, ToolContext(runner, cancellation, warn))) as items:
                for item in items:
                    if warns and isinstance(item, Header) and isinstance(item.report, DiffReport):
                        for summary in item.report.summaries:
                            for remark in summary.remarks():
                                warn(f"{summary.title}: {remark}")
                    yield item

        frames.introduce_to_polars()
        job = connection._job(lambda cancellation, warn: gathered(logged, rows(cancellation, warn)))
        self._result = Result(job, threading.Event(), connection._settings.timezone, owner=connection)
        assert isinstance(self.report, DiffReport)
        self.summaries: list[Summary] = self.report.summaries
        """One for two tables, and for whole sources one for each table."""

    @property
    def is_equal(self) -> bool:
        return all(each.is_equal for each in self.summaries)
