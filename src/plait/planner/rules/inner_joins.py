"""Turns an outer join into an inner one where its unmatched rows are discarded anyway."""

from plait.planner.analyze.nulls import rejects
from plait.planner.blocks import Query, blocks, nested


def make_joins_inner(query: Query) -> None:
    """Sound because a row without a match is NULL in every column of that side, and so fails such a condition."""
    for block in blocks(query):
        for group in () if block.fixed else block.group.groups():
            while rejected := [
                subgroup
                for subgroup in group.subgroups()
                if subgroup.kind == "LEFT"
                and any(rejects(each.tree, set(subgroup.inputs())) for each in group.conditions)
                and (group is block.group or not nested([each.tree for each in subgroup.conditions]))
            ]:
                group.dissolve(rejected[0], rejected[0])
