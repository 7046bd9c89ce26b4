"""Starts the window as the command does, and leaves at a given stage. Once loaded, it prints its longest stall.

python -m benchmarks.start usable | loaded
"""

import os
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QEventLoop, QTimer

from qtquant.gui.application import load_workbench, show_window


def main() -> None:
    stage = sys.argv[1]
    _application, window = show_window()
    if stage == "usable":
        os._exit(0)

    ticks, timer, loop = [time.perf_counter()], QTimer(interval=2), QEventLoop()
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()
    with tempfile.TemporaryDirectory() as folder:
        bench = load_workbench(window, Path(folder))
        timer.timeout.connect(lambda: bench.turns.busy or loop.quit())
        loop.exec()
        bench.shut_down()
    print(1000 * max(later - earlier for earlier, later in pairwise(ticks)), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
