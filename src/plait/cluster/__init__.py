"""Runs a plan on the workers of a Dask cluster. Only a connection that has a cluster imports this package.

On the client, `cluster` knows the `members`, plans with a `remote_source` for each of their sources, and gives those
their `homes`. An `attempt` then sends the `assignments` as `orders` through the `scheduler_client`.

On a worker, the `plugin` sets up a `site` with the sources, and a `service` that runs the clients' `jobs`.

Every place, the client too, does its part in a `part_run`. Rows go from its `outlet` to another's `inbox`.
"""
