"""What the commands about concepts find out from the sources."""

from collections.abc import Iterator
from pathlib import Path

from plait import errors
from plait.algebra.tables import fold
from plait.catalog.concepts import short_path
from plait.catalog.documents import file_text
from plait.engine.classes import Classes
from plait.explain.diagrams.schema import schema_diagram
from plait.explain.svg.drawing import draw
from plait.frontends.concepts.graph import Graph
from plait.frontends.links import DeclaredReference
from plait.frontends.references import References
from plait.tools.annotating import conflicts
from plait.tools.annotating.data_checks import DataCheck, key_checks, link_checks
from plait.tools.annotating.drafting import draft
from plait.tools.annotating.review import review
from plait.tools.context import ToolContext
from plait.tools.verdicts import Remark, Verdict
from plait.wording import counted


def attributes(context: ToolContext) -> dict[str, list[str]]:
    """The columns that hold each attribute."""
    if not (found := context.runner.catalog.concepts.schema.attributes()):
        raise errors.ProgrammingError('No source has "annotations". Draft them with: plait annotate SOURCE')
    return {name: [*map(str, places)] for name, places in found.items()}


def schema_picture(context: ToolContext) -> str:
    """Asks the annotated sources for their keys. A source that cannot be reached is drawn from its annotation alone."""
    attributes(context)  # Raises if there is nothing to draw.
    return draw(schema_diagram(context.runner.catalog.concepts.graph(None, context.cancellation)))


def draft_annotation(context: ToolContext, name: str) -> str:
    """`name` is a source, for its default schemas, or `source.schema`."""
    runner, cancellation, _ = context
    source_name, _, schema = name.partition(".")
    source = runner.catalog.source(source_name)
    contents = source.contents(cancellation, anew=True, naming=[schema] if schema else ())
    wanted = [fold(schema)] if schema else [*map(fold, contents.default_schemas)]
    names = [each for each in contents.all_tables() if fold(each.schema) in wanted]
    if not names:
        others = sorted({f"{source.name}.{each.schema}" for each in contents.all_tables()})
        hint = f" Name a schema: {errors.either(others)}." if others else ""
        raise errors.ProgrammingError(f'There are no tables in "{name}".{hint}', source.name)
    tables = source.tables(names, cancellation)
    by_path = {short_path(contents, each): table for each, table in tables.items()}
    return draft(source.name, by_path, runner.catalog.concepts.schema)


def comparisons(context: ToolContext, concept: str) -> list[conflicts.Comparison]:
    concepts = context.runner.catalog.concepts
    if fold(concept) not in concepts.schema.concepts:
        hint = errors.suggestion(concept, map(concepts.schema.spelling, concepts.schema.concepts))
        raise errors.ProgrammingError(f'There is no concept "{concept}".{hint or " See: plait concepts"}')
    return conflicts.comparisons(concepts.graph([concept], context.cancellation), fold(concept))


def check(context: ToolContext, vocabulary: Path | None) -> list[Verdict]:
    """Checks the annotations and the links. `vocabulary` is a file of the agreed terms."""
    catalog, terms = context.runner.catalog, None if vocabulary is None else _terms(vocabulary)
    graph = catalog.concepts.graph(None, context.cancellation)
    remarks = list(review(graph, catalog.concepts.rules, [each.name for each in catalog.sources], terms))
    remarks += _run_checks(context, key_checks(graph))
    references = References(catalog.links, Classes(catalog.for_one_query(), context.cancellation))
    of_links = [Verdict(f"link {link}", _link_remarks(link, references, graph)) for link in catalog.links]
    remarks += (each._replace(is_error=False) for each in _run_checks(context, link_checks(graph)))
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
    return [Remark(str(reason), is_error=False)] if (reason := graph.linked.left_out.get(link)) else []


def _run_checks(context: ToolContext, checks: Iterator[DataCheck]) -> Iterator[Remark]:
    for sql, complaint in checks:
        try:
            yield from (Remark(complaint(value)) for value in context.first_column(sql))
        except errors.Error as error:
            yield Remark(str(error))
