"""Finds the table that each form of a name means, asking only the sources that might hold it."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from plait import errors
from plait.algebra.tables import Path, Table, TableName, fold
from plait.cancellation import Cancellation, at_once
from plait.catalog import local_files
from plait.catalog.catalog import Catalog
from plait.catalog.source import Borrow, Contents, Source, best_spelled

Survey = dict[Source, Contents | errors.Error]


class _Missing(errors.UnknownTable):
    pass


def find_tables(catalog: Catalog, paths: Collection[Path], cancellation: Cancellation) -> dict[Path, Table]:
    """With `local_files`, a name that is the path of a file means that file."""
    names = {path: name for path in paths if (name := catalog.file_named(path))}
    is_allowed = catalog.settings.local_files
    files = {
        path: _file(catalog, name, cancellation)
        for path, name in names.items()
        if is_allowed and local_files.exists(name)
    }
    others = [path for path in paths if path not in files]
    try:
        return files | _in_sources(catalog, others, cancellation)
    except errors.ProgrammingError as error:
        for path in (path for path in others if path in names and f'"{path[0]}"' in str(error)):
            if catalog.is_guarded:
                break
            if is_allowed:
                raise errors.ProgrammingError(f"There is no table or local file '{names[path]}'.") from None
            advice = "To read a file by its path, set local_files = true, or pass --local-files."
            raise errors.ProgrammingError(f"{error} {advice}", error.source) from None
        raise


def _file(catalog: Catalog, name: str, cancellation: Cancellation) -> Table:
    table = catalog.local_files.table(name, cancellation)
    return _existing([table], catalog.source(name).tables([table], cancellation))[0]


def _in_sources(catalog: Catalog, paths: Collection[Path], cancellation: Cancellation) -> dict[Path, Table]:
    sources = list(dict.fromkeys(source for path in paths for source in _holders(catalog, path)))
    naming = defaultdict(list)
    for path in (path for path in paths if len(path) == 3):
        naming[catalog.source(path[0])].append(path[1])
    may_be_stale = any(source.is_listed for source in sources)
    try:
        return _find(catalog, paths, survey(sources, cancellation, naming=naming), cancellation)
    except _Missing as missing:
        if not may_be_stale:
            raise errors.UnknownTable(str(missing), missing.source) from None
    try:
        return _find(catalog, paths, survey(sources, cancellation, anew=True, naming=naming), cancellation)
    except _Missing as missing:
        raise errors.UnknownTable(str(missing), missing.source) from None


def tables_in(
    source: Source, paths: Sequence[Path], cancellation: Cancellation, borrow: Borrow | None = None
) -> list[Table]:
    """The tables that qualified names mean in their one source."""

    def found(*, anew: bool) -> list[Table]:
        contents = source.contents(cancellation, anew=anew, borrow=borrow, naming=[it[1] for it in paths if it[2:]])
        names = [_qualified(path, source, contents) for path in paths]
        return _existing(names, source.tables(names, cancellation, borrow))

    with contextlib.suppress(_Missing):
        return found(anew=False)
    try:
        return found(anew=True)
    except _Missing as missing:
        raise errors.ProgrammingError(str(missing), source.name) from None


def known_table(catalog: Catalog, path: Path) -> Table | None:
    """The table that a qualified name means, if its source need not be asked."""
    if (source := catalog.attached(path[0])) is None or (contents := source.reached) is None:
        return None
    return next(iter(source.known(best_spelled(path[-1], _matches(path, contents)))), None)


def survey(
    sources: Sequence[Source],
    cancellation: Cancellation,
    *,
    anew: bool = False,
    naming: Mapping[Source, Collection[str]] | None = None,
) -> Survey:
    """What each source holds, or why it cannot say. `naming` has schemas to look in even if they are not listed."""

    def ask(source: Source) -> Contents | errors.Error:
        try:
            return source.contents(cancellation, anew=anew, naming=(naming or {}).get(source, ()))
        except errors.Error as error:
            return error

    unlisted = [source for source in sources if anew or not source.is_listed]
    answers = dict(zip(unlisted, at_once(ask, unlisted), strict=True))
    cancellation.check()
    return {source: answers.get(source) or ask(source) for source in sources}


def _holders(catalog: Catalog, path: Path) -> list[Source]:
    if len(path) > 3:
        raise errors.ProgrammingError(f'"{".".join(path)}" has too many parts. Write source.schema.table.')
    return catalog.sources if len(path) == 1 else [catalog.source(path[0])]


def _find(catalog: Catalog, paths: Collection[Path], found: Survey, cancellation: Cancellation) -> dict[Path, Table]:
    def named(path: Path) -> TableName:
        if len(path) == 1:
            return _plain(path[0], catalog, found)
        source = catalog.source(path[0])
        return _qualified(path, source, found[source])

    names = {path: named(path) for path in paths}
    by_source: dict[Source, list[TableName]] = defaultdict(list)
    for name in names.values():
        by_source[catalog.source(name.source)].append(name)
    known = {source: source.known(wanted) for source, wanted in by_source.items()}
    for source in filter(known.get, known):
        catalog.remembered.setdefault(source, []).extend(known[source])
    undescribed = [source for source, wanted in by_source.items() if len(known[source]) < len(wanted)]
    answers = at_once(lambda source: source.tables(by_source[source], cancellation), undescribed)
    answers += [
        source.tables(wanted, cancellation) for source, wanted in by_source.items() if source not in undescribed
    ]
    tables = {name: table for answer in answers for name, table in answer.items()}
    for name, table in tables.items():
        catalog.found.setdefault(catalog.source(name.source), []).append(table)
    return dict(zip(names, _existing(names.values(), tables), strict=True))


def _existing(names: Collection[TableName], tables: Mapping[TableName, Table]) -> list[Table]:
    for name in names:
        if name not in tables:
            raise _Missing(f"{name} cannot be read: it is gone, or so is a table that it uses.", name.source)
    return [tables[name] for name in names]


def _matches(path: Path, contents: Contents) -> list[TableName]:
    if len(path) == 2:
        return contents.by_default(path[1])
    matches = contents.in_schema(path[1], path[-1])
    return [table for table in matches if table.schema == path[1]] or matches


def _qualified(path: Path, source: Source, contents: Contents | errors.Error) -> TableName:
    if isinstance(contents, errors.Error):
        raise contents
    namesakes, written = contents.tables.get(fold(path[-1]), ()), ".".join(path)
    if matches := best_spelled(path[-1], _matches(path, contents)):
        if len(matches) > 1:
            choices = errors.either(f'{table.source}.{table.schema}."{table.name}"' for table in sorted(matches))
            raise errors.ProgrammingError(f'"{written}" is ambiguous. Write {choices.replace("..", ".")}.', path[0])
        return matches[0]
    if len(path) == 3 and not source.allows(path[1]):
        hint = f' The "schemas" of source "{source.name}" do not include "{path[1]}".'
    else:
        hint = _write(map(contents.shortest, namesakes)) or _nearest(path[-1], [contents])
    raise _Missing(f'There is no table "{written}".{hint}', path[0])


def _plain(name: str, catalog: Catalog, found: Survey) -> TableName:
    listed = {source: contents for source, contents in found.items() if isinstance(contents, Contents)}
    prefixed = [source for source in found if fold(name).startswith(fold(source.name) + "_")]
    matches = {
        table: contents
        for source, contents in listed.items()
        for spelling in [name, *([name[len(source.name) + 1 :]] if source in prefixed else [])]
        for table in best_spelled(spelling, contents.by_default(spelling))
    }
    if len(matches) > 1:
        sources = {table.source for table in matches}
        if len(sources) == 1:
            choices = errors.either(f'{table.source}."{table.name}"' for table in sorted(matches))
            raise errors.ProgrammingError(f'"{name}" is ambiguous. Write {choices}.')
        count = "two" if len(sources) == 2 else len(sources)
        choices = _write(contents.shortest(table) for table, contents in matches.items())
        raise errors.ProgrammingError(f'"{name}" is in {count} sources.{choices}')
    # `shop_orders` names its source, so it does not matter if another source is down.
    names_source = any(fold(table.name) != fold(name) for table in matches)
    for source in () if names_source else (*prefixed, *found):
        if isinstance(error := found[source], errors.Error):
            example = next((contents.shortest(table) for table, contents in matches.items()), f"{source.name}.{name}")
            advice = f' It might hold "{name}", so name the table with its source, as in {example}.'
            raise type(error)(f"{error}{advice}" if len(found) > 1 else str(error), source.name)
    if matches:
        return next(iter(matches))
    elsewhere = (each.shortest(table) for each in listed.values() for table in each.tables.get(fold(name), ()))
    hint = _write(elsewhere) or errors.suggestion(name, catalog.own_names) or _nearest(name, listed.values())
    for source in prefixed:
        hint = hint or _nearest(name[len(source.name) + 1 :], [listed[source]])
    raise _Missing(f'There is no table "{name}".{hint}')


def _write(choices: Iterable[str]) -> str:
    listed = list(choices)
    return f" Write {errors.either(listed)}." if listed else ""


def _nearest(name: str, listed: Collection[Contents]) -> str:
    if reason := next((why for each in listed for other, why in each.left_out if fold(other) == fold(name)), None):
        return f" {reason}"
    qualified = {table.name: each.shortest(table) for each in listed for table in reversed(each.all_tables())}
    nearest = errors.nearest(name, qualified)
    return f' Did you mean "{qualified[nearest]}"?' if nearest else ""
