"""A warm look-up by primary key in one PostgreSQL source: Plait beside the plain driver."""

from dataclasses import dataclass, field
from statistics import median

from bench import process
from bench.cases import LAYOUTS
from bench.engines import ENGINES
from bench.measure import Bench
from testbed.workloads.dataset import Dataset

_WAYS = ("psycopg", "parameter", "literal")
_UNTIMED, _TIMED = 20, 200


@dataclass(frozen=True)
class Lookup:
    layout: str
    link: str
    table: str
    milliseconds: dict[str, float] = field(default_factory=dict)
    """The medians of psycopg, and of Plait with the key as a parameter and as a literal."""
    fault: str | None = None

    @property
    def overhead(self) -> float:
        """The milliseconds that Plait adds in the slower of its two ways."""
        return max(self.milliseconds["parameter"], self.milliseconds["literal"]) - self.milliseconds["psycopg"]

    def __str__(self) -> str:
        if self.fault:
            return f"Look-up in {self.table}: FAILED: {self.fault}"
        driver, parameter, literal = (self.milliseconds[way] for way in _WAYS)
        return (
            f"Look-up in {self.table}, warm, median of {_TIMED} keys: psycopg {driver:.2f} ms, "
            f"Plait {parameter:.2f} ms with a parameter and {literal:.2f} ms with a literal"
        )


def measure(bench: Bench, data: Dataset) -> Lookup:
    """No key is asked for twice, so that no cache of results or of texts can answer."""
    source, table = next(
        (source, data.tables[name])
        for source in LAYOUTS[bench.layout]
        for name in source.tables
        if source.kind == "postgresql" and "," not in data.tables[name].key
    )
    sample = f"SELECT {table.key} FROM {table.name} ORDER BY hash({table.key}) LIMIT {(_UNTIMED + _TIMED) * len(_WAYS)}"
    drawn = [key for (key,) in bench.reference.sql(sample).fetchall()]
    keys = {way: drawn[number :: len(_WAYS)] for number, way in enumerate(_WAYS)}
    select = f"SELECT * FROM {table.name} WHERE {table.key} ="
    job = {"urls": bench.wire.urls, "source": source.name, "settings": bench.settings, "select": select, "keys": keys}
    try:
        with process.fresh([ENGINES["plait"].python(), "-m", "bench.lookup_worker"], bench.timeout) as worker:
            reply = worker.ask(job)
    except process.Failed as failure:
        return Lookup(bench.layout, bench.link, table.name, fault=str(failure))
    for way in ("parameter", "literal"):
        for key, found in zip(keys[way], reply[way]["answers"], strict=True):
            if found != (right := repr(bench.reference.sql(f"{select} {key}").fetchall())):
                return Lookup(bench.layout, bench.link, table.name, fault=f"found {found} in place of {right}")
    medians = {way: 1000 * median(reply[way]["seconds"][-_TIMED:]) for way in _WAYS}
    return Lookup(bench.layout, bench.link, table.name, medians)
