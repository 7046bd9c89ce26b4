"""Whole-process time and memory."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import psutil

_SECONDS_BETWEEN_LOOKS = 0.05


@dataclass(frozen=True)
class Cost:
    seconds: float
    # The most that the process and all its children held at once.
    megabytes: float
    output: str


@dataclass(frozen=True)
class Timing:
    by_round: list[float]
    megabytes: float

    @property
    def seconds(self) -> float:
        return statistics.median(self.by_round)


def cost_of(command: Sequence[object], *, cache: str = "off") -> Cost:
    """Without a folder for qtquant's `cache`, the run is cold."""
    environment = os.environ | {"QTQUANT_CACHE": cache}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+", errors="replace") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=log, env=environment)
        while True:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = process.wait(_SECONDS_BETWEEN_LOOKS)
                break
        seconds = time.perf_counter() - start
        output.seek(0)
        log.seek(0)
        if status:
            raise RuntimeError(f"{command} failed: {log.read()[-900:]}")
        return Cost(seconds, peak / 1e6, output.read())


def interleaved(commands: Mapping[str, Sequence[object]], rounds: int) -> dict[str, Timing]:
    """Each round runs every command once, so that a busy spell of the machine hits them all alike."""
    order, results = deque(commands), []
    for _ in range(rounds):
        results.append({name: cost_of(commands[name]) for name in order})
        order.rotate(len(order) // 2)
    return {
        name: Timing([one[name].seconds for one in results], max(one[name].megabytes for one in results))
        for name in commands
    }
