"""The pages in the middle of the window."""

from enum import IntEnum


class Page(IntEnum):
    """A value is the position of the page's tab."""

    START = 0
    GRAPH = 1
    SUMMARY = 2
    LAYERS = 3
    SAMPLES = 4
    RUNS = 5

    @property
    def title(self) -> str:
        return self.name.capitalize()

    @property
    def shortcut(self) -> str:
        return "Alt+Home" if self is Page.START else f"Ctrl+{self.value}"

    @property
    def command(self) -> str:
        """The name of the command that shows this page."""
        return f"show_{self.name.lower()}"
