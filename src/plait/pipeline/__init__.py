"""Takes a statement through the four steps, asking the catalog on the way."""
