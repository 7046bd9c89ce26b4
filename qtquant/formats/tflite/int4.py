"""INT4 in a file: two values a byte, low nibble first, with no padding between rows."""

import numpy as np

from qtquant.numerics.arrays import Array


def pack_int4(values: Array) -> Array:
    nibbles = np.pad(values.reshape(-1).view(np.uint8) & 0x0F, (0, values.size % 2))
    return np.asarray(nibbles[0::2] | nibbles[1::2] << 4)


def unpack_int4(packed: Array, count: int) -> Array:
    signed = packed.view(np.int8)
    return np.stack([signed << 4 >> 4, signed >> 4], axis=1).reshape(-1)[:count]
