"""What a query must not leave behind, here or on a server."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from hunt.faults.kinds import Failed
from hunt.faults.victims import Victim

_TIDYING_SECONDS = 20


def of_queries(victims: Iterable[Victim], spill_directory: Path) -> list[object]:
    return [
        *(thread for thread in threading.enumerate() if thread.name.startswith("plait")),
        *(path for path in spill_directory.rglob("*") if path.is_file()),
        *(statement for victim in victims for statement in victim.busy()),
    ]


def await_none(leftovers: Callable[[], list[object]]) -> None:
    """Waits until nothing is left, and raises `Failed` if that takes too long."""
    deadline = time.monotonic() + _TIDYING_SECONDS
    while left := leftovers():
        if time.monotonic() > deadline:
            raise Failed(f"Left behind: {left}")
        # InnoDB renews its list of transactions only after a tenth of a second without a reader.
        time.sleep(0.15)
