"""TPC-H and a star schema across live databases: Plait beside its peers. Run `python -m bench --help`."""
