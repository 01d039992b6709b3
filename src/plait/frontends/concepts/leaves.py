"""The leaf that stands for an attribute once the joins are chosen."""

from collections.abc import Callable
from dataclasses import dataclass

from plait.frontends.concepts.columns import Attribute
from plait.frontends.concepts.join_tree import Role
from plait.sql import syntax
from plait.sql.nodes import Leaf
from plait.sql.syntax import AnyTrees, Trees


@dataclass(frozen=True)
class AttributeRef(Leaf):
    role: Role
    attribute: Attribute
    members: tuple[str, ...] = ()


def uses_in(tree: Trees) -> list[AttributeRef]:
    return syntax.find(tree, AttributeRef)


def roles_in(tree: Trees) -> list[Role]:
    return [each.role for each in uses_in(tree)]


def with_columns(tree: AnyTrees, column: Callable[[AttributeRef], tuple[str, ...]]) -> AnyTrees:
    return syntax.replace_all(tree, AttributeRef, lambda it: syntax.column(*column(it), *it.members))
