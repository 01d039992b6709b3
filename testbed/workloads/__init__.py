"""What every workload shares: tables as CSV files, their loading into sources, and the check of answers."""
