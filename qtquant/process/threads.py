"""The threads that keep every core busy. LiteRT and NumPy let go of Python's lock while they compute."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# More would mostly wait for Python's lock.
THREADS = min(_CORES, 4)
_NAME = "qtquant-core"


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The results, in the items' order. Work that is itself in one of the threads does its items one by one."""
    if len(items) < 2 or threading.current_thread().name.startswith(_NAME):
        return [work(item) for item in items]
    futures = [_pool().submit(work, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        # After a failure, none may still be at work on what the caller goes on to use.
        wait([future for future in futures if not future.cancel()])


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, _NAME)
