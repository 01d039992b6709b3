"""`plait serve`: a federation behind PostgreSQL's protocol."""
