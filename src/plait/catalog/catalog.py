"""The sources and views of a connection."""

from collections.abc import Iterable, Mapping

from plait import errors
from plait.algebra.tables import fold
from plait.catalog.federation import SourceEntry
from plait.catalog.source import Source
from plait.sources.session import Workspace


class Catalog:
    def __init__(self, entries: Iterable[SourceEntry], views: Mapping[str, str], workspace: Workspace) -> None:
        self._workspace = workspace
        self._sources: dict[str, Source] = {}
        self.views = dict(views)
        self._views = {fold(name): query for name, query in views.items()}
        for entry in entries:
            self.attach(entry)

    @property
    def sources(self) -> list[Source]:
        """By name, so that nothing depends on the order in which they were declared."""
        return [source for _, source in sorted(self._sources.items())]

    def view(self, name: str) -> str | None:
        return self._views.get(fold(name))

    def source(self, name: str) -> Source:
        if (source := self._sources.get(fold(name))) is None:
            names = [each.name for each in self.sources]
            hint = errors.suggestion(name, names) or (f" Use {errors.either(names)}." if 0 < len(names) < 9 else "")
            raise errors.ProgrammingError(f'There is no source "{name}".{hint}')
        return source

    def attach(self, entry: SourceEntry) -> None:
        if other := self._sources.get(fold(entry.name)):
            raise errors.ProgrammingError(f'There is already a source "{other.name}".', other.name)
        self._sources = {**self._sources, fold(entry.name): Source(entry, self._workspace)}

    def detach(self, name: str) -> None:
        source = self.source(name)
        self._sources = {key: each for key, each in self._sources.items() if each is not source}
        source.close()

    def refresh(self) -> None:
        for source in self.sources:
            source.forget()

    def close(self) -> None:
        for source in self.sources:
            source.close()
