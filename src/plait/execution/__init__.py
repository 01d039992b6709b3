"""Step 4, execute: a plan to a stream of Arrow batches."""
