"""Where Micro puts each buffer: at the offset that the file gives, or else greedily."""

from collections.abc import Iterable, Sequence

from qtquant.backends.arena.buffers import Buffer
from qtquant.formats.tflite.memory_plan import UNPLANNED


def micro_offsets(buffers: Sequence[Buffer], plan: Sequence[int] | None) -> list[int]:
    """The largest goes first, into the lowest gap. Of two alike, Micro takes the later."""
    offsets = [UNPLANNED if plan is None or buffer.tensor is None else plan[buffer.tensor] for buffer in buffers]
    waiting = [index for index, offset in enumerate(offsets) if offset == UNPLANNED]
    # For each step, the byte ranges that are in use.
    taken: dict[int, list[tuple[int, int]]] = {}

    def take(index: int) -> None:
        for step in buffers[index].span.steps:
            taken.setdefault(step, []).append((offsets[index], offsets[index] + buffers[index].size))

    for index, offset in enumerate(offsets):
        if offset != UNPLANNED:
            take(index)
    for index in sorted(waiting, key=lambda index: (buffers[index].size, index), reverse=True):
        in_the_way = {extent for step in buffers[index].span.steps for extent in taken.get(step, ())}
        offsets[index] = lowest_gap(in_the_way, buffers[index].size)
        take(index)
    return offsets


def lowest_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    """The least offset, from 0, at which that many bytes miss all these ranges."""
    offset = 0
    for start, end in sorted(taken):
        if start - offset >= size:
            break
        offset = max(offset, end)
    return offset


def covered_bytes(ranges: Iterable[tuple[int, int]]) -> int:
    """Bytes that several ranges share count once."""
    total = reached = 0
    for start, end in sorted(ranges):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
