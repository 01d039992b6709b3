"""The steps of a plan, and what running one gives."""

import functools
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from plait.algebra.costs import Work
from plait.algebra.queries import Expr, Select, free_refs
from plait.fragments.pieces import Piece
from plait.sql.nodes import Node

CLIENT = ""
"""The place of a step that runs in the client. On a cluster, every other place is the name of a worker."""


@dataclass(frozen=True)
class KeyFilter:
    """A semi-join reduction of a fetch by an earlier step's keys. Its form is chosen once their number is known."""

    step: str
    targets: tuple[Expr, ...]
    """Columns of one table, or one expression over its columns."""
    domain: float
    """How many keys the table is thought to have."""
    selectivity: float
    """The fraction of the domain that the fetch's estimates expect to be sent."""
    look_ups: float
    """Up to this many keys, finding each in an index is quicker than reading the table."""
    saving: float
    """The seconds that a filter would save if it kept no row, and no index helped."""
    byte_seconds: float
    """What it costs to send one byte."""
    keeps_null: bool = False
    """A row whose key is NULL may be wanted too, as in INTERSECT."""

    @property
    def alias(self) -> str:
        return free_refs(*self.targets)[0].alias


@dataclass(frozen=True)
class Fetch:
    """One query to one source."""

    name: str
    source: str
    query: Select
    text: str
    keys: tuple[KeyFilter, ...] = ()
    rows: float = 0
    work: Work = field(default_factory=Work)
    seconds: float = 0
    workers: tuple[str, ...] = ()
    """On a cluster, where it runs."""
    max_rows: int | None = None
    """If its estimates were made for other values, the number of rows beyond which it raises `Misestimated`."""
    ranges: tuple[Select, ...] | None = None
    """If several workers read it, the parts of `query` that fall to this one."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.step for each in self.keys))

    @property
    def sources(self) -> frozenset[str]:
        return frozenset([self.source])

    @property
    def places(self) -> tuple[str, ...]:
        return self.workers or (CLIENT,)


@dataclass(frozen=True)
class Spread(Fetch):
    """A fetch from fragmented tables. The statement for each piece is written once its source has been reached."""

    pieces: tuple[Piece, ...] = ()
    homes: tuple[str, ...] = ()
    """On a cluster, the place of each piece."""
    near: frozenset[str] | None = None
    """For the part of the step that runs at one place, the sources that are read there."""

    @functools.cached_property
    def sources(self) -> frozenset[str]:
        """Every source that holds a replica of some piece."""
        names = frozenset(name for piece in self.pieces for each in piece.fragments.values() for name in each.replicas)
        return names if self.near is None else names & self.near

    @property
    def places(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.homes)) or (CLIENT,)


@dataclass(frozen=True)
class Exchange:
    """Distributes the rows of `step` among the workers of a later step, which read their rows as the table `name`."""

    name: str
    step: str
    columns: tuple[str, ...] | None
    """The columns to partition by. If empty, each row goes to any one worker. If None, all rows are broadcast."""
    how: Literal["hash", "number", "spread", "frequent"] = "hash"
    """With "number", the one column holds the number of each row's worker. With "spread", the rows of a frequent key go
    to any worker. "frequent" gives every worker the hashes of those keys, in place of rows."""


@dataclass(frozen=True)
class Traits:
    """What the executor needs to know about a local query. The defaults put no bound on its result."""

    has_semi_join: bool = False
    growth: int | None = None
    """About how many times as long a value of the result can be as the longest input, constant or parameter."""
    longest_constant: int = 0
    scans: tuple[str, ...] | None = None
    """The tables that it reads, once for each mention. Set only if it handles no more rows than their product."""


@dataclass(frozen=True)
class Projection:
    """Says that a step's result is some columns of its one input, so that it needs no DuckDB."""

    columns: tuple[tuple[str, str], ...]
    """The result's names and types."""
    input_columns: tuple[str, ...]
    is_merge: bool
    """The step merges partial aggregates. The projection then holds only if the source has sent exactly one row."""


@dataclass(frozen=True)
class Compute:
    """One DuckDB query over the results of other steps, which it reads as tables of their names."""

    name: str
    text: str
    inputs: tuple[str, ...]
    parameters: Mapping[str, object] = field(default_factory=dict)
    gives_keys: bool = False
    """Its rows go to key filters, not to other queries."""
    column: str | None = None
    """Set if all it does is to take the distinct values of this column of its one input."""
    streamed: tuple[str, ...] = ()
    """Inputs that it reads once, and can begin on before they are complete. Joins must keep their written order."""
    workers: tuple[str, ...] = ()
    """On a cluster, where it runs. Each of several gives a part of the rows."""
    exchanges: tuple[Exchange, ...] = ()
    """The inputs that are partitioned among its workers. Every other input is broadcast."""
    is_resolved: bool = False
    """The planner has written every column with the alias of its table, and no two tables have the same."""
    tree: Node | None = field(default=None, repr=False, compare=False)
    """What `text` was printed from. Runs share it, so copy it before a change. None if `text` is the user's own."""
    traits: Traits = Traits()
    projection: Projection | None = None
    is_check: bool = False
    """It gives one value, which no step reads. If that is false, a speculative limit was too small."""

    def __getstate__(self) -> dict[str, object]:
        """Workers need only the text, and a deep tree would exceed the recursion limit of `pickle`."""
        return {**vars(self), "tree": None}

    @property
    def places(self) -> tuple[str, ...]:
        return self.workers or (CLIENT,)

    @property
    def tables(self) -> tuple[Exchange, ...]:
        shared = {exchange.step for exchange in self.exchanges}
        return (*self.exchanges, *(Exchange(name, name, None) for name in self.inputs if name not in shared))

    @property
    def hashed(self) -> Mapping[str, tuple[str, ...]]:
        """For each partitioned input, the columns that it is partitioned by, as a plan shows them."""
        return {
            exchange.step: exchange.columns or ("position",)
            for exchange in self.exchanges
            if exchange.columns is not None
        }


Step = Fetch | Compute


@dataclass(frozen=True)
class PhysicalPlan:
    steps: tuple[Step, ...]
    """Each comes after those that it needs. The last one gives the result."""
    notes: tuple[str, ...] = ()
    """Why work was not sent to a source."""


@dataclass(frozen=True)
class Measurement:
    """What one step did."""

    name: str
    source: str | None
    """None for local work."""
    query: str
    rows: int
    bytes: int
    seconds: float
    worker: str | None = None
    _began: float = field(default=0, repr=False, compare=False)
    """When the step started, by `time.time`."""

    def __post_init__(self) -> None:
        if not self._began:
            object.__setattr__(self, "_began", time.time() - self.seconds)
