"""What the parts of the benchmark share: running a tool, timing files, and printing a table."""

import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtquant.backends.interpreter import Interpreter

QTQUANT = sys.executable, "-m", "qtquant"


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def heading(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")


def line(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ratio_text(times: Sequence[float], others: Sequence[float]) -> str:
    """The median of the rounds' own ratios, and their spread."""
    ratios = [one / other for one, other in zip(times, others, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def latencies(paths: dict[str, Path], runs: int = 200) -> dict[str, float]:
    """In milliseconds, taking turns."""
    sessions = {name: Interpreter(path.read_bytes()) for name, path in paths.items()}
    seconds: dict[str, list[float]] = {name: [] for name in paths}
    for _ in range(runs):
        for name, interpreter in sessions.items():
            interpreter.feed([np.zeros(details["shape"], details["dtype"]) for details in interpreter.inputs])
            start = time.perf_counter()
            interpreter.invoke()
            seconds[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(values) for name, values in seconds.items()}
