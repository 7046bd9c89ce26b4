"""Encoded weights behind one cache.

A value id says that two tensors hold the same numbers. A storage id says that they share one address, and comes
from the whole key: one tensor encoded in two ways needs two places.
"""

import hashlib
import zlib
from collections import OrderedDict
from dataclasses import dataclass, replace

import numpy as np

from qtquant.backends import vela
from qtquant.formats.tflite.int4 import pack_int4
from qtquant.graph import Constant

DEFLATE = "deflate"

_ALIGNMENT = 16
_CACHED_BYTES = 256 << 20


@dataclass(frozen=True)
class Encoding:
    """All that an encoder's result depends on, besides the values."""

    # `DEFLATE`, or an accelerator such as "ethos-u55-128".
    codec: str
    # For `DEFLATE`, "int4" if the values are packed.
    block_type: str = ""
    block_depth: int = 0
    # Output channels that are encoded together; 0 for all.
    depth_step: int = 0
    dilation: tuple[int, int] = (1, 1)
    input_bits: int = 8
    zero_point: int = 0
    flipped: bool = False


@dataclass(frozen=True)
class Encoded:
    value_id: str
    storage_id: str
    stream: bytes
    was_cached: bool


def deflate(content: bytes) -> bytes:
    # Weights repeat single values and hardly ever runs of them, so searching further only takes time.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(content) + compressor.flush()


class EncodingCache:
    def __init__(self) -> None:
        self._streams: OrderedDict[str, bytes] = OrderedDict()
        self._bytes = 0

    def encode(self, values: Constant, encoding: Encoding) -> Encoded:
        """For an accelerator, the values are [out, h, w, in]."""
        depth = len(values.array) if values.array.ndim else 1
        encoding = replace(encoding, block_depth=min(encoding.block_depth, depth))
        storage_id = hashlib.sha256(repr((encoding, values.id)).encode()).hexdigest()[:32]
        cached = storage_id in self._streams
        if not cached:
            self._streams[storage_id] = _run_encoder(values, encoding)
            self._bytes += len(self._streams[storage_id])
        self._streams.move_to_end(storage_id)
        while self._bytes > _CACHED_BYTES and len(self._streams) > 1:
            self._bytes -= len(self._streams.popitem(last=False)[1])
        return Encoded(values.id, storage_id, self._streams[storage_id], cached)


def _run_encoder(values: Constant, encoding: Encoding) -> bytes:
    if encoding.codec == DEFLATE:
        return deflate((pack_int4(values.array) if encoding.block_type == "int4" else values.array).tobytes())
    weights = values.array.astype(np.int16) - encoding.zero_point
    weights = weights[:, ::-1, ::-1] if encoding.flipped else weights
    step = encoding.depth_step or len(weights)
    settings = encoding.codec, encoding.block_type, encoding.block_depth, encoding.dilation, encoding.input_bits
    return b"".join(
        vela.encode_weights(weights[start : start + step], *settings) for start in range(0, len(weights), step)
    )


class Storage:
    """Addresses for streams: one for each storage id, aligned, and never overlapping."""

    def __init__(self) -> None:
        self.addresses: dict[str, int] = {}
        self.size = 0

    def place(self, encoded: Encoded) -> int:
        if encoded.storage_id not in self.addresses:
            self.addresses[encoded.storage_id] = self.size
            self.size += -(-len(encoded.stream) // _ALIGNMENT) * _ALIGNMENT
        return self.addresses[encoded.storage_id]
