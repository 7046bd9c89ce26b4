"""Random samples, for trying a model that has no data."""

import numpy as np

from qtquant.data.samples import Samples
from qtquant.data.shapes import input_shape
from qtquant.errors import DataError
from qtquant.graph import Model, Tensor
from qtquant.numerics.affine import dequantize
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import DataSettings


def random_samples(model: Model, settings: DataSettings, count: int) -> Samples:
    """Real inputs lie between 0 and 1, where most functions are defined. Integers, which may be indices, are small."""
    tensors = {port.tensor.name: port.tensor for port in model.ports}
    shapes = {port.tensor.name: input_shape(port, model, settings) for port in model.ports}
    for tensor in tensors.values():
        if not tensor.dtype.is_numeric:
            raise DataError(
                f"the input '{tensor.name}' is of type {tensor.dtype}, for which there are no random values"
            )

    def read(positions: Array) -> dict[str, Array]:
        # Seeded by position, so that a sample is the same in whichever batch it is read.
        generators = [np.random.default_rng(position) for position in positions]
        batch = {
            name: np.stack([_random_values(generator, tensors[name], shape) for generator in generators])
            for name, shape in shapes.items()
        }
        return batch | {name: np.full_like(batch[name], value) for name, value in model.example_values.items()}

    return Samples(
        read, np.arange(count), shapes, source_id=f"random {shapes}", description="random numbers", random=True
    )


def _random_values(generator: np.random.Generator, tensor: Tensor, shape: tuple[int, ...]) -> Array:
    dtype = tensor.dtype.numpy
    if tensor.quantization and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        codes = generator.integers(limits.min, limits.max, shape, endpoint=True)
        return np.asarray(dequantize(codes, tensor.quantization), np.float32)
    if dtype.kind in "iub":
        largest = 1 if len(shape) > 1 else 0
        return generator.integers(0, largest + 1, shape).astype(dtype)
    return generator.uniform(0.01, 1, shape).astype(dtype)
