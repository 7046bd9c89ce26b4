"""The window's tables: its start, its stalls, and its memory in long use."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.models import long_model
from benchmarks.processes import interleaved
from benchmarks.tables import heading, line, output_of, ratio_text

EMPTY_WINDOW = "from PySide6.QtWidgets import *; import pyqtgraph; a = QApplication([]);"
EMPTY_WINDOW += "w = pyqtgraph.PlotWidget(); w.show(); a.processEvents()"


def responsiveness(cases: Sequence[Case], folder: Path) -> None:
    heading("The window", "Measured")
    start = [sys.executable, "-m", "benchmarks.start"]
    commands = {
        "empty": [sys.executable, "-c", f"{EMPTY_WINDOW}; import os; os._exit(0)"],
        "until it takes clicks and drops": [*start, "usable"],
        "until every page is built behind it": [*start, "loaded"],
    }
    costs = interleaved(commands, 7)
    for name in list(commands)[1:]:
        ratio = ratio_text(costs[name].by_round, costs["empty"].by_round)
        line(f"Start, {name}", f"{costs[name].seconds:.2f} s, {ratio} times an empty window")
    line("Longest stall between the two", f"{float(output_of(*start, 'loaded')):.0f} ms")
    for case in cases:
        stalls = json.loads(
            output_of(sys.executable, "-m", "benchmarks.window", "stalls", case.model, case.calibration)
        )
        for action, stall in stalls.items():
            line(f"Longest stall while {action}, {case.name}", f"{stall:.0f} ms")
    figures = json.loads(output_of(sys.executable, "-m", "benchmarks.window", "graph", long_model(5000, folder)[0]))
    line("5,000 nodes laid out", f"{figures['layout_seconds']:.1f} s")
    line("5,000 nodes panned, at the slowest zoom", f"{figures['frames_a_second']:.0f} frames a second")


def long_use(cases: Sequence[Case]) -> None:
    heading("Model", "After run", "The window", "Its workers", "Temporary files")
    for case in cases:
        found = json.loads(
            output_of(sys.executable, "-m", "benchmarks.window", "long_use", case.model, case.calibration)
        )
        for number in (5, 50):
            line(
                case.name,
                number,
                *(f"{found[f'{name} after {number}']:.1f} MB" for name in ("window", "workers", "files")),
            )
