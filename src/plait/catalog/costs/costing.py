"""The costs of one source. Declared costs override learned ones, which override the dialect's assumptions."""

import threading
import time
from collections.abc import Mapping
from dataclasses import replace

from plait.algebra.costs import Costs
from plait.catalog.costs import cost_file
from plait.catalog.costs.corrections import LEAST_BANDWIDTH, Observation, corrected
from plait.catalog.costs.cost_file import Learned
from plait.sources.config import SourceConfig
from plait.sources.session import Session

_PINGS = 3
_NEAR_SECONDS = 0.001
_BYTES_PER_ROUND_TRIP = 128_000
"""Until a link's bandwidth is known, it is taken to carry one ordinary TCP window at a time."""
_OTHER_LINK_RATIO, _OTHER_LINK_SECONDS = 3, 0.005
"""A round trip that has changed by this ratio and this time means another link, as when a laptop leaves the office."""


class Costing:
    def __init__(self, config: SourceConfig) -> None:
        self.key, self._declared = cost_file.key_of(config), config.cost
        self._lock = threading.Lock()
        self._learned = self._saved = cost_file.read(self.key)
        self.round_trip: float | None = None
        """The round trip in seconds, once this engine has measured it."""

    @property
    def learned(self) -> Mapping[str, float]:
        return self._learned.costs

    def costs(self, assumed: Costs) -> Costs:
        learned = self._on_this_link()
        round_trip = learned.round_trip or 0
        guessed = min(round_trip / _BYTES_PER_ROUND_TRIP, 1 / LEAST_BANDWIDTH)
        costs = replace(assumed, **{"byte": guessed, **learned.costs})
        return replace(costs, **{"startup": costs.startup + round_trip, **self._declared})

    def ping(self, session: Session, pings: int = _PINGS) -> float:
        """Measure the round trip. One ping is enough if it is short, or about as long as the saved one."""
        times: list[float] = []
        enough = max(_NEAR_SECONDS, 1.2 * (self._learned.round_trip or 0))
        while not times or (len(times) < pings and min(times) > enough):
            began = time.perf_counter()
            session.ping()
            times.append(time.perf_counter() - began)
        self.round_trip = min(times)
        return self.round_trip

    def observe(self, seen: Observation, assumed: Costs) -> None:
        if seen.is_telling:
            with self._lock:
                self._catch_up()
                before = self._on_this_link()
                after = corrected(before, seen, self.costs(assumed), assumed, self._declared)
                if after != before or (after.round_trip and self._learned.round_trip is None):
                    self._keep(after)

    def adopt(self, measured: Mapping[str, float]) -> bool:
        """Take the coefficients of a calibration as they are, and tell whether they were saved."""
        with self._lock:
            self._catch_up()
            return self._keep(Learned({**self._on_this_link().costs, **measured}, self.round_trip))

    def _on_this_link(self) -> Learned:
        learned, now = self._learned, self.round_trip
        if now is None:
            return learned
        short, long = sorted((now, now if learned.round_trip is None else learned.round_trip))
        if long > short * _OTHER_LINK_RATIO and long - short > _OTHER_LINK_SECONDS:
            return Learned({name: cost for name, cost in learned.costs.items() if name != "byte"}, now)
        return replace(learned, round_trip=now)

    def _catch_up(self) -> None:
        """Adopt what another process has saved meanwhile. If the file is unchanged, the costs in memory are kept."""
        if (saved := cost_file.read(self.key)) != self._saved:
            self._learned = self._saved = saved

    def _keep(self, learned: Learned) -> bool:
        self._learned = learned
        if is_saved := cost_file.write(self.key, learned):
            self._saved = learned
        return is_saved
