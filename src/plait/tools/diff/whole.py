"""Tells two tables from two whole sources, and compares every table of the latter."""

import contextlib
import functools
import tempfile
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from plait import errors
from plait.algebra.tables import Path, folded
from plait.cancellation import at_once
from plait.catalog.connection_state import schema_path
from plait.catalog.entries import name_parts
from plait.embedded import quote_name
from plait.engine.browsing import Browser, Relation, schema_of
from plait.engine.items import Header, Items
from plait.execution.instances import over_spill_limit
from plait.tools.context import ToolContext
from plait.tools.diff import rows
from plait.tools.diff.comparison import Operand, compare, is_name, operand
from plait.tools.diff.request import DiffReport, Request, Summary

_MAP = pa.map_(pa.string(), pa.string())
_SCHEMA = pa.schema((name, _MAP if type_.startswith("MAP") else pa.string()) for name, type_ in rows.SOURCE_COLUMNS)
Tables = dict[Path, Relation]
"""By their names within the source or schema that was asked for."""


def differences(request: Request, context: ToolContext, *, warns: bool) -> Items:
    """With `warns`, the remarks of the summaries are warnings too."""
    with contextlib.closing(_differences(request, context)) as items:
        for item in items:
            if warns and isinstance(item, Header) and isinstance(item.report, DiffReport):
                for summary in item.report.summaries:
                    for remark in summary.remarks():
                        context.warn(f"{summary.title}: {remark}")
            yield item


def _differences(request: Request, context: ToolContext) -> Items:
    written = request.left, request.right
    left, right = listed = at_once(lambda each: _tables(each, context), written)
    # A source of one file has the name of its table.
    is_table = [
        it is None or [*map(folded, it)] == [folded(name_parts(name))] for it, name in zip(listed, written, strict=True)
    ]
    if left is not None and right is not None and not all(is_table):
        yield from _of_sources(request, left, right, context)
    elif not all(is_table):
        source = written[is_table.index(False)]
        raise errors.ProgrammingError(
            f'"{source}" is a whole source, but "{written[is_table.index(True)]}" is not. '
            f"Name two sources, or a table such as {source}.NAME."
        )
    else:
        operands = at_once(lambda place: operand(written[place], place, context), range(2))
        yield from compare(request, operands, rows.of_table, context)


def _tables(written: str, context: ToolContext) -> Tables | None:
    """None unless the name is that of a source, or of one of its schemas and of no table."""
    path = name_parts(written) if is_name(written) else ()
    if len(path) not in (1, 2) or (source := context.runner.catalog.attached(path[0])) is None:
        return None
    contents = source.contents(context.cancellation)
    if path[1:] and contents.by_default(path[1]):
        return None
    problems: list[str | errors.Warning] = []

    def listed(browser: Browser) -> Tables | None:
        named = ".".join([source.name, *path[1:]])
        schemas = browser.schemas([named]) if path[1:] else browser.schemas_beside([named])
        found = browser.relations(schemas, columns=False)
        # Like a view, a partition has no rows that another table does not show.
        now = source.contents(context.cancellation)
        children = (it.name for it in source.known([*now.all_tables()]) if it.parent)
        parts = {(".".join(schema_of(name, now)), name.name) for name in children}
        found = [replace(it, is_view=True) if (it.schema, it.name) in parts else it for it in found]
        return {(*schema_path(it.schema)[len(path) :], it.name): it for it in found} if schemas else None

    tables = context.runner.browse(listed, context.cancellation, problems.append)
    if problems:
        raise errors.OperationalError(str(problems[0]), source.name)
    return tables


def _of_sources(request: Request, left: Tables, right: Tables, context: ToolContext) -> Items:
    """The rows wait in a file until every summary is there."""
    if request.key or request.columns is not None or request.where:
        raise errors.ProgrammingError("A key, columns and a condition are for two tables, not for whole sources.")
    if not (pairs := _paired(left, right)):
        raise errors.ProgrammingError(f'Neither "{request.left}" nor "{request.right}" has a table.')
    report, workspace = DiffReport(), context.runner.catalog.workspace
    with tempfile.TemporaryFile(dir=workspace.spill_directory) as file:
        with pa.ipc.new_stream(file, _SCHEMA) as writer:
            for name, relations in pairs:
                for batch in _of_table(request, name, relations, report, context):
                    writer.write(batch)
                    if workspace.spill_bytes is not None and file.tell() > workspace.spill_bytes:
                        raise over_spill_limit()
        file.seek(0)
        yield Header(rows.SOURCE_COLUMNS, _SCHEMA, report)
        yield from pa.ipc.open_stream(file)


def _paired(left: Tables, right: Tables) -> list[tuple[str, Sequence[Relation | None]]]:
    """Names match in any case, unless they also match exactly. A view counts only opposite a table."""
    others = {folded(name): name for name in right if name not in left}
    twins = {name: name if name in right else others.pop(folded(name), None) for name in left}
    pairs = {name: (left[name], right[twin] if twin else None) for name, twin in twins.items()}
    unmatched = {name: (None, right[name]) for name in right.keys() - twins.values()}
    every = sorted({**pairs, **unmatched}.items(), key=lambda pair: pair[0])
    return [(".".join(name), both) for name, both in every if any(it and not it.is_view for it in both)]


def _of_table(
    request: Request, name: str, relations: Sequence[Relation | None], report: DiffReport, context: ToolContext
) -> Items:
    """One table that cannot be read does not stop the others."""
    left, right = (it and f"{it.schema}.{it.name}" for it in relations)
    report.summaries.append(Summary(left or None, right or None))
    operands = [
        Operand(f"{it.schema}.{it.name}", ".".join(map(quote_name, (*schema_path(it.schema), it.name))), it.primary_key)
        for it in relations
        if it
    ]
    if len(operands) < 2:
        return
    try:
        with contextlib.closing(
            compare(request, operands, functools.partial(rows.of_source, table=name), context)
        ) as items:
            for item in items:
                if isinstance(item, Header) and isinstance(item.report, DiffReport):
                    report.summaries[-1:] = item.report.summaries
                    report.steps.extend(item.report.steps)
                elif isinstance(item, pa.RecordBatch):
                    yield item.cast(_SCHEMA)
    except errors.DatabaseError as error:
        context.cancellation.check()
        if isinstance(error, errors.Outage):
            raise
        report.summaries[-1].error = str(error)
