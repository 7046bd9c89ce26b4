"""The pages in the middle of the window."""

from enum import IntEnum


class Page(IntEnum):
    """A value is the position of the page's tab."""

    GRAPH = 0
    COMPARE = 1
    LAYERS = 2
    SAMPLES = 3

    @property
    def title(self) -> str:
        return self.name.capitalize()

    @property
    def command(self) -> str:
        """The name of the command that shows this page."""
        return f"show_{self.name.lower()}"
