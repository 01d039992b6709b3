"""The typed tables, expressions and queries in which the planner and the sources talk to each other."""
