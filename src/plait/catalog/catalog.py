"""The sources and views of a connection."""

import contextlib
import copy
from collections.abc import Iterable, Mapping

from plait import errors
from plait.algebra.tables import Table, fold
from plait.cancellation import Cancellation, at_once
from plait.catalog.concepts import Concepts
from plait.catalog.federation import SourceEntry
from plait.catalog.source import Source
from plait.sources.session import Workspace
from plait.unify.concepts.declarations import Rules
from plait.unify.links import Link


class Catalog:
    def __init__(
        self,
        entries: Iterable[SourceEntry],
        views: Mapping[str, str],
        workspace: Workspace,
        rules: Rules | None = None,
        links: tuple[Link, ...] = (),
    ) -> None:
        self._workspace = workspace
        self._sources: dict[str, Source] = {}
        self.links = links
        self.concepts = Concepts(self._sources, rules or Rules())
        self.views = dict(views)
        self._views = {fold(name): query for name, query in views.items()}
        self.remembered: dict[Source, list[Table]] = {}
        """In a query's own copy, the tables that it took from memory, and which may have changed since."""
        for entry in entries:
            self.attach(entry)

    def for_one_query(self) -> "Catalog":
        """A copy with the same sources, to which none is added and from which none is taken."""
        copied = copy.copy(self)
        copied.remembered = {}
        return copied

    def forget_changed(self, error: errors.Error, cancellation: Cancellation) -> bool:
        """Whether a changed table may have caused a query's error, so that the query deserves another try."""
        is_mistake = type(error) is errors.ProgrammingError
        is_misfit = error.source is not None and (isinstance(error, errors.DataError) or "refresh()" in str(error))
        if cancellation.reason is not None or not (is_mistake or is_misfit):
            return False

        def has_changed(source: Source) -> bool:
            if "refresh()" in str(error) and source.name == error.source:
                source.forget()
                return True
            with contextlib.suppress(errors.Error):
                return source.has_changed(self.remembered[source], cancellation)
            return False

        return any(at_once(has_changed, [each for each in self.remembered if error.source in (None, each.name)]))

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
        self._hold({**self._sources, fold(entry.name): Source(entry, self._workspace)})

    def detach(self, name: str) -> None:
        source = self.source(name)
        self._hold({key: each for key, each in self._sources.items() if each is not source})
        source.close()

    def refresh(self) -> None:
        try:
            for source in self.sources:
                source.forget()
            for source in self.sources:
                source.read_annotation()
        finally:
            self._hold(self._sources)

    def close(self) -> None:
        for source in self.sources:
            source.close()

    def _hold(self, sources: dict[str, Source]) -> None:
        self._sources, self.concepts = sources, Concepts(sources, self.concepts.rules)
