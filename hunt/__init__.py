"""Hunts for wrong answers with generated federations and queries. See docs/trust.md."""
