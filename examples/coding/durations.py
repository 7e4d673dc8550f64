"""Parses durations such as 1h30m."""

import re

SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}


def parse_duration(text: str) -> int:
    """Returns the number of seconds in text."""
    if not re.fullmatch(r"(\d+[hms])+", text):
        raise ValueError(f"invalid duration {text!r}")
    seconds = 0
    for count, unit in re.findall(r"(\d+)([hms])", text):
        seconds = int(count) * SECONDS_PER_UNIT[unit]
    return seconds
