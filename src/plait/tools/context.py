"""What every tool works with."""

from typing import NamedTuple

from plait.cancellation import Cancellation
from plait.engine.runner import QueryRunner
from plait.sources.session import Warn


class ToolContext(NamedTuple):
    runner: QueryRunner
    cancellation: Cancellation
    warn: Warn
