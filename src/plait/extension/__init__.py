"""For packages that add a kind of source: what they implement, and the suite that checks it."""

from plait.extension.conformance import check_conformance
from plait.sources.readers.protocol import Description, Entry, Filter, Reader, Reference

__all__ = ["Description", "Entry", "Filter", "Reader", "Reference", "check_conformance"]
