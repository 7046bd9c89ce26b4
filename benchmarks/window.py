"""The window's figures, as JSON.

python -m benchmarks.window stalls MODEL DATA | reruns MODEL DATA | graph MODEL | long_use MODEL DATA
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
from PySide6.QtCore import QEventLoop, QPointF, QSettings, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from qtquant.graph.layers import weighted_layers
from qtquant.gui.application import load_workbench
from qtquant.gui.page import Page
from qtquant.gui.window import Window
from qtquant.gui.workbench import Workbench

_FRAMES = 60
_IDLE_TICKS = 50
_SELECTED_LAYERS = 40
_RUNS, _SETTLED_AFTER = 50, 5


def longest_stall(bench: Workbench, action: Callable[[], object]) -> float:
    """In milliseconds: the longest gap between ticks of a timer, from the action until all is idle again."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer), [time.perf_counter()]

    idle_ticks = 0

    def tick() -> None:
        nonlocal idle_ticks
        ticks.append(time.perf_counter())
        idle_ticks = 0 if bench.busy else idle_ticks + 1
        if idle_ticks > _IDLE_TICKS:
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
    document = bench.document

    def longest(actions: Iterable[Callable[[], object]]) -> float:
        return max(longest_stall(bench, action) for action in actions)

    def show_each_page() -> float:
        return longest(partial(bench.pages.show_page, page) for page in Page)

    found = {"loading": longest_stall(bench, lambda: bench.files.open(model, [data]))}
    found["running"] = longest_stall(bench, bench.runs.run)
    found["turning pages"] = show_each_page()

    document.set_recipe(document.with_preset("int8-fast"))
    graphs = bench.pages.graphs()
    found["running beside the graph"] = longest_stall(bench, bench.runs.run)
    layers = document.current.layers
    some = layers[:: len(layers) // _SELECTED_LAYERS + 1]
    found["selecting"] = longest(partial(document.select, [(layer.name,)]) for layer in some)
    found["folding"] = longest([graphs.folding.toggle_all] * 2)
    colourings = range(graphs.colouring.count())
    found["colouring"] = longest(partial(graphs.colouring.setCurrentIndex, index) for index in colourings)
    found["comparing two runs"] = max(longest_stall(bench, partial(document.show, *document.runs)), show_each_page())

    bench.pages.show_page(Page.LAYERS)
    select_all, widen = (
        bench.pages[Page.LAYERS].table.selectAll,
        partial(bench.edits.set_layers, {"precision": "int16"}),
    )
    found["setting all layers' precision"] = longest([select_all, widen])
    return found


def reruns(bench: Workbench, model: Path, data: Path) -> dict[str, float]:
    """In seconds, from Run until its result is there. Each change is made to the default recipe."""
    document = bench.document
    longest_stall(bench, lambda: bench.files.open(model, [data]))
    default = document.recipe

    def seconds_to_run() -> float:
        earlier, start = len(document.runs), time.perf_counter()
        bench.runs.run()
        while len(document.runs) == earlier:
            assert bench.busy, bench.window.banner.message.text()
            QTest.qWait(5)
        seconds = time.perf_counter() - start
        longest_stall(bench, lambda: None)
        return seconds

    found = {"first": seconds_to_run()}
    layers = [node for node, _ in weighted_layers(document.current.float_model.main)]
    changes = {
        "the last layer in float": (layers[-1], {"precision": "float"}),
        "4 bits in the one before": (layers[-2], {"weight_bits": 4}),
        "a middle layer in float": (layers[len(layers) // 2], {"precision": "float"}),
    }
    for title, (node, effects) in changes.items():
        document.set_recipe(default)
        bench.edits.set_layers(effects, [node])
        found[title] = seconds_to_run()
    return found


def graph(bench: Workbench, model: Path) -> dict[str, float]:
    """With every block unfolded."""
    longest_stall(bench, lambda: bench.files.open(model))
    longest_stall(bench, bench.pages.graphs)
    graphs, start = bench.pages.graphs(), time.perf_counter()
    longest_stall(bench, graphs.folding.toggle_all)
    seconds, canvas, rates = time.perf_counter() - start, graphs.canvases[0], []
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
    longest_stall(bench, lambda: bench.files.open(model, [data]))
    bench.pages.show_page(Page.GRAPH)
    for number in range(1, _RUNS + 1):
        document.set_recipe(document.with_preset("int8-fast").with_values({"compress.sparsity": number / 100}))
        longest_stall(bench, bench.runs.run)
        assert document.current is not None
        largest = max(document.current.layers, key=lambda layer: layer.bytes)
        longest_stall(bench, lambda name=largest.name: document.select([(name,)]))
        longest_stall(bench, lambda: document.delete(document.current))
        if number in (_SETTLED_AFTER, _RUNS):
            # The recovery copy is written, and the store tidied, once the window has been idle for a moment.
            QTest.qWait(3000)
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
        bench = load_workbench(Window(QSettings(f"{folder}/settings.ini", QSettings.Format.IniFormat)), Path(folder))
        bench.window.resize(1280, 720)
        bench.window.show()
        longest_stall(bench, lambda: None)
        try:
            measure = {"stalls": stalls, "reruns": reruns, "graph": graph, "long_use": long_use}[sys.argv[1]]
            print(json.dumps(measure(bench, *map(Path, sys.argv[2:]))))
        finally:
            bench.shut_down()
    application.quit()


if __name__ == "__main__":
    main()
