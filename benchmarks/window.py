"""The window's figures, as JSON.

python -m benchmarks.window stalls MODEL DATA | graph MODEL | long_use MODEL DATA
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import psutil
from PySide6.QtCore import QEventLoop, QPointF, QSettings, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from qtquant.gui.window import Window
from qtquant.gui.workbench import Workbench
from qtquant.workspace.document import Change

_FRAMES = 60
_RUNS, _SETTLED_AFTER = 50, 5


def longest_stall(bench: Workbench, action: Callable[[], object]) -> float:
    """In milliseconds: the longest gap between ticks of a timer, from the action until all is idle again."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer), [time.perf_counter()]

    def tick() -> None:
        ticks.append(time.perf_counter())
        if len(ticks) > 20 and not (bench.runner.busy or bench.viewer.busy):
            loop.quit()

    timer.timeout.connect(tick)
    timer.start()
    QTimer.singleShot(0, action)
    loop.exec()
    timer.stop()
    if bench.window.banner.isVisible() and bench.window.banner.is_error:
        raise RuntimeError(bench.window.banner.message.text())
    return 1000 * max(later - earlier for earlier, later in pairwise(ticks))


def stalls(bench: Workbench, model: Path, data: Path) -> dict[str, float]:
    found = {
        "loading": longest_stall(bench, lambda: bench.files.open(model, data)),
        "running": longest_stall(bench, bench.run),
    }
    assert bench.document.current is not None
    layers = bench.document.current.layers
    found["selecting"] = max(
        longest_stall(bench, lambda name=layer.name: bench.document.select([(name,)])) for layer in layers
    )
    return found


def graph(bench: Workbench, model: Path) -> dict[str, float]:
    opened: list[float] = []
    bench.document.listen(lambda: opened.append(time.perf_counter()), Change.SOURCE)
    longest_stall(bench, lambda: bench.files.open(model))
    seconds, canvas, rates = time.perf_counter() - opened[0], bench.graphs.canvases[0], []
    for zoom in (1, 0.4, 0.1, 0.01, 0.001):
        start = time.perf_counter()
        for frame in range(_FRAMES):
            canvas.look(QPointF(canvas.anchor.x(), 40 * frame), zoom)
            canvas.repaint()
        rates.append(_FRAMES / (time.perf_counter() - start))
    return {"layout_seconds": seconds, "frames_a_second": min(rates)}


def long_use(bench: Workbench, model: Path, data: Path) -> dict[str, float]:
    """Runs that all differ are each looked at and deleted. The temporary folder must be ours alone."""
    document, found = bench.document, {}
    longest_stall(bench, lambda: bench.files.open(model, data))
    for number in range(1, _RUNS + 1):
        document.set_recipe(document.with_preset("int8-fast").with_values({"compress.sparsity": number / 100}))
        longest_stall(bench, bench.run)
        assert document.current is not None
        largest = max(document.current.layers, key=lambda layer: layer.bytes)
        longest_stall(bench, lambda name=largest.name: document.select([(name,)]))
        longest_stall(bench, lambda: document.delete(document.current))
        if number in (_SETTLED_AFTER, _RUNS):
            # The store is tidied once the window has been idle for a moment.
            QTest.qWait(1000)
            found |= {f"{name} after {number}": value / 1e6 for name, value in _footprint().items()}
    return found


def _footprint() -> dict[str, int]:
    window = psutil.Process()
    workers = window.children(recursive=True)
    files = [path for path in Path(tempfile.gettempdir()).rglob("*") if path.is_file()]
    # Files without a name show only among a process's descriptors.
    held = [link for process in (window, *workers) for link in Path(f"/proc/{process.pid}/fd").glob("*")]
    files += [link for link in held if link.is_file() and link.stat().st_nlink == 0]
    return {
        "window": window.memory_info().rss,
        "workers": sum(worker.memory_info().rss for worker in workers),
        "files": sum(path.stat().st_size for path in files),
    }


def main() -> None:
    application = QApplication([])
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir = folder
        bench = Workbench(Window(QSettings(f"{folder}/settings.ini", QSettings.Format.IniFormat)))
        bench.window.resize(1280, 720)
        bench.window.show()
        longest_stall(bench, lambda: None)
        try:
            measure = {"stalls": stalls, "graph": graph, "long_use": long_use}[sys.argv[1]]
            print(json.dumps(measure(bench, *map(Path, sys.argv[2:]))))
        finally:
            bench.shut_down()
    application.quit()


if __name__ == "__main__":
    main()
