"""Which work goes to which source: the parts of a query, under given choices."""
