"""Follows an attribute path through columns, nested documents, arrays and references."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from plait import errors
from plait.algebra.tables import Path, Table, fold, folded
from plait.frontends.concepts.grammar import spelled
from plait.frontends.nesting import Members, element_of, fields_of
from plait.frontends.opm.steps import Objects, Step, Value
from plait.frontends.opm.tree import Back
from plait.frontends.references import Reference, References, Tables, columns_of

Scope = Hashable
"""Paths in the same scope go through the same element of an array, and the same object of a many-valued step."""

_MOST_LISTED = 8


class _Place(NamedTuple):
    """The end of a partly followed path. The next step decides whether a reference there is followed."""

    step: Step | None
    """None after the name of a link, which holds no value of its own."""
    holder: Step | None = None
    attribute: str = ""


class PathResolver:
    def __init__(self, tables: Tables, references: References) -> None:
        self._tables, self._references = tables, references
        self._steps: dict[Hashable, Step] = {}
        self._members: dict[Table, Members] = {}
        self.count = 0
        """How many times the query has entered a class. More than one means that it has joins."""
        self.names: set[str] = set()
        """The folded names of the sources and columns seen so far. An alias must differ from them."""

    def objects(self, table: Table, name: str, keys: tuple[Value, ...] = (), *, is_many: bool = False) -> Objects:
        self.count += 1
        path = self._tables.path(table.name)
        if table not in self._members:
            self._members[table] = columns_of(table)
            self.names.update(self._members[table], [fold(path[0])])
        return Objects(table, ".".join(map(spelled, path)), name, keys, is_many)

    def value(self, start: Step, steps: Sequence[str | Back], scope: Scope) -> Step:
        """The value at the end of a path. For a reference, that is the key that it holds."""
        place = self._walk(start, steps, scope)
        if place.step is not None:
            return place.step
        assert place.holder is not None
        reference = self._reference(place)
        assert reference is not None
        keys = self._keys(place.holder, reference, scope)
        return keys[0] if len(keys) == 1 else self._forward(place.holder, reference, scope)

    def entered(self, start: Step, steps: Sequence[str | Back], scope: Scope) -> Step:
        """What a path in FROM ranges over. For a reference, that is the objects that it refers to."""
        place = self._walk(start, steps, scope)
        return place.step if place.step is not None and self.members(place.step) else self._beyond(place, scope)

    def members(self, step: Step) -> Members:
        return self._members[step.table] if isinstance(step, Objects) else fields_of(step.type)

    def attributes(self, step: Step) -> list[str]:
        owner, path = _position(step)
        links = (each for each in self._references.attributes(owner.table) if folded(each[:-1]) == folded(path))
        return [*(name for name, _ in self.members(step).values()), *(each[-1] for each in links)]

    def has(self, step: Step, name: str) -> bool:
        return fold(name) in self.members(step) or fold(name) in map(fold, self.attributes(step))

    def member(self, step: Step, name: str) -> Value:
        """A member of an object or a document as it is stored, so an array stays one value."""
        (name, type_), (owner, path) = self.members(step)[fold(name)], _position(step)
        found = self._steps.setdefault((step, name), Value(step, owner, (*path, name), type_))
        assert isinstance(found, Value)
        return found

    def shown(self, step: Step) -> str:
        owner, path = _position(step)
        return ".".join((self._class(owner.table), *path))

    def _class(self, table: Table) -> str:
        source, *name = self._tables.path(table.name)
        return f"{source}:{'.'.join(name)}" if name else source

    def _walk(self, start: Step, steps: Sequence[str | Back], scope: Scope) -> _Place:
        place = _Place(start)
        for step in steps:
            here = place.step
            if not isinstance(here, Objects) and (here is None or isinstance(step, Back) or not self.has(here, step)):
                here = self._beyond(place, scope)
            if isinstance(step, Back):
                place = _Place(self._backward(here, step, scope))
            elif fold(step) in self.members(here):
                place = _Place(self._values(here, (step,), scope), here, step)
            elif self.has(here, step):
                place = _Place(None, here, step)
            else:
                raise self._unknown(here, step)
        return place

    def _values(self, start: Step, path: Path, scope: Scope) -> Value:
        step = start
        for name in path:
            step = self.member(step, name)
            while isinstance(step, Value) and (type_ := element_of(step.type)):
                step = self._steps.setdefault((step, None, scope), Value(step, step.owner, step.path, type_, True))
        assert isinstance(step, Value)
        return step

    def _unknown(self, step: Step, name: str) -> errors.Error:
        names = self.attributes(step)
        if not names:
            assert isinstance(step, Value)
            return errors.ProgrammingError(
                f'{self.shown(step)} has no attribute "{name}": it is {step.type}, and no foreign key. '
                "To let it refer to a class, declare it under [links]."
            )
        hint = errors.suggestion(name, names) or f" Use {errors.either(names)}." * (len(names) <= _MOST_LISTED)
        return errors.ProgrammingError(f'{self.shown(step)} has no attribute "{name}".{hint}')

    # References

    def _beyond(self, place: _Place, scope: Scope) -> Step:
        """The objects that a place refers to, or else its own value."""
        if place.holder is not None and (reference := self._reference(place)):
            return self._forward(place.holder, reference, scope)
        assert place.step is not None
        return place.step

    def _reference(self, place: _Place) -> Reference | None:
        assert place.holder is not None
        owner, path = _position(place.holder)
        found = self._references.named(owner.table, (*path, place.attribute))
        if len(found) > 1:
            targets = errors.either(sorted({self._class(each.target) for each in found}))
            raise errors.ProgrammingError(
                f"{self.shown(place.holder)}.{place.attribute} belongs to several foreign keys, to {targets}. "
                "Step through a column that only one of them has, or name one under [links]."
            )
        return next(iter(found), None)

    def _keys(self, holder: Step, reference: Reference, scope: Scope) -> tuple[Value, ...]:
        owner, path = _position(holder)
        return tuple(
            self._values(holder, each[len(path) :], scope)
            if each[: len(path)] == path != each
            else self._values(owner, each, scope)
            for each in reference.on
        )

    def _forward(self, holder: Step, reference: Reference, scope: Scope) -> Objects:
        keys = self._keys(holder, reference, scope)
        return self._joined(keys, reference.target, reference.to, scope, is_many=not reference.is_unique)

    def _backward(self, step: Step, back: Back, scope: Scope) -> Objects:
        written = f"!{'.'.join(back.attribute)}"
        if not isinstance(step, Objects):
            raise errors.ProgrammingError(f"{self.shown(step)} is no object, so {written} cannot step back from it.")
        tables = self._referrers(step.table, back)
        found = [
            reference
            for table in tables
            for attribute in self._attributes_ending(table, back.attribute)
            for reference in self._references.named(table, attribute)
            if reference.target.name == step.table.name
        ]
        if not found:
            raise self._not_referred(step.table, tables, back)
        if len(found) > 1:
            choices = dict.fromkeys(f"!{'.'.join(each.attribute)}[{self._class(each.table)}]" for each in found)
            advice = f"Write {errors.either(choices)}." if len(choices) > 1 else "Name one of them under [links]."
            raise errors.ProgrammingError(f"{written} may mean several references to {self.shown(step)}. {advice}")
        (reference,) = found
        keys = tuple(self._values(step, path, scope) for path in reference.to)
        return self._joined(keys, reference.table, reference.on, scope, is_many=True)

    def _joined(
        self, keys: tuple[Value, ...], table: Table, ends: tuple[Path, ...], scope: Scope, *, is_many: bool
    ) -> Objects:
        identity = (keys, table.name, ends, scope if is_many else None)
        if identity not in self._steps:
            self._steps[identity] = fresh = self.objects(table, table.name.name, keys, is_many=is_many)
            fresh.ends = tuple(self._values(fresh, path, fresh) for path in ends)
        found = self._steps[identity]
        assert isinstance(found, Objects)
        return found

    def _attributes_ending(self, table: Table, written: Path) -> list[Path]:
        """The attributes that a step back may mean. A nested document's link may be named without its full path."""
        links = [
            each for each in self._references.attributes(table) if folded(each[-len(written) :]) == folded(written)
        ]
        return [written] if not links or any(len(each) == len(written) for each in links) else links

    def _referrers(self, target: Table, back: Back) -> list[Table]:
        """The classes that `[Class]` may mean: without a source, the target's neighbours and those linked to it."""
        source = target.name.source
        if back.source is not None:
            paths = [(back.source, *back.class_)]
        else:
            linked = [link.table for link in self._references.links if fold(link.to[0][0]) == fold(source)]
            named = (each[:length] for each in linked for length in (2, 3) if length <= len(each))
            paths = [each for each in named if folded(each[-len(back.class_) :]) == folded(back.class_)]
            paths += [(source, *back.class_), (source, target.name.schema, *back.class_)]
            paths = [each for each in paths if self._tables.holds(each)]
            hint = errors.suggestion(back.class_[-1], (each[1] for each in linked))
            if not paths and (hint or len(self._tables.path(target.name)) == 1):
                raise errors.ProgrammingError(f'No class "{back.class_[-1]}" refers to {self._class(target)}.{hint}')
        return list(dict.fromkeys(self._tables.find(paths or [(source, *back.class_)]).values()))

    def _not_referred(self, target: Table, tables: Sequence[Table], back: Back) -> errors.Error:
        names = []
        for table in tables:
            names += [key.columns[-1] for key in table.foreign_keys if key.table == target.name]
            for attribute, link in self._references.attributes(table).items():
                source, *rest = folded(link.to[0])
                if source == fold(target.name.source) and fold(target.name.name) in rest:
                    names.append(".".join(attribute))
        classes, written = errors.either(map(self._class, tables)), ".".join(back.attribute)
        hint = f" Use {errors.either(dict.fromkeys(names))}." if names else " Declare one under [links]."
        return errors.ProgrammingError(
            f'"{written}" is no reference from {classes} to {self._class(target)}.'
            f"{errors.suggestion(written, names) or hint}"
        )


def _position(step: Step) -> tuple[Objects, Path]:
    return (step, ()) if isinstance(step, Objects) else (step.owner, step.path)
