"""Large matrix products, shared among our own threads.

BLAS's threads spin for a while after each call, and so take a core from LiteRT and from the code between the calls.
A product is cut by its size alone, so the number of cores does not change how its sums round.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from qtquant.numerics.arrays import Array
from qtquant.process.threads import in_threads

_MOST_PARTS = 4
# Multiplications that take a few times as long as handing them to a thread.
_SMALLEST_PART = 1 << 23
# BLAS has one setting for the whole process, so conversions in several threads take turns with it.
_TURN = threading.RLock()


@contextmanager
def without_blas_threads() -> Iterator[None]:
    with _TURN, threadpool_limits(1, "blas"):
        yield


def product(left: Array, right: Array) -> Array:
    """`left @ right`, for stacks of equally many matrices."""
    result = np.empty((*left.shape[:2], right.shape[2]), np.result_type(left, right))

    def multiply(rows: slice) -> None:
        np.matmul(left[:, rows], right, out=result[:, rows])

    in_threads(multiply, _parts(left.shape[1], left.size * right.shape[2]))
    return result


def summed_product(left: Array, right: Array) -> Array:
    """`leftᵀ @ right`, for stacks of matrices with many rows. Where the two are one, BLAS does half the work."""

    def multiply(rows: slice) -> Array:
        return np.asarray(left[:, rows].transpose(0, 2, 1) @ right[:, rows])

    total, *others = in_threads(multiply, _parts(left.shape[1], left.size * right.shape[2]))
    for other in others:
        total += other
    return total


def _parts(rows: int, multiplications: int) -> list[slice]:
    count = _MOST_PARTS if multiplications >= _MOST_PARTS * _SMALLEST_PART and rows >= _MOST_PARTS else 1
    return [slice(start, stop) for start, stop in pairwise(rows * part // count for part in range(count + 1))]
