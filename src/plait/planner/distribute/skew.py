"""Keeps a frequent join key from sending all its rows to one worker.

The driver's senders notice such keys, deal their rows out, and tell every worker the keys' hashes. Every worker then
gets the partners' rows with those hashes, and gets them once. So each row of the driver still meets all its matches.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from plait.algebra import types
from plait.embedded import quote_name
from plait.planner.distribute.draft import Draft
from plait.planner.steps import Exchange
from plait.sql import syntax
from plait.sql.nodes import Node

HASHES = pa.schema([("hash", pa.uint64())])
"""The rows of a "frequent" exchange."""


def hash_of(columns: Iterable[tuple[str, bool]]) -> str:
    """Takes names, and whether each is an integer, since integers of any width must hash alike.

    Hashing twice spreads each partition over the whole of DuckDB's hash table.
    """
    return f"hash(hash({', '.join(quote_name(name) + '::HUGEINT' * is_integer for name, is_integer in columns)}))"


def with_frequent_rows(
    partner: Exchange, driver: Exchange, workers: Sequence[str], draft: Draft
) -> tuple[Node, Exchange]:
    """A query for the rows of a partner that a worker needs, and the exchange of hashes that it reads."""
    frequent, stored = (
        replace(driver, name=f"{driver.name}_frequent", how="frequent"),
        dict(draft.columns[partner.step]),
    )
    value = hash_of((name, types.is_integer(stored[name])) for name in partner.columns or ())
    rows, hashes = f"FROM {partner.name} WHERE {value}", f"(FROM {frequent.name})"
    step = draft.compute(draft.new_name(), syntax.parse(f"{rows} IN {hashes}"), [partner, frequent])
    draft.add(step, workers, 0, draft.columns[partner.step])
    return syntax.parse(f"{rows} NOT IN {hashes} UNION ALL FROM {step.name}"), frequent
