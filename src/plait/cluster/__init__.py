"""Runs a plan as tasks of a Dask cluster. Only a connection that has a cluster imports this package.

On the client, `cluster` plans with a `remote_source` for each source of its `members`, and gives those their `homes`.
An `attempt` then submits the steps as `tasks`. On a worker, the `plugin` keeps a `site`, where each query has a `part`.
"""
