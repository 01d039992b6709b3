"""What every tool works with."""

from typing import NamedTuple

from plait.cancellation import Cancellation
from plait.engine.pipeline import Pipeline
from plait.sources.session import Warn


class ToolContext(NamedTuple):
    pipeline: Pipeline
    cancellation: Cancellation
    warn: Warn
