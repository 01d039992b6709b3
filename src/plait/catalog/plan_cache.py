"""Keeps compiled plans, up to a bound. It keeps no rows."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from plait import forking

_Plan = TypeVar("_Plan")
_MOST_CHARACTERS = 250_000
"""The length of all kept queries and their steps. That is several hundred plans, and some tens of megabytes."""
_MOST_VARIANTS = 8
"""The plans for one shape of query, each for other values."""


class PlanCache(Generic[_Plan]):
    """When it is full, it drops the shapes that were used longest ago."""

    def __init__(self) -> None:
        self._lock = forking.Lock()
        self._variants: dict[Hashable, list[tuple[_Plan, int]]] = {}
        self._characters = 0

    def find(self, key: Hashable) -> list[_Plan]:
        """The newest first."""
        with self._lock:
            if variants := self._variants.pop(key, []):
                self._variants[key] = variants
            return [plan for plan, _ in variants]

    def keep(self, key: Hashable, plan: _Plan, characters: int) -> None:
        with self._lock:
            self._variants[key] = [(plan, characters), *self._drop(key)[: _MOST_VARIANTS - 1]]
            self._characters += sum(size for _, size in self._variants[key])
            while self._characters > _MOST_CHARACTERS:
                self._drop(next(iter(self._variants)))

    def _drop(self, key: Hashable) -> list[tuple[_Plan, int]]:
        variants = self._variants.pop(key, [])
        self._characters -= sum(size for _, size in variants)
        return variants
