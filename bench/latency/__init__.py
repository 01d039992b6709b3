"""What Plait adds to small, repeated and first queries, beside the plain drivers: `python -m bench.latency`."""
