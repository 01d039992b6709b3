"""What the commands other than `query` find out about a federation."""
