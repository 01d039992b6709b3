"""Values in the text and binary forms of PostgreSQL."""
