"""How a long job reports to whoever started it, and how it is stopped."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


class Stopped(BaseException):
    """Raised inside a job to end it. Like KeyboardInterrupt, it passes `except Exception`."""


class Progress:
    """Ignores everything. The command line and the worker override what they show."""

    # Whether it has a use for what is posted. A step holds a whole model, which a worker need not send otherwise.
    is_live = False

    def begin(self, task: str) -> None:
        """A new task starts, and the previous one is over."""

    def advance(self, done: int, total: int) -> None:
        """Part of the task is done. Raises `Stopped` once the user has asked to stop."""

    def check(self) -> None:
        """Only raises `Stopped` if the user has asked to stop."""

    def plot(self, **values: float) -> None:
        """One more point on each of the task's live curves."""

    def post(self, event: object) -> None:
        """Something for a live view, such as the step that a pass has just made."""

    def carry_on(self) -> None:
        """The job caught `Stopped` and is finishing with what it has; stop raising it."""

    def each(self, items: Sequence[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            self.advance(done, len(items))
            yield item
        self.advance(len(items), len(items))


SILENT = Progress()
