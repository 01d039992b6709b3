"""What work costs in each source: declared, learned from fetches, or saved by `plait calibrate`."""
