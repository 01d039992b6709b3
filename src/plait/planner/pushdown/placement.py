"""Divides every block of a query into parts, under one set of choices of what to push down."""

import functools
from dataclasses import dataclass, field

from plait.planner.analyze.predicates import Predicate
from plait.planner.blocks import Block, Input, Query, nested
from plait.planner.pushdown.outputs import Outputs
from plait.planner.pushdown.parts import Choice, Choose, Divider, Part, local_predicates, local_queries
from plait.planner.pushdown.ranking import first_rows, rank_one
from plait.planner.pushdown.speculation import Sizing, Speculation, Speculator


@dataclass(frozen=True)
class Division:
    """The parts of one block, and the predicates and subqueries that are left for Plait."""

    parts: list[Part]
    predicates: list[Predicate]
    queries: list[Query]
    choices: dict[Choice, bool]
    """The choices that arose while the block was divided, and how each was made."""
    speculation: Speculation | None = None


@dataclass
class Placement:
    divisions: dict[Block, Division] = field(default_factory=dict)
    """For each block that Plait runs, as opposed to one that is pushed down whole."""
    within: dict[Query, list[Part]] = field(default_factory=dict)
    """For each query that Plait runs, the parts in it at any depth."""

    @functools.cached_property
    def parts(self) -> list[Part]:
        return [part for division in self.divisions.values() for part in division.parts]

    @functools.cached_property
    def part_of(self) -> dict[Input, Part]:
        return {each: part for part in self.parts for each in part.inputs()}

    @functools.cached_property
    def choices(self) -> dict[Choice, bool]:
        return {choice: made for division in self.divisions.values() for choice, made in division.choices.items()}


class Placer:
    def __init__(self, divider: Divider, sizing: Sizing | None = None) -> None:
        """Without `sizing`, no part gets a speculative limit."""
        self.divider, self._sizing = divider, sizing
        self._speculators: dict[Block, Speculator] = {}
        self._outputs: dict[Block, Outputs] = {}
        self._known: dict[Block, list[Division]] = {}

    def place(self, choose: Choose) -> Placement:
        placement = Placement()

        def visit(query: Query) -> list[Part]:
            if query not in placement.within:
                if isinstance(query, Block):
                    division = placement.divisions[query] = self._division(query, choose)
                    own, inner = division.parts, division.queries
                else:
                    own, inner = [], nested(query.trees())
                placement.within[query] = own + [part for each in inner for part in visit(each)]
            return placement.within[query]

        visit(self.divider.analysis.root)
        return placement

    def _division(self, block: Block, choose: Choose) -> Division:
        known = self._known.setdefault(block, [])
        for division in known:
            if all(choose(choice) == made for choice, made in division.choices.items()):
                return division
        choices: dict[Choice, bool] = {}

        def noted(choice: Choice) -> bool:
            return choices.setdefault(choice, choose(choice))

        parts = list(self.divider.divide(block, block.group, noted))
        predicates = local_predicates(block, parts, self.divider.analysis)
        speculation = None
        if parts:
            if block not in self._outputs:
                self._outputs[block] = Outputs(block, self.divider)
            self._outputs[block].complete(parts, predicates, noted)
            if first := first_rows(block, self.divider.analysis):
                rank_one(first, parts, predicates, self.divider, noted)
            if block.node.limit and self._sizing:
                if block not in self._speculators:
                    self._speculators[block] = Speculator(block, self.divider, self._sizing)
                speculation = self._speculators[block].limit_one(parts, predicates, noted)
        known.append(Division(parts, predicates, local_queries(block, parts, predicates), choices, speculation))
        return known[-1]
