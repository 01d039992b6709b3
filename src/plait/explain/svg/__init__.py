"""Draws diagrams of boxes and arrows as SVG. It knows nothing of plans or concepts."""
