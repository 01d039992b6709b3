"""What `plait tables` and `plait check` find out about a federation."""

from collections.abc import Iterator

from plait import errors
from plait.algebra.tables import fold
from plait.cancellation import Cancellation, at_once
from plait.catalog.lookup import survey
from plait.catalog.source import Contents, Source, override_keys
from plait.embedded import quote_name
from plait.engine.pipeline import Pipeline
from plait.sources.session import Warn
from plait.tools.fragment_checks import problems
from plait.wording import counted

Listed = tuple[str, list[str], errors.Error | None]
"""A source, the names of its tables, and why there are none."""
Finding = tuple[str, str | None, str]
"""A source, view or table, what is wrong with it, and otherwise a summary."""


def list_tables(pipeline: Pipeline, cancellation: Cancellation) -> list[Listed]:
    listed: list[Listed] = []
    for source, contents in survey(pipeline.catalog.sources, cancellation, anew=True).items():
        if isinstance(contents, errors.Error):
            listed.append((source.name, [], contents))
        else:
            listed.append((source.name, [*map(contents.shortest, contents.all_tables())], None))
    return [*listed, ("", pipeline.catalog.own_names, None)]


def check(pipeline: Pipeline, reads_data: bool, cancellation: Cancellation, warn: Warn) -> list[Finding]:
    found = survey(pipeline.catalog.sources, cancellation, anew=True)
    checked = at_once(lambda source: list(_check_source(source, found[source], cancellation)), list(found))
    findings = [finding for each in checked for finding in each]
    for view in sorted(pipeline.catalog.views):
        try:
            columns = pipeline.columns(f"FROM {quote_name(view)}", cancellation, warn)
            findings.append((f"view {view}", None, f"ok, {counted(len(columns), 'column')}" if columns else "ok"))
        except errors.Error as error:
            findings.append((f"view {view}", str(error), ""))
    for _, table in sorted(pipeline.catalog.fragmented.items()):
        try:
            faults = list(dict.fromkeys(problems(table, pipeline, reads_data, cancellation, warn)))
        except errors.Error as error:
            faults = [str(error)]
        subject, summary = f"table {table.name}", f"ok, {counted(len(table.fragments), 'fragment')}"
        findings += [(subject, fault, "") for fault in faults] or [(subject, None, summary)]
    cancellation.check()
    return findings


def _check_source(source: Source, contents: Contents | errors.Error, cancellation: Cancellation) -> Iterator[Finding]:
    try:
        if isinstance(contents, errors.Error):
            raise contents
        names = contents.all_tables()
        # A key of `types` may be about a schema that is not listed.
        typed = {key.split(".")[0] for key in source.config.types if key.count(".") > 1}
        others = source.contents(cancellation, naming=typed).all_tables()
        described = [*names, *(each for each in others if fold(each.schema) in map(fold, typed))]
        tables = source.tables(described, cancellation) if described else {}
    except errors.Error as error:
        yield source.name, str(error), ""
        return
    keys = [key for table in tables.values() for column in table.columns for key in override_keys(table.name, column)]
    # A key may go on to a field within its column.
    unknown = [key for key in source.config.types if not f"{fold(key)}.".startswith(tuple(f"{it}." for it in keys))]
    for key in unknown:
        yield (
            source.name,
            f'"types" of source "{source.name}" names "{key}", which is no column.{errors.suggestion(key, keys)}',
            "",
        )
    missing = [name for name in source.config.schemas if fold(name) not in map(fold, contents.schemas)]
    for name in missing:
        why = "which does not exist or holds no table that its login may read"
        yield source.name, f'"schemas" of source "{source.name}" names "{name}", {why}.', ""
    if not unknown and not missing:
        yield source.name, None, f"ok, {counted(len(names), 'table')}"
