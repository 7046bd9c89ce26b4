"""Earlier steps, so that a changed setting reruns only the passes that it affects."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Constant, Model
from qtquant.passes.memo import Memo
from qtquant.passes.records import Step

MOST_BYTES = 512 << 20
# What a node or tensor of a step's graphs takes as Python objects, roughly.
_OBJECT_BYTES = 300


class _Entry(NamedTuple):
    step: Step
    object_bytes: int
    # By each constant's identity.
    constant_bytes: dict[int, int]


class StepCache:
    """Holds at most `most_bytes` beyond the source's own weights, which dropping a step would not free."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        # Steps share most of their constants, and each counts once.
        self._holders: Counter[int] = Counter()
        self.bytes = 0
        # It has a limit of its own.
        self.memo = Memo()

    def find(self, key: str) -> Step | None:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key].step

    def keep(self, step: Step, source: Model, earlier: Sequence[Step]) -> None:
        """Makes room by dropping what was used longest ago, but for the `earlier` steps of the same conversion.

        The next conversion will ask for those first, so where they fill the cache it is `step` that goes.
        """
        self._add(step, source)
        wanted_first = {one.key for one in earlier}
        for key in [key for key in self._entries if key not in wanted_first]:
            if self.bytes > self._most_bytes:
                self._drop(key)

    def keep_only(self, keys: Collection[str]) -> None:
        for key in [key for key in self._entries if key not in keys]:
            self._drop(key)

    def _add(self, step: Step, source: Model) -> None:
        constants = list(_constants(step.model))
        if isinstance(step.product, TfliteFile):
            constants.append(step.product.stored)
        free = set(map(id, _constants(source)))
        sizes = {id(constant): constant.array.nbytes for constant in constants if id(constant) not in free}
        objects = sum(len(graph.nodes) + len(graph.tensors) for graph in step.model.graphs)
        entry = self._entries[step.key] = _Entry(step, objects * _OBJECT_BYTES, sizes)
        self.bytes += self._unshared_bytes(entry)
        self._holders += Counter(sizes.keys())

    def _drop(self, key: str) -> None:
        entry = self._entries.pop(key)
        self._holders -= Counter(entry.constant_bytes.keys())
        self.bytes -= self._unshared_bytes(entry)

    def _unshared_bytes(self, entry: _Entry) -> int:
        sizes = entry.constant_bytes
        return entry.object_bytes + sum(size for identity, size in sizes.items() if identity not in self._holders)


def _constants(model: Model) -> Iterator[Constant]:
    for graph in model.graphs:
        yield from filter(None, (tensor.data or tensor.opaque for tensor in graph.tensors.values()))
