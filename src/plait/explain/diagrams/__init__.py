"""A query at each stage of its planning, as a diagram: parsed, initial and final."""
