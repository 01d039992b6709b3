"""Finds the input and column that a name means, by DuckDB's rules. Where in doubt, it changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from plait.algebra.tables import fold
from plait.planner.blocks import Block, Input, Item, Use
from plait.sql import syntax
from plait.sql.nodes import ColumnRef, Node
from plait.sql.syntax import Trees


@dataclass(frozen=True)
class Visible:
    """A column that an unqualified name or a star can mean. `use` is None for one that FULL JOIN USING merges."""

    name: str
    use: Use | None
    folded: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "folded", fold(self.name))


@dataclass(eq=False)
class Scope:
    block: Block
    parent: Scope | None
    inputs: list[Input] = field(default_factory=list)
    visible: list[Visible] = field(default_factory=list)
    labels: dict[str, Item | None] = field(default_factory=dict)
    """The select items by their folded labels; None for one that is not resolved yet or is ambiguous."""
    labels_first: bool = False
    """In HAVING, QUALIFY and ORDER BY, outside aggregates, a label may win over a column."""
    lateral: bool = False
    """The scope of a FROM entry that looks at those to its left."""
    is_open: bool = False

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def find(self, node: ColumnRef) -> Node | None:
        """A `Use`, perhaps under struct fields; the item that a label means; or None for a name that is nothing
        here. A name of uncertain meaning is returned as it is, and everything that it might mean is kept."""
        parts = node.names
        first = fold(parts[0])
        for scope in self.chain():
            named = [each for each in scope.inputs if fold(each.alias) == first]
            if named and len(parts) > 1:
                found = [Use(each, index) for each in named if (index := place_of(each, parts[1])) is not None]
                if len(found) == 1 and all(each.columns is not None for each in named):
                    return scope._used(found[0], node, 2)
                return self.doubt(parts, node)
            columns = [each.use for each in scope.visible if each.folded == first]
            is_label = first in scope.labels
            if len(columns) == 1 and columns[0] is not None:
                label = scope.labels.get(first)
                agrees = label is not None and label.tree == columns[0]
                if (is_label and scope.labels_first and not agrees) or (len(parts) > 1 and self._has_input(first)):
                    return self.doubt(parts, node)
                return scope._used(columns[0], node, 1)
            if is_label and not (columns or named or scope.is_open) and scope is self and len(parts) == 1:
                label = scope.labels[first]
                if label is not None and not any(outer._has_column(first) for outer in self.chain()):
                    return label
            if columns or named or is_label or scope.is_open:
                return self.doubt(parts, node)
        return None if len(parts) == 1 else self.doubt(parts, node)

    def doubt(self, parts: Sequence[str], node: Node | None = None) -> Node | None:
        """For a name that cannot be resolved, keeps each column that it might mean and fixes the blocks involved."""
        names = [fold(part) for part in parts]
        reason = f'the name "{".".join(parts)}" could mean several things'
        passed: list[Block] = []
        for scope in self.chain():
            passed.append(scope.block)
            is_meant = any(name in scope.labels for name in names)
            for each in scope.inputs:
                mentioned = {index for name in names if (index := place_of(each, name)) is not None}
                is_named = fold(each.alias) in names or (not each.alias and names[0].startswith("unnamed_subquery"))
                is_meant = is_meant or bool(mentioned) or is_named or each.columns is None
                each.kept |= mentioned
                if is_named and (len(names) == 1 or not mentioned):
                    keep_all(each)
            # If a block between here and there were rewritten, one of its columns could capture the name.
            for block in passed if is_meant else ():
                fix(block, reason)
        return node

    def doubt_columns(self, tree: Trees) -> None:
        for column in syntax.find(tree, ColumnRef):
            self.doubt(column.names)

    def may_mean(self, name: str) -> bool:
        """Whether a folded name could be a column or a table, in this scope or an outer one."""
        return self._has_input(name) or any(scope._has_column(name) for scope in self.chain())

    def _used(self, use: Use, node: ColumnRef, parts: int) -> Node:
        if self.lateral:
            fix(self.block, "it has a lateral join")
        names = node.names
        return syntax.field(Use(use.input, use.index, ColumnRef(names[:parts])), names[parts:])

    def _has_input(self, name: str) -> bool:
        return any(fold(each.alias) == name for scope in self.chain() for each in scope.inputs)

    def _has_column(self, name: str) -> bool:
        return self.is_open or any(fold(each.name) == name for each in self.visible)


def fix(block: Block, reason: str) -> None:
    block.fixed = block.fixed or reason


def keep_all(*inputs: Input) -> None:
    for each in inputs:
        each.kept = set(range(len(each.columns or ())))


def visible_in(input_: Input) -> list[Visible]:
    return [Visible(name, Use(input_, index)) for index, name in enumerate(input_.columns or ())]


def place_of(input_: Input, name: str) -> int | None:
    wanted = fold(name)
    return next((index for index, each in enumerate(input_.columns or ()) if fold(each) == wanted), None)
