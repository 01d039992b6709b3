"""Writes a join tree as a FROM clause."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from plait.algebra.graphs import components
from plait.embedded import quote_name
from plait.frontends.concepts.candidates import Cut
from plait.frontends.concepts.columns import (
    Attribute,
    IdentityColumns,
    Origin,
    Pointer,
    Wanted,
    identity_name,
    reference_of,
)
from plait.frontends.concepts.grammar import spelled
from plait.frontends.concepts.graph import Graph, Population
from plait.frontends.concepts.holdings import HIDDEN
from plait.frontends.concepts.join_tree import JoinTree, Role, RoleJoin
from plait.frontends.concepts.leaves import with_columns
from plait.frontends.concepts.objects import SERIAL, Relation, relation
from plait.frontends.concepts.questions import partly_connected
from plait.frontends.concepts.rows import UNION, from_where, indented
from plait.sql import syntax
from plait.sql.nodes import Node

Column = tuple[str, str]
"""A relation's alias and a column's name."""
Slot = tuple[Role, Attribute]
World = dict[Role, list[Population]]
"""Populations that are joined with each other and with no others."""


@dataclass(frozen=True)
class Bridge:
    """The roles behind a step back, joined as one relation that has each combination of `values` once per object.

    An aggregate over the objects before the step then sees none twice in a group, and needs no more to tell them apart.
    """

    join: RoleJoin
    values: Mapping[str, Node]
    """The relation's columns, by name."""
    conditions: Sequence[Node]


@dataclass(frozen=True)
class Demand:
    """What a query reads from its joins."""

    slots: Sequence[Slot]
    counted: Sequence[Role]
    """The roles whose objects must be told apart."""
    cuts: Mapping[Role, Sequence[Cut]]
    bridges: Sequence[Bridge] = ()
    """Only for a tree that `is_one_world`."""

    def of(self, roles: Collection[Role]) -> "Demand":
        slots = [slot for slot in self.slots if slot[0] in roles]
        return replace(self, slots=slots, counted=[role for role in self.counted if role in roles])


@dataclass(frozen=True)
class Joined:
    sql: str
    slots: dict[Slot, Column]
    identities: dict[Role, list[Column]]
    conditions: Sequence[str] = ()
    """What the query must add to its WHERE."""


def column_sql(column: Column) -> str:
    return ".".join(map(spelled, column))


def slot_name(graph: Graph, slot: Slot) -> str:
    """The name of a slot's column in a subquery that has several roles."""
    role, attribute = slot
    return f"{role.name}: {attribute.name(graph)}"


def joined(graph: Graph, trees: Sequence[JoinTree], demand: Demand) -> Joined:
    """The cross product of the trees."""
    parts = [_joined_tree(graph, tree, demand.of(tree.roles)) for tree in trees]
    slots = {slot: column for part in parts for slot, column in part.slots.items()}
    identities = {role: columns for part in parts for role, columns in part.identities.items()}
    conditions = [each for part in parts for each in part.conditions]
    return Joined(",\n".join(part.sql for part in parts), slots, identities, conditions)


def is_one_world(graph: Graph, tree: JoinTree) -> bool:
    return _is_one(_worlds(graph, tree))


def _is_one(worlds: Sequence[World]) -> bool:
    return len(worlds) == 1 and all(worlds[0].values())


def _joined_tree(graph: Graph, tree: JoinTree, demand: Demand) -> Joined:
    worlds = _worlds(graph, tree)
    if _is_one(worlds):
        return _World(graph, tree, worlds[0], demand, is_alone=True).joined()
    alias = f"{tree.roles[0].name} joined"
    slots = {slot: slot_name(graph, slot) for slot in demand.slots}
    serials = {role: f"{role.name}: {SERIAL}" for role in demand.counted}
    branches = []
    for number, world in enumerate(worlds):
        each = _World(graph, tree, world, demand, is_alone=False).joined()
        items = {
            name: column_sql(each.slots[slot]) if slot in each.slots else slot[1].null(graph).sql
            for slot, name in slots.items()
        }
        for role, name in serials.items():
            items[name] = column_sql(each.identities[role][0]) if role in each.identities else "NULL"
        items |= {f"{HIDDEN}world": str(number)} if serials or not items else {}
        columns = ", ".join(f"{sql} AS {quote_name(name)}" for name, sql in items.items())
        branches.append(f"SELECT {columns}\n{from_where(each.sql, each.conditions)}")
    return Joined(
        f"{indented(UNION.join(branches))} AS {quote_name(alias)}",
        {slot: (alias, name) for slot, name in slots.items()},
        {role: [(alias, f"{HIDDEN}world"), (alias, name)] for role, name in serials.items()},
    )


