"""The names that the user may give a run."""

import re
from collections.abc import Sequence
from dataclasses import replace

from qtquant.measure.run import Run


def renamed(run: Run, name: str) -> Run:
    """No name, or the one that it was made with, gives it that back."""
    unnamed = replace(run, given_name="")
    return unnamed if name == unnamed.name else replace(run, given_name=name)


def name_refusal(run: Run, name: str, runs: Sequence[Run]) -> str:
    """Why it could not be told from the other models under that name. Empty if it could."""
    if name == "Original":
        return "That is the original's name."
    if any(other.id != run.id and other.name == name for other in runs):
        return "Another run has that name."
    # That run may be yet to come.
    numbered = re.match(r"Run ([0-9]+)(:|$)", name)
    if numbered and numbered[1] != str(run.id):
        return "That is another run's number."
    return ""
