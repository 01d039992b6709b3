"""Writes an OPM query as SQL."""

import re

CLASS_COLON = re.compile(r':(?<=[\w`]:)(?:[^\W\d]|[`"])')
"""The colon of `Source:Class`. Neither a cast nor a time of day has one, so most SQL never loads the OPM parser."""
