"""Estimates rows on a random sample, which the server draws without a scan. Only counts leave it."""

from collections.abc import Mapping, Sequence
from typing import Any

from plait.algebra.queries import Select
from plait.sources.mongodb import filters
from plait.sources.mongodb.expressions import Expressions, Json
from plait.sources.mongodb.schema import SAMPLED, WHOLE


def stages(queries: Sequence[Select], rows: float) -> list[Json]:
    """One pipeline for queries as `Session.estimate` takes them, all on a collection of so many documents."""
    facets: dict[str, list[Json]] = {"all": [{"$count": "n"}]}
    for at, query in enumerate(queries):
        if query.group:
            by_value = {"$group": {"_id": Expressions().held(query.group[0]), "n": {"$sum": 1}}}
            facets[f"q{at}"] = [by_value, {"$group": {"_id": "$n", "n": {"$sum": 1}}}]
        else:
            facets[f"q{at}"] = [*({"$match": filters.matching(each)} for each in query.where), {"$count": "n"}]
    return [{"$sample": {"size": SAMPLED}} if rows > WHOLE else {"$limit": WHOLE}, {"$facet": facets}]


def rows_of(queries: Sequence[Select], rows: float, answer: Mapping[str, Any]) -> list[float]:
    sampled = sum(each["n"] for each in answer["all"])
    scale, found = max(rows / max(sampled, 1), 1), []
    for at, query in enumerate(queries):
        count = sum(each["n"] for each in answer[f"q{at}"])
        if query.group and scale > 1:
            # Chao's estimator: the values that were met once and twice tell how many were missed.
            times = {each["_id"]: each["n"] for each in answer[f"q{at}"]}
            once, twice = times.get(1, 0), times.get(2, 0)
            found.append(rows if once == sampled else min(count + once * (once - 1) / (2 * twice + 2), count * scale))
        else:
            found.append(max(count, 0.3) * scale)
    return found
