"""What the commands about concepts find out from the sources."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import pyarrow as pa

from plait import errors
from plait.algebra.tables import fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.concepts import short_path
from plait.engine.classes import Classes
from plait.engine.pipeline import Pipeline
from plait.frontends.concepts.graph import Graph
from plait.frontends.references import References
from plait.sources.session import Warn
from plait.tools.annotating import conflicts
from plait.tools.annotating.drafting import draft
from plait.tools.annotating.review import Remark, review
from plait.tools.annotating.trials import Trial, key_trials, link_trials


def draft_annotation(pipeline: Pipeline, name: str, cancellation: Cancellation) -> str:
    """`name` is a source, for its default schemas, or `source.schema`."""
    source_name, _, schema = name.partition(".")
    source = pipeline.catalog.source(source_name)
    contents = source.contents(cancellation, anew=True, naming=[schema] if schema else ())
    wanted = [fold(schema)] if schema else [*map(fold, contents.default_schemas)]
    names = [each for each in contents.all_tables() if fold(each.schema) in wanted]
    if not names:
        others = sorted({f"{source.name}.{each.schema}" for each in contents.all_tables()})
        hint = f" Name a schema: {errors.either(others)}." if others else ""
        raise errors.ProgrammingError(f'There are no tables in "{name}".{hint}', source.name)
    tables = source.tables(names, cancellation)
    by_path = {short_path(contents, each): table for each, table in tables.items()}
    return draft(source.name, by_path, pipeline.catalog.concepts.schema)


def comparisons(pipeline: Pipeline, concept: str, cancellation: Cancellation) -> list[conflicts.Comparison]:
    concepts = pipeline.catalog.concepts
    if fold(concept) not in concepts.schema.concepts:
        hint = errors.suggestion(concept, map(concepts.schema.spelling, concepts.schema.concepts))
        raise errors.ProgrammingError(f'There is no concept "{concept}".{hint or " See: plait concepts"}')
    return conflicts.comparisons(concepts.graph([concept], cancellation), fold(concept))


def check(pipeline: Pipeline, vocabulary: Sequence[str] | None, cancellation: Cancellation, warn: Warn) -> list[Remark]:
    catalog = pipeline.catalog
    graph = catalog.concepts.graph(None, cancellation)
    remarks = list(review(graph, catalog.concepts.rules, [each.name for each in catalog.sources], vocabulary))
    remarks += _tried(pipeline, key_trials(graph), cancellation, warn)
    remarks += _review_links(catalog.for_one_query(), graph, cancellation)
    remarks += (each._replace(is_error=False) for each in _tried(pipeline, link_trials(graph), cancellation, warn))
    cancellation.check()
    return list(dict.fromkeys(remarks))


def _review_links(catalog: Catalog, graph: Graph, cancellation: Cancellation) -> Iterator[Remark]:
    """A link without a fault gets a remark without a text."""
    references = References(catalog.links, Classes(catalog, cancellation))
    for link in catalog.links:
        try:
            references.declared(link)
        except errors.Error as error:
            yield Remark(str(error), subject=f"link {link}")
        else:
            yield Remark(str(graph.linked.left_out.get(link, "")), is_error=False, subject=f"link {link}")


def _tried(pipeline: Pipeline, trials: Iterator[Trial], cancellation: Cancellation, warn: Warn) -> Iterator[Remark]:
    for sql, complaint in trials:
        try:
            with closing(pipeline.rows(sql, None, cancellation, warn)) as items:
                found = [value for it in items if isinstance(it, pa.RecordBatch) for value in it.column(0).to_pylist()]
        except errors.Error as error:
            yield Remark(str(error))
        else:
            yield from (Remark(complaint(value)) for value in found)
