"""What exists: the federation file, its settings, and the tables of its sources."""