def _worlds(graph: Graph, tree: JoinTree) -> list[World]:
    """Splits the join by the groups of sources that share keys, so that each group can be sent its whole join."""
    optional = {join: role for join, role in tree.outwards(tree.required[0]) if role not in tree.required}
    alive = {role: set(graph.populations[role.concept]) for role in tree.roles}
    while True:
        arcs = {
            join: [
                (many, one)
                for many, one in graph.arcs[join.edge]
                if many in alive[join.many] and one in alive[join.one]
            ]
            for join in tree.joins
        }
        before = sum(map(len, alive.values()))
        for join, pairs in arcs.items():
            if optional.get(join) is not join.many:
                alive[join.one] &= {one for _, one in pairs}
            if optional.get(join) is not join.one:
                alive[join.many] &= {many for many, _ in pairs}
        if sum(map(len, alive.values())) == before:
            break
    if not all(alive.values()):
        raise partly_connected(", ".join(role.name for role in tree.roles))
    members = [(role, each) for role in tree.roles for each in graph.populations[role.concept] if each in alive[role]]
    links = (((join.many, many), (join.one, one)) for join, pairs in arcs.items() for many, one in pairs)
    worlds = []
    for group in components(members, links):
        worlds.append(world := World({role: [] for role in tree.roles}))
        for role, population in group:
            world[role].append(population)
    return worlds


