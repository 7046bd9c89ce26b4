"""The threads that keep every core busy. LiteRT and NumPy let go of Python's lock while they compute."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# More would mostly wait for Python's lock.
THREADS = min(os.cpu_count() or 1, 4)
_NAME = "qtquant-core"


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The results, in the items' order. Work that is itself in one of the threads does its items one by one."""
    if len(items) < 2 or threading.current_thread().name.startswith(_NAME):
        return [work(item) for item in items]
    futures = [_pool().submit(work, item) for item in items]
    # Even if one fails, so that none is still at work on what the caller goes on to use.
    wait(futures)
    return [future.result() for future in futures]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, _NAME)
