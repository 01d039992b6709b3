"""What `plait tables` and `plait check` find out about a federation."""

from collections.abc import Callable
from functools import partial

from plait import errors
from plait.algebra.tables import fold
from plait.cancellation import Cancellation, at_once
from plait.catalog.fragment_file import DeclaredTable
from plait.catalog.lookup import survey
from plait.catalog.source import Contents, Source, override_keys
from plait.embedded import quote_name
from plait.tools.context import ToolContext
from plait.tools.fragment_checks import problems
from plait.tools.pushdown_checks import compare_pushdown
from plait.tools.verdicts import Remark, Verdict
from plait.wording import counted

_Findings = tuple[list[str], str]
"""What is wrong with a subject, and the summary to give if nothing is."""


def list_tables(context: ToolContext) -> tuple[list[str], list[errors.Error]]:
    """The shortest name of each table and view, and the errors of the sources that could not be listed."""
    catalog = context.runner.catalog
    found = survey(catalog.sources, context.cancellation, anew=True).values()
    names = [each.shortest(table) for each in found if isinstance(each, Contents) for table in each.all_tables()]
    return [*names, *catalog.own_names], [each for each in found if isinstance(each, errors.Error)]


def check(context: ToolContext, reads_data: bool) -> list[Verdict]:
    """Checks the sources, the views and the fragmented tables."""
    runner, cancellation, warn = context

    def of_source(source: Source) -> _Findings:
        faults, summary = _check_source(source, contents := found[source], cancellation)
        assert isinstance(contents, Contents)
        if not (tier := contents.dialect.tier):
            return faults, summary
        if not reads_data:
            return faults, f"{summary}, {tier}"
        compared, differences = compare_pushdown(context, source, contents)
        return faults + differences, f"{summary}, {tier}, {counted(compared, 'comparison')} with whole tables"

    def of_view(view: str) -> _Findings:
        columns = runner.columns(f"FROM {quote_name(view)}", cancellation, warn)
        return [], f"ok, {counted(len(columns), 'column')}" if columns else "ok"

    def of_table(table: DeclaredTable) -> _Findings:
        faults = list(dict.fromkeys(problems(context, table, reads_data)))
        return faults, f"ok, {counted(len(table.fragments), 'fragment')}"

    found = survey(runner.catalog.sources, cancellation, anew=True)
    verdicts = [
        *at_once(lambda it: _verdict(it.name, partial(of_source, it)), list(found)),
        *(_verdict(f"view {view}", partial(of_view, view)) for view in sorted(runner.catalog.views)),
        *(_verdict(f"table {it.name}", partial(of_table, it)) for _, it in sorted(runner.catalog.fragmented.items())),
    ]
    cancellation.check()
    return verdicts


def _verdict(subject: str, examine: Callable[[], _Findings]) -> Verdict:
    try:
        faults, success = examine()
    except errors.Error as error:
        return Verdict(subject, [Remark(str(error))])
    return Verdict(subject, [*map(Remark, faults)], success)


def _check_source(source: Source, contents: Contents | errors.Error, cancellation: Cancellation) -> _Findings:
    if isinstance(contents, errors.Error):
        raise contents
    names = contents.all_tables()
    # A key of `types` may be about a schema that is not listed.
    typed = {key.split(".")[0] for key in source.config.types if key.count(".") > 1}
    others = source.contents(cancellation, naming=typed).all_tables()
    described = [*names, *(each for each in others if fold(each.schema) in map(fold, typed))]
    tables = source.tables(described, cancellation) if described else {}
    keys = [key for table in tables.values() for column in table.columns for key in override_keys(table.name, column)]
    # A key may go on to name a field within its column.
    faults = [
        f'"types" of source "{source.name}" names "{key}", which is no column.{errors.suggestion(key, keys)}'
        for key in source.config.types
        if not f"{fold(key)}.".startswith(tuple(f"{it}." for it in keys))
    ]
    why = "which does not exist or holds no table that its login may read"
    missing = [name for name in source.config.schemas if fold(name) not in map(fold, contents.schemas)]
    faults += [f'"schemas" of source "{source.name}" names "{name}", {why}.' for name in missing]
    return faults, f"ok, {counted(len(names), 'table')}"