class _World:
    def __init__(self, graph: Graph, tree: JoinTree, world: World, demand: Demand, *, is_alone: bool) -> None:
        # A role without populations is the empty side of an outer join, and is left out.
        self._world = {role: populations for role, populations in world.items() if populations}
        self._graph, self._tree = graph, tree
        self._demand = demand = demand.of(self._world)
        self._pointers = {join: pointer for join in tree.joins if (pointer := self._pointer(join))}
        referred = {join.one for join in self._pointers}
        self._numbered = {role for role in demand.counted if not (is_alone and self._has_key(role, role in referred))}
        wanted: dict[Role, list[Wanted]] = defaultdict(list)
        for role, attribute in demand.slots:
            wanted[role].append(attribute)
        for join, pointer in self._pointers.items():
            wanted[join.many].append(pointer)
            wanted[join.one] += [Origin()] if len(world[join.one]) > 1 or pointer.space is None else []
        for role in referred | (set(demand.counted) - self._numbered):
            wanted[role].append(IdentityColumns(self._width(role)))
        self._relations: dict[Role, Relation] = {
            role: relation(
                graph,
                populations,
                list(dict.fromkeys(wanted[role])),
                demand.cuts.get(role, ()),
                is_referred=role in referred,
                is_numbered=role in self._numbered,
            )
            for role, populations in self._world.items()
        }

    def joined(self) -> Joined:
        slots = {(role, each): self._column(role, each.name(self._graph)) for role, each in self._demand.slots}
        identities = {
            role: [self._column(role, name) for name in self._identity_names(role)] for role in self._demand.counted
        }
        sql, conditions = self._clauses(self._tree.required[0], None, slots)
        return Joined(sql, slots, identities, conditions)

    def _clauses(self, start: Role, behind: RoleJoin | None, slots: Mapping[Slot, Column]) -> tuple[str, list[str]]:
        """The FROM clause for the roles that lie outwards from one, and the conditions that go with it."""
        bridges = {each.join: each for each in self._demand.bridges}
        clauses, conditions, required = [self._named(start)], [], self._tree.required
        # For each role so far, a column that is NULL if the row lacks its object.
        witnesses = {start: column_sql(self._column(start, self._pointers[behind].names[0])) if behind else ""}
        # Inner joins come first, so that every LEFT JOIN finds its left side complete.
        for join, role in sorted(self._tree.outwards(start, behind), key=lambda each: each[1] not in required):
            if (before := witnesses.get(join.many if role is join.one else join.one)) is None:
                continue
            if join not in self._pointers:
                conditions += [f"{before} IS NULL"] if role is join.many else []
                continue
            equalities = list(self._equalities(join))
            witness = equalities[0][0 if role is join.one else 2]
            relation = self._bridge(bridges[join], slots) if join in bridges else self._named(role)
            witnesses |= {} if join in bridges else {role: witness}
            kind = "JOIN" if role in required else "LEFT JOIN"
            clauses.append(f"{kind} {relation} ON {' AND '.join(map(' '.join, equalities))}")
            # A step back from an object needs one that refers to it. From no object, it leads to none.
            conditions += [f"({witness} IS NOT NULL OR {before} IS NULL)"] * (
                role is join.many and role not in required
            )
        return "\n".join(clauses), conditions

    def _bridge(self, bridge: Bridge, slots: Mapping[Slot, Column]) -> str:
        role, trees = bridge.join.many, [*bridge.values.values(), *bridge.conditions]
        shown = syntax.show_expressions(with_columns(trees, lambda use: slots[use.role, use.attribute]))
        items = [*dict.fromkeys(column_sql(self._column(role, name)) for name in self._pointers[bridge.join].names)]
        items += [f"{sql} AS {quote_name(name)}" for name, sql in zip(bridge.values, shown, strict=False)]
        sql, conditions = self._clauses(role, bridge.join, slots)
        query = f"SELECT DISTINCT {', '.join(items)}\n{from_where(sql, [*shown[len(bridge.values) :], *conditions])}"
        return f"{indented(query)} AS {spelled(role.name)}"

    def _equalities(self, join: RoleJoin) -> Iterator[tuple[str, str, str]]:
        """The conditions of a join, each as its referred side, its operator and its referring side."""
        pointer, populations = self._pointers[join], self._world[join.one]
        ours = [column_sql(self._column(join.many, name)) for name in pointer.names]

        def theirs(name: str) -> str:
            return column_sql(self._column(join.one, name))

        if (space := pointer.space) is not None:
            population = self._graph.by_space[space]
            for place, column in zip(population.places(space), ours, strict=True):
                yield theirs(identity_name(place)), "=", column
            if len(populations) > 1:
                yield theirs(Origin.name), "=", str(population.number)
            return
        has_gaps = any(each.pairings or each.width < pointer.width for each in populations)
        yield theirs(Origin.name), "=", ours[0]
        for place, column in enumerate(ours[1:]):
            yield theirs(identity_name(place)), "IS NOT DISTINCT FROM" if has_gaps else "=", column

    def _pointer(self, join: RoleJoin) -> Pointer | None:
        """None if the join has nothing to connect in this world."""
        holdings = (holding for population in self._world.get(join.many, ()) for holding in population.holdings)
        spaces = {each.space for holding in holdings if (each := reference_of(self._graph, holding, join.edge))}
        if not spaces or join.one not in self._world:
            return None
        if len(spaces) > 1:
            return Pointer(join.edge, self._width(join.one), None)
        (space,) = spaces
        return Pointer(join.edge, self._graph.by_space[space].widths[space], space)

    def _has_key(self, role: Role, is_referred: bool) -> bool:
        """Whether the role's key columns are enough to tell its objects apart."""
        first, *others = self._world[role]
        return not others and first.width > 0 and (is_referred or not any(it.may_lack_key() for it in first.holdings))

    def _width(self, role: Role) -> int:
        return max(each.width for each in self._world[role])

    def _identity_names(self, role: Role) -> list[str]:
        return [SERIAL] if role in self._numbered else [*map(identity_name, range(self._width(role)))]

    def _column(self, role: Role, name: str) -> Column:
        return role.name, self._relations[role].columns[name]

    def _named(self, role: Role) -> str:
        return f"{self._relations[role].sql} AS {spelled(role.name)}"
