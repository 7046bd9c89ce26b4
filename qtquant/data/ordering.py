"""The order in which people expect names."""

import re

# Longer runs of digits count as several numbers, which keeps `int` within its limit on digits.
_NUMBER = re.compile(r"([0-9]{1,18})")


def natural_key(name: str) -> list[tuple[int, int | str]]:
    """A sort key that puts "2" before "10"."""
    return [(0, int(part)) if _NUMBER.fullmatch(part) else (1, part) for part in _NUMBER.split(name)]
