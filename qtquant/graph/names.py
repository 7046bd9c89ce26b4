"""Unique names."""

from collections.abc import Iterable


class Names:
    """Hands out each name once, and numbers the later requests for it."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._repeats = dict.fromkeys(taken, 1)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._repeats:
            self._repeats[wanted] += 1
            name = f"{wanted}#{self._repeats[wanted]}"
        self._repeats[name] = 1
        return name
