"""The order of the parts, the keys that travel between them, and the choices that cost least."""
