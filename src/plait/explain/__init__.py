"""A plan as text or as a picture."""
