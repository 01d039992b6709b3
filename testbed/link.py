"""Computes when bytes would arrive over a slow network link."""

import threading
import time
from typing import Literal

Direction = Literal["up", "down"]


class Link:
    """A full-duplex link. All the connections, of all the relays, that are given one link share its bandwidth."""

    def __init__(self, megabits_per_second: float = 100, round_trip_ms: float = 10) -> None:
        self.bytes_per_second = megabits_per_second * 1e6 / 8
        self.round_trip = round_trip_ms / 1000
        self._free_at: dict[Direction, float] = {"up": 0.0, "down": 0.0}
        self._lock = threading.Lock()

    def reserve(self, direction: Direction, size: int) -> float:
        """Queue `size` bytes, and return the `time.monotonic()` at which the last of them has left."""
        with self._lock:
            self._free_at[direction] = max(self._free_at[direction], time.monotonic()) + size / self.bytes_per_second
            return self._free_at[direction]
