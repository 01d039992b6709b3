"""Turns the paths of a query into joins, and the joins into rows, as docs/asking.md defines them."""

import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hunt.concepts.federations import LINK, Step
from hunt.concepts.objects import Object, Objects
from hunt.concepts.routes import Refused, Routes, Tree, walks

Path = tuple[str, ...]
"""The words of a name, without its attribute."""
Kept = Mapping[str, tuple[str, tuple[Step, ...]]]
"""For each concept whose route is settled, the concept that it is reached from, and the steps."""


class Rivals(Refused):
    """Several routes connect the concepts at the start of the names."""


@dataclass(eq=False)
class Role:
    concept: str
    neighbours: list[tuple[Step, "Role"]] = field(default_factory=list)

    def add(self, step: Step) -> "Role":
        self.neighbours.append((step, new := Role(step.end, [(step.reverse, self)])))
        return new

    def ways(self, before: "Role | None" = None) -> dict["Role", list[tuple[Step, "Role"]]]:
        """For each role that is joined with this one, the steps that lead there and the roles that they reach."""
        onward = (each for each in self.neighbours if each[1] is not before)
        return {self: [], **{end: [each, *way] for each in onward for end, way in each[1].ways(self).items()}}


Row = dict[Role, Object | None]


class Joins:
    def __init__(self, routes: Routes, paths: Sequence[Path], kept: Kept | None = None) -> None:
        self._routes, kept = routes, kept or {}
        self.features: set[str] = set()
        steps = {path: list(self._steps(path)) for path in paths}
        self._roles: dict[str, Role] = {}
        self._parts: list[list[Role]] = []
        """The roles of each set of concepts that references connect."""
        named, firsts = sorted({path[0] for path in paths} - kept.keys()), []
        while named:
            connected = walks(routes.edges, named[0])
            roles = self._chosen({each for each in named if each in connected}, Rivals)
            self._roles |= roles
            firsts.append(roles[named[0]])
            named = [each for each in named if each not in connected]
        self._roles |= {concept: _follow(self._roles[start], way) for concept, (start, way) in kept.items()}
        self._between = {role for each in firsts for role in each.ways()}
        """The roles that the routes pass through. Rows start from one of these, and follow the written paths."""
        self.ends = {path: _follow(self._roles[path[0]], way) for path, way in steps.items()}
        self._parts = [list(each.ways()) for each in firsts]

    def rows(self, objects: Objects, argument: Sequence[Path] = ()) -> list[Row]:
        """The rows of the query, or else the rows that go outwards from those of an aggregate's argument."""
        rows: list[Row] = [{}]
        for part in self._parts:
            own = [role for path in argument for role in (self._roles[path[0]], self.ends[path]) if role in part]
            core = {own[0], *(role for each in own for _, role in own[0].ways()[each])} if own else set(part)
            starts = core & self._between
            root = next(role for role in part if role in starts and not any(_referring(role, starts)))
            rows = [{**row, root: it} for row in rows for it in objects.of(root.concept)]
            rows = _extended(rows, root, objects, core)
        return rows

    def require_connected(self, conditions: Sequence[Sequence[Path]]) -> None:
        """Refuses the query unless conditions over these paths join whatever no reference does."""
        places = {role: place for place, part in enumerate(self._parts) for role in part}
        groups, reached = [{places[self.ends[path]] for path in each} for each in conditions], {0}
        for group in groups * len(groups):
            reached |= group if group & reached else set()
        if len(reached) < len(self._parts):
            raise Refused("nothing connects two concepts")
        self.features |= {"concepts that only a condition joins"} if len(reached) > 1 else set()

    def _steps(self, path: Path) -> Iterator[Step]:
        concept, references = path[0], self._routes.references
        for word in path[1:]:
            if found := [each for each in references if (each.concept, each.role) == (concept, word)]:
                steps, feature = [Step(found[0], True)], "a path through a role"
            elif found := [each for each in references if f"{each.concept}_{each.role}" == word]:
                steps, feature = [Step(found[0], False)], "a path back through a role"
            else:
                roles = self._chosen({concept, word}, Refused)
                steps, feature = [step for step, _ in roles[concept].ways()[roles[word]]], "a path to a concept"
            self.features.add(feature)
            concept = steps[-1].end
            yield from steps

    def _chosen(self, named: set[str], refusal: type[Refused]) -> dict[str, Role]:
        """The role of each concept. Trees that come to the same joins are no rivals."""
        if not (trees := self._routes.best(frozenset(named))):
            raise Refused("nothing connects two concepts")
        roles, *others = (_roles(each, named) for each in trees)
        if any(_shape(each) != _shape(roles) for each in others):
            raise refusal("several routes are sensible")
        joined = roles[min(named)].ways()
        present = {
            "a join with several roots": sum(not any(_referring(each, joined)) for each in joined) > 1,
            "a join through a link table": any(each.concept == LINK for each in joined),
            "a route from [paths]": any(len(each.steps) > 1 for each in trees[0]),
            "a line of [paths] with steps in both directions": not all(each.is_forward for each in trees[0]),
        }
        self.features |= {feature for feature, is_there in present.items() if is_there}
        return roles


