"""The picture of a federation's global schema."""

from plait import errors
from plait.cancellation import Cancellation
from plait.engine.pipeline import Pipeline
from plait.explain.diagrams.schema import schema_diagram
from plait.explain.svg.drawing import draw


def schema_picture(pipeline: Pipeline, cancellation: Cancellation) -> str:
    """The annotated sources are asked for their keys. One that cannot be is drawn from its annotation alone."""
    concepts = pipeline.catalog.concepts
    if not concepts.schema.concepts:
        raise errors.ProgrammingError('No source has "annotations". Draft them with: plait annotate SOURCE')
    return draw(schema_diagram(concepts.graph(None, cancellation)))
