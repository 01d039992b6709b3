"""What was measured, and the file that keeps the peers' latest figures."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Run:
    seconds: float
    bytes: int
    rows: int
    peak_rss: int
    """The process's highest resident size so far, so the warm run's covers the first."""
    imported: list[str]
    fetched: dict[str, int] = field(default_factory=dict)
    """By table, the rows of the source queries that name it, if the engine tells."""


@dataclass(frozen=True)
class Figure:
    engine: str
    layout: str
    link: str
    case: str
    measured_at: str
    """When the invocation began, so figures from one invocation have the same."""
    version: str = ""
    runs: list[Run] = field(default_factory=list)
    """The first and the warm run, or none after an error."""
    error: str | None = None
    wrong: str | None = None

    @property
    def fault(self) -> str | None:
        return self.wrong or self.error

    @property
    def verdict(self) -> str | None:
        return "WRONG" if self.wrong else "FAILED" if self.error else None

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.engine, self.layout, self.link, self.case


def load(path: Path) -> list[Figure]:
    try:
        saved = json.loads(path.read_text())
        return [Figure(**figure | {"runs": [Run(**run) for run in figure["runs"]]}) for figure in saved]
    except (OSError, ValueError, TypeError, KeyError):
        return []


def save(path: Path, figure: Figure) -> None:
    others = [other for other in load(path) if other.key != figure.key]
    unfinished = path.with_suffix(".unfinished")
    unfinished.write_text(json.dumps([asdict(each) for each in [*others, figure]]))
    unfinished.replace(path)
