"""The picture of a federation's global schema."""

from plait.explain.diagrams.schema import schema_diagram
from plait.explain.svg.drawing import draw
from plait.tools.annotate import attributes
from plait.tools.context import ToolContext


def schema_picture(context: ToolContext) -> str:
    """Asks the annotated sources for their keys. A source that cannot be reached is drawn from its annotation alone."""
    attributes(context)  # Raises if there is nothing to draw.
    return draw(schema_diagram(context.runner.catalog.concepts.graph(None, context.cancellation)))
