"""Tables that are the union of fragments: which of those a query needs, and what each is asked."""
