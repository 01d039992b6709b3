"""The OPM language: finding its queries in a statement, and parsing them."""
