"""Runs a plan on the workers of a Dask cluster. Only a connection that has a cluster imports this package."""
