"""Rewrites that are sound wherever the tables are. They let later stages push more of a query to its sources."""

from plait.planner.analyze.constants import Constants
from plait.planner.blocks import Query
from plait.planner.rules.any_of_list import search_lists
from plait.planner.rules.counted_columns import drop_counted_columns
from plait.planner.rules.flatten import flatten
from plait.planner.rules.inner_joins import make_joins_inner
from plait.planner.rules.move_conditions import move_conditions
from plait.planner.rules.prune import prune
from plait.planner.rules.unions import reduce_unions


def simplify(query: Query, constants: Constants) -> None:
    search_lists(query, constants)
    prune(query)
    flatten(query)
    move_conditions(query, constants)
    make_joins_inner(query)
    drop_counted_columns(query)
    prune(query)
    reduce_unions(query, constants)
