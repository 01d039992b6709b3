"""Finds the joins of a query as docs/asking.md defines them, by trying every tree of references."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hunt.concepts.federations import LINK, Reference
from hunt.concepts.objects import Object, Objects

Path = tuple[str, ...]
"""The words of a name, without its attribute."""


class Refused(Exception):
    """The query has no single meaning."""


class Step(NamedTuple):
    reference: Reference
    is_forward: bool

    @property
    def start(self) -> str:
        return self.reference.concept if self.is_forward else self.reference.target

    @property
    def end(self) -> str:
        return self.reference.target if self.is_forward else self.reference.concept

    @property
    def reverse(self) -> "Step":
        return Step(self.reference, not self.is_forward)


@dataclass(eq=False)
class Role:
    concept: str
    neighbours: list[tuple[Step, "Role"]] = field(default_factory=list)

    def add(self, step: Step) -> "Role":
        self.neighbours.append((step, new := Role(step.end, [(step.reverse, self)])))
        return new


Row = dict[Role, Object | None]


class Joins:
    def __init__(self, references: Sequence[Reference], paths: Sequence[Path]) -> None:
        self._references = references
        self.features: set[str] = set()
        self._roots: dict[str, Role] = {}
        """For each concept, the role from which its tree is walked."""
        routes = {path: list(self._route(path)) for path in paths}
        named, roles = list(dict.fromkeys(path[0] for path in paths)), {}
        while named:
            connected = _walks(references, named[0])
            tree = self._best_tree({each for each in named if each in connected})
            root = min({each.concept for each in tree} - {each.target for each in tree}, default=named[0])
            self._roots |= dict.fromkeys(connected, Role(root))
            roles |= {end: _follow(self._roots[root], steps) for end, steps in _walks(tree, root).items()}
            named = [each for each in named if each not in connected]
        self.ends = {path: _follow(roles[path[0]], steps) for path, steps in routes.items()}

    def rows(self, objects: Objects) -> list[Row]:
        rows: list[Row] = [{}]
        for root in dict.fromkeys(self._roots.values()):
            rows = _extended([{**row, root: it} for row in rows for it in objects.of(root.concept)], root, objects)
        return rows

    def are_connected_by(self, conditions: Sequence[Sequence[Path]]) -> bool:
        """Whether conditions over these paths join whatever no reference does."""
        first, *_ = roots = list(self._roots.values())
        groups, reached = [{self._roots[path[0]] for path in each} for each in conditions], {first}
        for group in groups * len(groups):
            reached |= group if group & reached else set()
        return reached == set(roots)

    def _route(self, path: Path) -> Iterator[Step]:
        concept = path[0]
        for word in path[1:]:
            if found := [each for each in self._references if (each.concept, each.role) == (concept, word)]:
                steps, feature = [Step(found[0], True)], "a path through a role"
            elif found := [each for each in self._references if f"{each.concept}_{each.role}" == word]:
                steps, feature = [Step(found[0], False)], "a path back through a role"
            else:
                steps, feature = _walks(self._best_tree({concept, word}), concept)[word], "a path to a concept"
            self.features.add(feature)
            concept = steps[-1].end
            yield from steps

    def _best_tree(self, concepts: set[str]) -> Sequence[Reference]:
        def cost(tree: Sequence[Reference]) -> tuple[bool, int, bool]:
            roots = {each.concept for each in tree} - {each.target for each in tree}
            return len(roots) > 1, len(tree), all(each.concept != LINK for each in tree)

        references = self._references
        subsets = (each for size in range(len(references) + 1) for each in itertools.combinations(references, size))
        trees = [each for each in subsets if _is_tree(each, concepts)]
        if not trees:
            raise Refused("nothing connects the words of a path")
        best, *others = sorted(trees, key=cost)
        if others and cost(others[0]) == cost(best):
            raise Refused("two trees are equally good")
        self.features |= {"a join with several roots"} if cost(best)[0] else set()
        self.features |= set() if cost(best)[2] else {"a join through a link table"}
        self.features |= {"a choice between trees"} if others else set()
        return best


def _is_tree(references: Sequence[Reference], concepts: set[str]) -> bool:
    """Whether the references connect the concepts, and none of them could be left out."""
    degrees = Counter(end for each in references for end in (each.concept, each.target))
    everything = concepts | degrees.keys()
    return (
        len(everything) == len(references) + 1
        and all(degree > 1 or each in concepts for each, degree in degrees.items())
        and _walks(references, min(concepts)).keys() == everything
    )


def _walks(references: Sequence[Reference], start: str) -> dict[str, list[Step]]:
    """The steps to each concept that can be reached."""
    steps, found = [Step(each, is_forward) for each in references for is_forward in (True, False)], {start: []}
    while step := next((each for each in steps if each.start in found and each.end not in found), None):
        found[step.end] = [*found[step.start], step]
    return found


def _follow(role: Role, steps: Sequence[Step]) -> Role:
    """The role that the steps lead to.

    The same step from the same role always leads to the same role. But a step back along a reference never returns to
    the role that the path has just come from.
    """
    before = None
    for step in steps:
        known = (other for each, other in role.neighbours if each == step and (step.is_forward or other is not before))
        before, role = role, next(known, None) or role.add(step)
    return role


def _extended(rows: list[Row], role: Role, objects: Objects, before: Role | None = None) -> list[Row]:
    """A step forward keeps every row. A step back gives a row for each object that refers to this one."""
    for step, other in (each for each in role.neighbours if each[1] is not before):
        referred = {it: objects.referred(it, step.reference.role) for it in objects.of(step.reference.concept)}
        if step.is_forward:
            rows = [{**row, other: referred.get(row[role])} for row in rows]
        else:
            rows = [{**row, other: it} for row in rows if row[role] for it in referred if referred[it] is row[role]]
        rows = _extended(rows, other, objects, role)
    return rows
