"""What the second time saves: opening a Keras file again, and a run after a small change."""

import json
import statistics
import sys
import tempfile
from collections.abc import Sequence

from benchmarks.cases import Case, keras_file
from benchmarks.processes import cost_of
from benchmarks.tables import QTQUANT, heading, line, ratio_text


def reopening(cases: Sequence[Case], rounds: int) -> None:
    heading("Keras file", "Opening it first", "A second time", "Ratio")
    for case in cases:
        command, first, second = [*QTQUANT, "inspect", keras_file(case.name)], [], []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as cache:
                first.append(cost_of(command, cache=cache).seconds)
                second.append(cost_of(command, cache=cache).seconds)
        line(case.name, _median(first), _median(second), ratio_text(second, first))


def reruns(cases: Sequence[Case], rounds: int) -> None:
    heading("Model", "Then, in the window", "First run", "That run", "Ratio", "Memory")
    for case in cases:
        command = [sys.executable, "-m", "benchmarks.window", "reruns", case.model, case.calibration]
        costs = [cost_of(command) for _ in range(rounds)]
        found = [json.loads(cost.output) for cost in costs]
        first, memory = [each.pop("first") for each in found], f"{max(cost.megabytes for cost in costs):.0f} MB"
        for change in found[0]:
            again = [each[change] for each in found]
            line(case.name, change, _median(first), _median(again), ratio_text(again, first), memory)


def _median(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):.1f} s"
