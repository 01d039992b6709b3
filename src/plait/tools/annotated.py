"""What the commands about concepts find out from the sources."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from plait import errors
from plait.algebra.tables import TableName, fold
from plait.cancellation import Cancellation
from plait.catalog.concepts import short_path
from plait.catalog.documents import file_text
from plait.catalog.lookup import survey
from plait.catalog.source import Contents, Source
from plait.engine.classes import Classes
from plait.explain.diagrams.schema import schema_diagram
from plait.explain.svg.drawing import draw
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.schema import Schema
from plait.frontends.links import DeclaredReference
from plait.frontends.references import References
from plait.tools.annotating import conflicts
from plait.tools.annotating.data_checks import DataCheck, key_checks, link_checks
from plait.tools.annotating.drafting import Draft, Found, drafts
from plait.tools.annotating.review import review
from plait.tools.annotating.samples import Sampler
from plait.tools.context import ToolContext
from plait.tools.verdicts import Remark, Severity, Verdict
from plait.wording import counted


class Definition(NamedTuple):
    name: str
    meaning: str
    """The columns that hold an attribute, or a metric's expression. A concept has neither."""
    description: str


def glossary(context: ToolContext) -> list[Definition]:
    if not (schema := context.runner.catalog.concepts.schema).concepts:
        raise errors.ProgrammingError('No source has "annotations". Draft them with: plait annotate')
    return terms_of(schema)


def terms_of(schema: Schema) -> list[Definition]:
    """Each concept that has a description, before its attributes, and at the end the metrics."""
    found = {}
    for name, places in schema.attributes().items():
        concept, _, attribute = name.partition(".")
        if description := schema.description(fold(concept)):
            found[concept] = Definition(concept, "", description)
        found[name] = Definition(name, ", ".join(map(str, places)), schema.description(fold(concept), fold(attribute)))
    metrics = (each for _, (each, *_) in sorted(schema.metrics.items()))
    return [*found.values(), *(Definition(it.name, f"= {it.value}", it.description) for it in metrics)]


def schema_picture(context: ToolContext) -> str:
    """Asks the annotated sources for their keys. A source that cannot be reached is drawn from its annotation alone."""
    glossary(context)  # Raises if there is nothing to draw.
    return draw(schema_diagram(context.runner.catalog.concepts.graph(None, context.cancellation)))


def draft_annotation(context: ToolContext, name: str) -> str:
    """`name` is a source, for its default schemas, or `source.schema`."""
    runner, cancellation, warn = context
    source_name, _, schema = name.partition(".")
    source = runner.catalog.source(source_name)
    contents = source.contents(cancellation, anew=True, naming=[schema] if schema else ())
    wanted = [fold(schema)] if schema else [*map(fold, contents.default_schemas)]
    names = [each for each in contents.all_tables() if fold(each.schema) in wanted]
    if not names:
        others = sorted({f"{source.name}.{each.schema}" for each in contents.all_tables()})
        hint = f" Name a schema: {errors.either(others)}." if others else ""
        raise errors.ProgrammingError(f'There are no tables in "{name}".{hint}', source.name)
    found, graph = _found(source, contents, names, cancellation), runner.catalog.concepts.graph(None, cancellation)
    for other in graph.unreachable:
        warn(f'Source "{other}" cannot be reached, so the draft neither uses its terms nor refers to it.')
    return drafts({source.name: found}, graph, Sampler(context), names_scopes=False)[0][source.name].text


def draft_all(context: ToolContext, patterns: Mapping[str, str]) -> tuple[dict[str, Draft], list[str]]:
    """Drafts of the sources without annotations, and remarks for the user.

    `patterns` has the pattern of each source that `each` declares, by folded name. One source stands for its pattern.
    Every source must answer, since the references to a missing one would never be proposed.
    """
    runner, cancellation, _ = context
    wanted = [each for each in runner.catalog.sources if each.annotation is None]
    wanted = list({patterns.get(fold(each.name), each.name): each for each in reversed(wanted)}.values())[::-1]
    if not wanted:
        return {}, ["Every source has annotations."]
    graph, found = runner.catalog.concepts.graph(None, cancellation), {}
    for error in graph.unreachable.values():
        raise error
    for source, contents in survey(wanted, cancellation, anew=True).items():
        if isinstance(contents, errors.Error):
            raise contents
        tables = _found(source, contents, contents.all_tables(), cancellation)
        found[source.name] = replace(tables, is_pattern=fold(source.name) in patterns)
    written, additions = drafts(found, graph, Sampler(context), names_scopes=True)
    empty = [f'Source "{name}" has no table to annotate.' for name, draft in written.items() if not draft.outlines]
    return {name: draft for name, draft in written.items() if draft.outlines}, [*empty, *additions]


def _found(source: Source, contents: Contents, names: list[TableName], cancellation: Cancellation) -> Found:
    """One damaged file, or one broken view, does not keep the other tables from being drafted."""
    try:
        tables = source.tables(names, cancellation)
    except errors.Error:
        tables = {}
        for name in names:
            cancellation.check()
            with contextlib.suppress(errors.Error):
                tables |= source.tables([name], cancellation)
        if not tables:
            raise
    unread = [".".join(short_path(contents, each)) for each in names if each not in tables]
    return Found({short_path(contents, each): table for each, table in tables.items()}, unread)


def comparisons(context: ToolContext, concept: str) -> list[conflicts.Comparison]:
    concepts = context.runner.catalog.concepts
    if fold(concept) not in concepts.schema.concepts:
        hint = errors.suggestion(concept, map(concepts.schema.spelling, concepts.schema.concepts))
        raise errors.ProgrammingError(f'There is no concept "{concept}".{hint or " See: plait concepts"}')
    return conflicts.comparisons(concepts.graph([concept], context.cancellation), fold(concept), context)


def check(context: ToolContext, vocabulary: Path | None) -> list[Verdict]:
    """Checks the annotations and the links. `vocabulary` is a file of the agreed terms."""
    catalog, terms = context.runner.catalog, None if vocabulary is None else _terms(vocabulary)
    graph = catalog.concepts.graph(None, context.cancellation)
    remarks = list(review(graph, catalog.concepts.rules, [each.name for each in catalog.sources], terms))
    remarks += _run_checks(context, key_checks(graph))
    references = References(catalog.links, Classes(catalog.for_one_query(), context.cancellation))
    of_links = [Verdict(f"link {link}", _link_remarks(link, references, graph)) for link in catalog.links]
    remarks += (each._replace(severity=Severity.WARNING) for each in _run_checks(context, link_checks(graph)))
    context.cancellation.check()
    count = len(catalog.concepts.schema.attributes())
    success = f"ok, {counted(count, 'attribute')}" if count else ""
    return [Verdict("annotations", list(dict.fromkeys(remarks)), success), *of_links]


def _terms(file: Path) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in file_text(file, "vocabulary").splitlines())
    return list(filter(None, lines))


def _link_remarks(link: DeclaredReference, references: References, graph: Graph) -> list[Remark]:
    try:
        references.declared(link)
    except errors.Error as error:
        return [Remark(str(error))]
    return [Remark(str(reason), Severity.WARNING)] if (reason := graph.linked.left_out.get(link)) else []


def _run_checks(context: ToolContext, checks: Iterator[DataCheck]) -> Iterator[Remark]:
    for sql, complaint in checks:
        try:
            yield from (Remark(complaint(value)) for value in context.first_column(sql))
        except errors.Error as error:
            yield Remark(str(error))
