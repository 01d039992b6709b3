"""The leaf that stands for an attribute once the joins are chosen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plait.frontends.concepts.columns import Attribute
from plait.frontends.concepts.join_tree import Role
from plait.sql import syntax


@dataclass(frozen=True)
class Use:
    role: Role
    attribute: Attribute
    members: tuple[str, ...] = ()


def uses_in(tree: Any) -> list[Use]:
    return [each for each in syntax.walk(tree) if isinstance(each, Use)]


def roles_in(tree: Any) -> list[Role]:
    return [each.role for each in uses_in(tree)]


def with_columns(tree: Any, column: Callable[[Use], tuple[str, ...]]) -> Any:
    return syntax.rebuild(tree, lambda it: syntax.column(*column(it), *it.members) if isinstance(it, Use) else None)
