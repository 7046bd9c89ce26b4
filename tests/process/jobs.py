"""Jobs for the worker's tests. The worker imports them by name."""

import os
import sys
import time

from qtquant.errors import DataError
from qtquant.progress import Stopped


def count(total, *, progress):
    progress.begin("Count")
    print("noise on standard output")
    for number in progress.each(range(total)):
        progress.post(number)
    return total


def refuse(*, progress):
    raise DataError("x.npz: no samples", "the details")


def divide(*, progress):
    return 1 / 0


def abort(*, progress):
    progress.begin("Calibrate")
    print("last words", file=sys.stderr, flush=True)
    os.abort()


def hang(*, progress):
    progress.post(os.getpid())
    time.sleep(600)


def loop(*, progress):
    progress.post(os.getpid())
    while True:
        progress.advance(0, 2)
        time.sleep(0.01)


def train(*, progress):
    progress.plot(loss=1.0)
    try:
        loop(progress=progress)
    except Stopped:
        progress.carry_on()
    time.sleep(1)
    progress.advance(1, 1)
    return "best so far"


def echo(value, *, progress):
    return value
