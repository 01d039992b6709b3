"""Sets up the workers of an existing Dask cluster: `client.register_plugin(Plugin("federation.toml", near="shop"))`."""

from plait.cluster.plugin import Plugin

__all__ = ["Plugin"]
