"""The cluster of one connection."""

import contextlib
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from plait import errors
from plait.algebra.tables import fold
from plait.cancellation import Cancellation, at_once
from plait.catalog.catalog import Catalog
from plait.catalog.federation import Federation, SourceEntry
from plait.catalog.pool import Pool
from plait.catalog.settings import Settings
from plait.catalog.source import Source
from plait.cluster import homes
from plait.cluster.attempt import Placed
from plait.cluster.members import Members, without_worker
from plait.cluster.remote_source import RemoteSource
from plait.cluster.site import Member, Site, Wishes, least
from plait.cluster.tasks import ask
from plait.execution.admission import fitted
from plait.planner.distribute.assignment import assign_workers
from plait.planner.steps import Fetch, Step
from plait.sql.binder import Binder


class Cluster:
    def __init__(self, settings: Settings) -> None:
        # The default follows the client's machine, and says nothing about the workers'.
        memory_limit = None if settings.memory_limit == Settings.memory_limit else settings.memory_limit
        self._wishes = Wishes(settings.timezone, memory_limit, settings.spill_limit, settings.max_files_per_subquery)
        self._members = Members(settings.cluster, settings.timeout)
        self._remote: dict[str, SourceEntry] = {}
        self._known: set[str] = set()
        self._awaited: set[str] = set()
        """The sources that are known only from other workers' files, or from the scheduler."""
        self._lock = threading.Lock()
        self._load = Counter[str]()
        try:
            self._renew(Cancellation())
        except BaseException:
            self.close()
            raise

    def joined(self, file: Federation, given: Sequence[SourceEntry]) -> Federation:
        """The file with the workers' sources in the place of their namesakes, except where those were `given`."""
        own, excepted = {fold(each.name): each for each in file.sources}, {fold(each.name) for each in given}
        for name, entry in self._members.sources.items():
            self._note(name)
            if fold(name) in excepted:
                continue
            if (mine := own.get(fold(name))) is not None:
                if not self._members.near(name):
                    # The client reads it itself, and it still holds the concepts that the workers' files give it.
                    own[fold(name)] = replace(mine, annotation=mine.annotation or entry.annotation)
                    continue
                pattern, values = (mine.pattern, mine.values) if mine.pattern else (entry.pattern, entry.values)
                entry = replace(entry, pattern=pattern, values=values, annotation=entry.annotation or mine.annotation)
            own[fold(name)] = self._remote[name] = entry
        return replace(file, sources=tuple(own.values()))

    def source(self, entry: SourceEntry, pool: Pool) -> Source:
        is_remote = self._remote.get(entry.name) is entry
        return RemoteSource(entry, self._members, self._wishes.timezone, pool) if is_remote else Source(entry, pool)

    def keep_fresh(self, catalog: Catalog, cancellation: Cancellation) -> None:
        self._members.keep_fresh(cancellation)
        self._attach_new(catalog)

    def discover(self, catalog: Catalog, cancellation: Cancellation, *, anew: bool = False) -> bool:
        """Attaches the sources of workers that have joined, and tells whether there are any."""
        (self._renew if anew else self._members.survey)(cancellation)
        return self._attach_new(catalog)

    def placed(self, steps: Sequence[Step], catalog: Catalog, binder: Binder, cancellation: Cancellation) -> Placed:
        names = {name for step in steps if isinstance(step, Fetch) for name in step.sources}
        remote = [name for name in names if isinstance(catalog.source(name), RemoteSource)]
        if not all(map(self._members.near, remote)):
            self._members.survey(cancellation)
        offers = self._members.offers
        near = {name: [member for member, offer in offers.items() if name in offer.near] for name in remote}
        for name in (name for name in remote if not near[name]):
            if any(type(step) is Fetch and step.source == name for step in steps):
                raise without_worker(name)
            catalog.outages.down.setdefault(name, without_worker(name))
        connections = min(
            [catalog.settings.max_total_connections, *(it.max_total_connections for it in offers.values())]
        )
        chosen = homes.chosen(steps, near, self._load)
        steps = [homes.at_home(it, chosen, catalog) if isinstance(it, Fetch) else it for it in steps]
        if len(names) < connections:
            steps = [homes.in_ranges(it, near) if type(it) is Fetch else it for it in steps]
        memory = {it.name: least(offer.memory_limit, self._wishes.memory_limit) or 0 for it, offer in offers.items()}
        found = fitted(assign_workers(steps, memory, binder), connections)
        return Placed(found, chosen, {member.name: member for member in offers}, self._members, self._wishes)

    def close(self) -> None:
        self._members.close()

    def _renew(self, cancellation: Cancellation) -> None:
        """Has the workers read their annotations again."""

        def renew(member: Member) -> None:
            with contextlib.suppress(errors.WorkerLost):
                self._members.renewed[member] = ask(self._members, member, "offer", Site.offer, cancellation)

        self._members.survey(cancellation)
        at_once(renew, list(self._members.offers))
        self._members.survey(cancellation)

    def _attach_new(self, catalog: Catalog) -> bool:
        with self._lock:
            fresh = [it for name, it in self._members.sources.items() if name not in self._known]
            for entry in fresh:
                self._note(entry.name)
                if catalog.attached(entry.name) is None:
                    self._remote[entry.name] = entry
                    catalog.attach(entry)
            arrived = {name for offer in self._members.offers.values() for name in offer.near & self._awaited}
            self._awaited -= arrived
            for name in (name for name in arrived if isinstance(catalog.attached(name), RemoteSource)):
                # Its own worker may declare it otherwise, for instance with an annotation.
                entry = self._remote[name] = self._members.sources[name]
                catalog.replace(entry)
        return bool(fresh or arrived)

    def _note(self, name: str) -> None:
        self._known.add(name)
        if not self._members.near(name):
            self._awaited.add(name)