def kept_routes(routes: Routes, named: set[str], grouped: set[str]) -> Kept:
    """The routes by which the grouped concepts reach others in many-to-one steps, however the concepts are joined."""
    found = []
    for start, end in itertools.product(sorted(grouped), sorted(named)):
        match list(ways_between(routes, named, start, end)):
            case [steps] if steps and all(each.is_forward for each in steps):
                found.append((end, start, steps))
    return {end: (start, steps) for end, start, steps in found if all(start != each[0] for each in found)}


def ways_between(routes: Routes, named: set[str], start: str, end: str) -> set[tuple[Step, ...]]:
    """The steps from one of the concepts to another, in each of the sensible ways to join them all."""
    named = named & walks(routes.edges, start).keys()
    joined = (_roles(each, named) for each in routes.best(frozenset(named)) if end in named)
    return {tuple(step for step, _ in roles[start].ways()[roles[end]]) for roles in joined}


def _roles(tree: Tree, named: set[str]) -> dict[str, Role]:
    root = min({each.start for each in tree} - {each.end for each in tree}, default=min(named))
    roles = {root: Role(root)}
    for *_, edge in filter(None, walks(tree, root).values()):
        roles[edge.end] = _follow(roles[edge.start], edge.steps)
    # Where two lines retrace each other, the steps that lead to no named concept are left out.
    start, ways = Role(min(named)), roles[min(named)].ways()
    return {each: _follow(start, [step for step, _ in ways[roles[each]]]) for each in sorted(named)}


def _shape(roles: Mapping[str, Role]) -> Hashable:
    return tuple(tuple(step for step, _ in one.ways()[other]) for one in roles.values() for other in roles.values())


def _referring(role: Role, among: Collection[Role]) -> Iterator[Role]:
    return (other for step, other in role.neighbours if not step.is_forward and other in among)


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


def _extended(rows: list[Row], role: Role, objects: Objects, core: set[Role], before: Role | None = None) -> list[Row]:
    """A step forward keeps every row. A step back gives a row for each object that refers to this one.

    Outside `core`, all that lies beyond a missing object is missing too.
    """
    for step, other in (each for each in role.neighbours if each[1] is not before):
        referred = {it: objects.referred(it, step.reference.role) for it in objects.of(step.reference.concept)}
        if step.is_forward:
            rows = [{**row, other: referred.get(row[role])} for row in rows]
        else:
            beyond = [] if other in core else [{**row, other: None} for row in rows if not row[role]]
            rows = [{**row, other: it} for row in rows if row[role] for it in referred if referred[it] is row[role]]
            rows += beyond
        rows = _extended(rows, other, objects, core, role)
    return rows
