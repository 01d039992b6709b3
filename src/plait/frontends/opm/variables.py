"""What the FROM clause ranges over, and with which of its entries a path begins."""

from collections.abc import Sequence
from dataclasses import dataclass

from plait import errors
from plait.algebra.tables import fold, folded
from plait.frontends.opm.paths import PathResolver
from plait.frontends.opm.steps import Objects, Step
from plait.frontends.opm.tree import Back, Path, Range
from plait.frontends.references import Tables


@dataclass(frozen=True)
class _Entry:
    variable: str | None
    step: Step


class Variables:
    def __init__(self, ranges: Sequence[Range], tables: Tables, walker: PathResolver) -> None:
        self._walker = walker
        self._entries: list[_Entry] = []
        classes = {place: name for place, each in enumerate(ranges) if (name := _class_name(each, ranges[:place]))}
        # The tables are looked up together, so that their sources are asked in parallel.
        tables.find([name for name in classes.values() if len(name) > 1])
        for place, (variable, path) in enumerate(ranges):
            if variable is not None and any(fold(each.variable or "") == fold(variable) for each in self._entries):
                raise errors.ProgrammingError(f'FROM has two variables named "{variable}".')
            step: Step
            if name := classes.get(place):
                earlier = {each.table: None for each in self.classes if folded(name) == (fold(each.table.name.name),)}
                table = next(iter(earlier)) if len(earlier) == 1 else tables.find([name])[name]
                if variable is None and any(
                    each.variable is None and isinstance(each.step, Objects) and each.step.table is table
                    for each in self._entries
                ):
                    raise errors.ProgrammingError(
                        f"{path.text} stands twice in FROM. Write a IN {path.text}, b IN {path.text}."
                    )
                step = walker.objects(table, variable or table.name.name)
            elif variable is None:
                raise errors.ProgrammingError(f"A path in FROM needs a variable. Write x IN {path.text}.")
            else:
                step = walker.entered(*self.start(path), scope=place)
            self._entries.append(_Entry(variable, step))

    @property
    def steps(self) -> list[Step]:
        return [each.step for each in self._entries]

    @property
    def classes(self) -> list[Objects]:
        return list(dict.fromkeys(each.root for each in self.steps))

    def start(self, path: Path) -> tuple[Step, Sequence[str | Back]]:
        """The entry with which a path begins, and the steps from there. A variable hides a class or an attribute."""
        first, *rest = path.steps
        if isinstance(first, Back):
            if len(self._entries) != 1:
                raise errors.ProgrammingError(f"Begin {path.text} with the class from which it steps back.")
            return self._entries[0].step, path.steps
        owners = []
        if path.source is None:
            if entry := next((each for each in self._entries if fold(each.variable or "") == fold(first)), None):
                return entry.step, rest
            owners = [each for each in self._entries if self._walker.has(each.step, first)]
        matches = [(entry, length) for entry in self._entries if (length := _mentioned(entry.step, path))]
        if matches and (rest or path.has_star or not owners):
            matches = [each for each in matches if _spelled_alike(each[0].step, path)] or matches
            if len({each.step.root.table for each, _ in matches}) == 1:
                matches = [each for each in matches if each[0].variable is None] or matches
            if len(matches) > 1:
                choices = errors.either(self._name(entry) for entry, _ in matches)
                raise errors.ProgrammingError(f'"{first}" in {path.text} is ambiguous. Write {choices}.')
            return matches[0][0].step, path.steps[matches[0][1] :]
        if len(owners) > 1:
            choices = errors.either(f"{self._name(each)}.{first}" for each in owners)
            raise errors.ProgrammingError(f'"{first}" is ambiguous. Write {choices}.')
        if not owners:
            raise self._unknown(path, first)
        return owners[0].step, path.steps

    def _name(self, entry: _Entry) -> str:
        return entry.variable or self._walker.shown(entry.step)

    def _unknown(self, path: Path, first: str) -> errors.Error:
        classes = [self._walker.shown(each) for each in self.classes]
        if path.source is not None:
            written = f"{path.source}:{first}"
            hint = errors.suggestion(written, classes) or f" Use {errors.either(classes)}, or add it there."
            return errors.ProgrammingError(f"{written} is not in FROM.{hint}")
        names = [each.variable or each.step.root.table.name.name for each in self._entries]
        attributes = [name for each in self.steps for name in self._walker.attributes(each)]
        hint = errors.suggestion(first, [*attributes, *names])
        if any(fold(first) == fold(each.table.name.source) for each in self.classes):
            hint = f' Write {first}:Class in an OPM query, or "{first}: table" with a blank for an alias in SQL.'
        return errors.ProgrammingError(f'"{first}" is no class or variable in FROM, and no attribute of one.{hint}')


def _class_name(entry: Range, earlier: Sequence[Range]) -> tuple[str, ...] | None:
    """The name of the class that an entry of FROM ranges over, or None if it continues from an earlier entry."""
    path = entry.path
    names = [each for each in path.steps if isinstance(each, str)]
    if len(names) < len(path.steps):
        return None
    for variable, other in earlier:
        if path.source is None and fold(variable or "") == fold(names[0]):
            return None
        is_same_source = path.source is None or fold(path.source) == fold(other.source or path.source)
        if is_same_source and fold(str(other.steps[-1])) in folded(names[:-1][:2]):
            return None
    return (*filter(None, [path.source]), *names)


def _mentioned(step: Step, path: Path) -> int:
    """How many leading steps of a path name this class, or 0 if the path begins with something else."""
    if not isinstance(step, Objects) or step.keys:
        return 0
    name, written = step.table.name, [fold(str(each)) for each in path.steps[:2]]
    if path.source is not None and fold(path.source) != fold(name.source):
        return 0
    return 2 if written == [fold(name.schema), fold(name.name)] else int(written[0] == fold(name.name))


def _spelled_alike(step: Step, path: Path) -> bool:
    """Whether a path spells the table's name in its exact case, which decides between tables that differ only so."""
    return path.source is not None and step.root.table.name.name in path.steps[:2]
