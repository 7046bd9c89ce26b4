"""Immutable arrays that are identified by their content."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike

from qtquant.numerics.arrays import Array


class Constant:
    """Takes the array over: whoever made it must not write to it again."""

    __slots__ = ("__weakref__", "_id", "array")

    def __init__(self, array: ArrayLike, known_id: str | None = None) -> None:
        self.array: Array = np.asarray(array, order="C").view()
        self.array.flags.writeable = False
        self._id = known_id

    @property
    def id(self) -> str:
        """A hash of type, shape and bytes: equal values have equal ids, however they were made."""
        if self._id is None:
            digest = hashlib.sha256(f"{self.array.dtype.str}{self.array.shape}".encode())
            digest.update(self.array.reshape(-1).view(np.uint8).data)
            self._id = digest.hexdigest()[:32]
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and (self is other or self.id == other.id)

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[type, tuple[Array, str | None]]:
        return Constant, (self.array, self._id)

    def __repr__(self) -> str:
        return f"Constant({self.array.dtype}{list(self.array.shape)})"
