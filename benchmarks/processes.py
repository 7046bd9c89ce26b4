"""Whole-process time and memory."""

import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    # The most that the process and all its children held at once.
    megabytes: float


def cost_of(command: Sequence[object]) -> Cost:
    with tempfile.TemporaryFile() as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log)
        while True:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = process.wait(0.03)
                break
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            raise RuntimeError(f"{command} failed: {log.read().decode(errors='replace')[-600:]}")
    return Cost(seconds, peak / 1e6)


def interleaved(commands: Mapping[str, Sequence[object]], rounds: int) -> dict[str, Cost]:
    """Each round runs every command once, so that a busy spell of the machine hits them all alike."""
    results = [{name: cost_of(command) for name, command in commands.items()} for _ in range(rounds)]
    return {
        name: Cost(statistics.median(one[name].seconds for one in results), max(one[name].megabytes for one in results))
        for name in commands
    }
