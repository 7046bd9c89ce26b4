"""The scales that a block of weights can have. A file stores them as float16, and XNNPACK narrows that to bfloat16."""

import numpy as np

from qtquant.numerics.arrays import Array

# XNNPACK refuses a scale of zero.
SMALLEST_BLOCK_SCALE = 2.0**-24
LARGEST_BLOCK_SCALE = 255 * 2.0**8
_BFLOAT16_STEPS = 256


def storable_scales(scales: Array) -> Array:
    """The nearest scales that are exact in both types."""
    fractions, exponents = np.frexp(np.clip(scales, SMALLEST_BLOCK_SCALE, LARGEST_BLOCK_SCALE))
    in_bfloat16 = np.ldexp(np.rint(fractions * _BFLOAT16_STEPS) / _BFLOAT16_STEPS, exponents)
    return np.asarray(in_bfloat16.astype(np.float16), np.float32)
