"""Workloads across live databases: Plait beside its peers. Run `python -m bench --help`."""
