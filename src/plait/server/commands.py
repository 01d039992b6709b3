"""The statements of a session, as `grammar` reads them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias


@dataclass(frozen=True)
class Query:
    """A statement for the engine."""

    text: str
    tag: str = "SELECT"
    """What the client is told when it has ended."""

    @property
    def has_rows(self) -> bool:
        return self.tag in ("SELECT", "EXPLAIN")


@dataclass(frozen=True)
class Control:
    """A statement that has at most a name, which is None for ALL. An empty tag stands for an empty statement."""

    tag: str
    name: str | None = None


@dataclass(frozen=True)
class Begin:
    tag: str


@dataclass(frozen=True)
class End:
    commits: bool
    chains: bool = False


@dataclass(frozen=True)
class Set:
    name: str
    value: str | None
    """None for the default."""
    is_local: bool = False
    tag: Literal["SET", "RESET", "SELECT"] = "SET"
    """SELECT for a call of `set_config`."""


@dataclass(frozen=True)
class Show:
    name: str | None


@dataclass(frozen=True)
class Prepare:
    name: str
    oids: tuple[int, ...]
    query: Query


@dataclass(frozen=True)
class Execute:
    name: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Declare:
    name: str
    query: Query
    is_binary: bool
    is_held: bool


@dataclass(frozen=True)
class Fetch:
    tag: Literal["FETCH", "MOVE"]
    name: str
    direction: Literal["forward", "absolute", "relative"]
    count: int | None
    """None for all rows."""


@dataclass(frozen=True)
class Copy:
    query: Query
    format: str
    has_header: bool
    delimiter: str
    null: str
    quote: str
    escape: str
    quoted: tuple[str, ...]
    """The columns of FORCE_QUOTE, or a star."""


Command: TypeAlias = Query | Control | Begin | End | Set | Show | Prepare | Execute | Declare | Fetch | Copy
