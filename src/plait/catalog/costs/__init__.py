"""What work costs in each source: declared, learned from fetches, or measured by `plait calibrate`."""
