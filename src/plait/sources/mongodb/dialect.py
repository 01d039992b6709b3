"""What MongoDB is trusted to compute: whatever can be written as a pipeline."""

import datetime
import json
from collections.abc import Iterable

import bson

from plait.algebra.costs import Costs
from plait.algebra.queries import Call, Expr, Literal, Ref, Select, SortKey, Within, walk
from plait.sources.dialect import Dialect, require
from plait.sources.mongodb import filters, pipelines
from plait.sources.mongodb.expressions import TEMPLATES, Expressions, is_computable
from plait.sources.mongodb.native import stages_of
from plait.sources.mongodb.shapes import is_many, place_of

_MOST_DEPTH = 12
"""A command may be nested 200 levels deep, and an operator takes up to a dozen."""


class MongoDialect(Dialect):
    """MongoDB takes JSON, so this class answers the planner's questions and uses none of the base's SQL."""

    has_collections = True
    templates = TEMPLATES
    filters_within = has_windows = True
    max_tables = 1
    max_sort_keys = pipelines.MOST_SORT_KEYS
    max_statement_bytes = 3 << 20
    """Counts bytes of JSON. A command has room for 16 MB of BSON, in which a short key is several times as long."""
    knows_columns = False
    costs = Costs(startup=0.002, scan=1e-6, lookup=7e-6, aggregate=0.3e-6, value=0.4e-6)

    def is_exact(self, expr: Expr) -> bool:
        return self._prints(self._computed_anywhere, expr)

    def can_sort(self, expr: Expr) -> bool:
        return self.is_exact(expr)

    def can_filter(self, ref: Ref) -> bool:
        """The server's paths do not enter an array directly within an array, so `place_of` gives None for that."""
        if not isinstance(ref, Within):
            return super().can_filter(ref)
        place = place_of(ref)
        return place is not None and place.path is not None and is_computable(place)

    def is_index_order(self, ref: Ref, key: SortKey, query: Select) -> bool:
        return pipelines.sortable_path(key, query) is not None

    def can_run(self, query: Select) -> bool:
        return self._prints(pipelines.pipeline, query)

    def statement(self, query: Select) -> str:
        """The pipeline in Extended JSON, as a plan shows it. The guards are left out, as they change no answer."""
        made = pipelines.pipeline(query, guarded=False)
        stages = [*stages_of(made.table.name), *made.stages]
        return f"db.getCollection({_shown(made.table.name.name)}).aggregate({_shown(stages)})"

    def conditions(self, conditions: Iterable[Expr]) -> list[str]:
        return [_shown(filters.matching(each)) for each in conditions]

    def _computed_anywhere(self, expr: Expr) -> object:
        nodes = walk(expr)
        size = sum(len(node.text or "") + 8 for node in nodes if isinstance(node, Literal))
        require(size <= self.max_statement_bytes and _is_within(expr, _MOST_DEPTH))
        if any(map(is_many, nodes)):
            return filters.matching(expr)
        return Expressions(pipelines.aggregates([expr])[1]).value(expr)


def _is_within(expr: Expr, depth: int) -> bool:
    return not isinstance(expr, Call) or (depth > 0 and all(_is_within(each, depth - 1) for each in expr.args))


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_extended)


def _extended(value: object) -> object:
    if isinstance(value, datetime.datetime):
        return {"$date": f"{value.isoformat(timespec='milliseconds')}Z"}
    if isinstance(value, bson.Binary):
        return {"$uuid": str(value.as_uuid())}
    return {"$oid" if isinstance(value, bson.ObjectId) else "$numberDecimal": str(value)}
