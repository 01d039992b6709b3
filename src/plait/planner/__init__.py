"""Step 3, plan: a bound tree and estimates to a `Plan`. No I/O, and no knowledge of any kind of database."""
