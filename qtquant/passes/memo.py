"""What a pass worked out for single tensors and layers, so that after a small change it does only the rest."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Protocol, TypeVar

from cachetools import LRUCache

from qtquant.backends.padding import Padding
from qtquant.data import Samples
from qtquant.digest import digest
from qtquant.graph import Model
from qtquant.graph.value_ids import value_ids

_MOST_BYTES = 384 << 20


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class Memo:
    """A key holds all that its value depends on. Values are shared, so nothing may change one that was kept."""

    def __init__(self) -> None:
        self._values: LRUCache[Hashable, Sized] = LRUCache(_MOST_BYTES, getsizeof=lambda value: value.nbytes)

    def find(self, kind: type[T], key: Hashable) -> T | None:
        value = self._values.get((kind, key))
        return value if isinstance(value, kind) else None

    def find_all(self, kind: type[T], keys: Mapping[str, Hashable]) -> dict[str, T]:
        """Those that it has, under the names of their keys."""
        return {name: value for name, key in keys.items() if (value := self.find(kind, key)) is not None}

    def keep(self, key: Hashable, value: Sized) -> None:
        if value.nbytes <= self._values.maxsize:
            self._values[type(value), key] = value


def sampled_ids(model: Model, index: int, tensors: Iterable[str], samples: Samples) -> dict[str, str]:
    """For each of that graph's tensors, an id of its values on the samples."""
    graph, padding = model.graphs[index], Padding(model, index)
    ids = value_ids(model, index)
    of_samples = digest(samples.fingerprint, dict(samples.shapes))
    # Which values are padding depends on masks that may come later.
    of_masks = digest([ids[name] for name in graph.outputs])
    return {name: digest(ids[name], of_samples, name in padding and of_masks) for name in tensors}
