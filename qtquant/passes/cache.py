"""Earlier steps, so that a changed setting reruns only the passes that it affects."""

from collections import OrderedDict
from collections.abc import Collection, Iterator

from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Constant
from qtquant.passes.records import Step

MOST_BYTES = 512 << 20
# What a node or tensor of a step's graphs takes as Python objects, roughly.
_OBJECT_BYTES = 300


class StepCache:
    """Drops the steps that were used longest ago once all of them hold more than `most_bytes`."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._steps: OrderedDict[str, Step] = OrderedDict()
        # Steps share most of their constants. For each, by identity: how many hold it.
        self._holders: dict[int, int] = {}
        self.bytes = 0

    def find(self, key: str) -> Step | None:
        if key in self._steps:
            self._steps.move_to_end(key)
        return self._steps.get(key)

    def keep(self, step: Step) -> None:
        if step.key in self._steps:
            self._drop(step.key)
        self._steps[step.key] = step
        self._count(step, 1)
        while self.bytes > self._most_bytes:
            self._drop(next(iter(self._steps)))

    def keep_only(self, keys: Collection[str]) -> None:
        for key in [key for key in self._steps if key not in keys]:
            self._drop(key)

    def _drop(self, key: str) -> None:
        self._count(self._steps.pop(key), -1)

    def _count(self, step: Step, change: int) -> None:
        objects = sum(len(graph.nodes) + len(graph.tensors) for graph in step.model.graphs)
        self.bytes += change * objects * _OBJECT_BYTES
        for constant in _constants(step):
            before = self._holders.pop(id(constant), 0)
            if after := before + change:
                self._holders[id(constant)] = after
            if not (before and after):
                self.bytes += change * constant.array.nbytes


def _constants(step: Step) -> Iterator[Constant]:
    if isinstance(step.product, TfliteFile):
        yield step.product.stored
    for graph in step.model.graphs:
        yield from filter(None, (tensor.data or tensor.opaque for tensor in graph.tensors.values()))
