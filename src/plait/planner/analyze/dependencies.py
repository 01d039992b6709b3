"""What a subquery takes from outside itself, which decides whether it can run as a step of its own."""

from collections.abc import Sequence

from plait.planner.blocks import Block, Query, Use, blocks
from plait.sql import functions, syntax
from plait.sql.nodes import BaseTable, ColumnRef, Cte, Node


class Dependencies:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.definitions = {it.query: it for it in nodes if isinstance(it, Cte) and isinstance(it.query, Query)}
        """The entry of WITH for the body of each CTE."""
        self._around: dict[Query, tuple[frozenset[Block | None], list[Query]]] = {}
        self._closed: dict[Query, bool] = {}

    def is_closed(self, query: Query) -> bool:
        """Whether a subquery and the CTEs that it reads are uncorrelated, so that they can run first."""
        if query not in self._closed:
            found = [query, *self.all_ctes(query)]
            # Whether the readers of a volatile CTE see the same rows is for DuckDB to decide.
            ctes = (block for each in found if each in self.definitions for block in blocks(each))
            self._closed[query] = not any(self._outside(each)[0] for each in found) and not any(
                functions.calls(block.trees(), functions.VOLATILE) for block in ctes
            )
        return self._closed[query]

    def ctes(self, query: Query) -> list[Query]:
        """The CTEs that a query names and does not define."""
        return self._outside(query)[1] if self.definitions else []

    def all_ctes(self, query: Query) -> list[Query]:
        """As `ctes`, with those that they read in turn. Each comes after those that it reads."""
        found = list(self.ctes(query))
        ordered: dict[Query, None] = {}
        while found:
            if missing := [cte for cte in self.ctes(found[-1]) if cte not in ordered]:
                found += missing
            else:
                ordered[found.pop()] = None
        return list(ordered)

    def _outside(self, query: Query) -> tuple[frozenset[Block | None], list[Query]]:
        """The outer blocks whose columns a query reads, and its `ctes`. None stands for a name that DuckDB resolves."""
        if query not in self._around:
            found: set[Block | None] = set()
            ctes: list[Query] = []
            for node in syntax.walk(query.trees()):
                if isinstance(node, Use):
                    found.add(node.input.block)
                elif isinstance(node, Query):
                    inner = self._outside(node)
                    found |= inner[0]
                    ctes += inner[1]
                elif (isinstance(node, ColumnRef) and not node.is_lambda_parameter) or functions.is_chained(node):
                    found.add(None)
            for input_ in query.group.inputs() if isinstance(query, Block) else ():
                if input_.cte in self.definitions:
                    ctes.append(input_.cte)
                elif input_.table is None and isinstance(input_.node, BaseTable):
                    found.add(None)
            own = [cte.query for cte in query.node.ctes]
            self._around[query] = frozenset(found - {query}), [it for it in dict.fromkeys(ctes) if it not in own]
        return self._around[query]
