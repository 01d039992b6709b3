"""Translates a conceptual query into ordinary SQL over the tables of sources. No I/O.

A *site* is one table with its annotation. A *holding* is the objects of one concept in one site. Equal keys mean the
same object within a *key space*. A *population* is the holdings whose objects can be matched: those of one key space,
or of several that identity tables pair. A *role* is one use of a concept in a query. A *cut* is a condition that can
filter objects before their rows are merged.
"""
