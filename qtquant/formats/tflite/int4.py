"""INT4 in a file: two values a byte, low nibble first, with no padding between rows."""

import numpy as np

from qtquant.numerics.arrays import Array


def pack_int4(values: Array) -> Array:
    """Flat uint8 bytes for int8 values from −8 to 7. An odd count ends with a nibble of zero."""
    nibbles = values.reshape(-1).view(np.uint8) & 0x0F
    nibbles = np.pad(nibbles, (0, values.size % 2))
    return np.asarray(nibbles[0::2] | (nibbles[1::2] << 4))


def unpack_int4(packed: Array, count: int) -> Array:
    """The first `count` values, as flat int8."""
    # Shifting a signed byte to the right extends its sign.
    signed = packed.view(np.int8)
    low = (signed << 4) >> 4
    high = signed >> 4
    return np.stack([low, high], axis=1).reshape(-1)[:count]
