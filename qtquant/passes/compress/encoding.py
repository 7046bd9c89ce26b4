"""Encoded weights behind one cache.

A constant's id says that two tensors hold the same numbers. A storage id says that they share one address, and
comes from the encoding too: one tensor encoded in two ways needs two places.
"""

import math
import zlib
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from qtquant.backends import vela
from qtquant.digest import digest
from qtquant.formats.tflite.int4 import pack_int4
from qtquant.graph import Constant
from qtquant.numerics.arrays import Array
from qtquant.process.threads import in_threads

_ALIGNMENT = 16
_CACHED_SIZES = 20_000
_PIECE_BYTES = 4 << 20


@dataclass(frozen=True)
class Deflate:
    # The values are INT4, and packed first.
    packed: bool = False


@dataclass(frozen=True)
class NpuEncoding:
    """All that Vela's encoder depends on, besides the values."""

    accelerator: str
    traversal: vela.Traversal
    block_depth: int
    dilation: tuple[int, int] = (1, 1)
    input_bits: int = 8
    zero_point: int = 0
    flipped: bool = False


Encoding: TypeAlias = Deflate | NpuEncoding


@dataclass(frozen=True)
class Encoded:
    storage_id: str
    size: int
    was_cached: bool


def deflate(content: bytes | memoryview) -> bytes:
    # Weights repeat single values and hardly ever runs of them, so searching further only takes time.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(content) + compressor.flush()


def deflated_size(content: bytes) -> int:
    """A large file is deflated in pieces, side by side, which adds a few bytes for each."""
    pieces = [memoryview(content)[start : start + _PIECE_BYTES] for start in range(0, len(content), _PIECE_BYTES)]
    return sum(in_threads(lambda piece: len(deflate(piece)), pieces))


class EncodingCache:
    """Keeps each stream's size and not its bytes, so that it stays small however many runs it sees."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[str, int] = OrderedDict()

    def measure(self, values: Constant, encoding: Encoding) -> Encoded:
        if isinstance(encoding, NpuEncoding):
            encoding = replace(encoding, block_depth=min(encoding.block_depth, len(values.array)))
        storage_id = digest(encoding, values.id)[:32]
        was_cached = storage_id in self._sizes
        size = self._sizes.pop(storage_id) if was_cached else len(encode(values.array, encoding))
        self._sizes[storage_id] = size
        if len(self._sizes) > _CACHED_SIZES:
            self._sizes.popitem(last=False)
        return Encoded(storage_id, size, was_cached)


def encode(values: Array, encoding: Encoding) -> bytes:
    """For an accelerator, the values are [out, h, w, in]."""
    if isinstance(encoding, Deflate):
        return deflate((pack_int4(values) if encoding.packed else values).tobytes())
    weights = values.astype(np.int16) - encoding.zero_point
    if encoding.flipped:
        weights = weights[:, ::-1, ::-1]
    return vela.encode_weights(
        weights, encoding.accelerator, encoding.traversal, encoding.block_depth, encoding.dilation, encoding.input_bits
    )


class Storage:
    """Addresses for streams: one for each storage id, aligned, and never overlapping."""

    def __init__(self) -> None:
        self.addresses: dict[str, int] = {}
        self.size = 0

    def place(self, encoded: Encoded) -> int:
        if encoded.storage_id not in self.addresses:
            self.addresses[encoded.storage_id] = self.size
            self.size += math.ceil(encoded.size / _ALIGNMENT) * _ALIGNMENT
        return self.addresses[encoded.storage_id]
