"""One pass over newly opened samples: to refuse bad values now, and to learn the range and identity of good ones."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qtquant.data.samples import Samples
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Subject
from qtquant.graph import Tensor
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress

# Samples that span this many times what a quantized input holds were meant for other preprocessing.
_SUSPECT_SPAN = 4
# The second checksum reads only one value in this many. A prime, so that it meets every channel.
_ADLER_STRIDE = 17


def scan_samples(samples: Samples, first_input: Tensor, origin: str, progress: Progress) -> Samples:
    """The samples with their id, their checksums, the range of the first input, and findings on their values."""
    checksums = np.zeros(samples.positions.max() + 1, np.uint64)
    low, high = np.inf, -np.inf
    done = 0
    for chunk in samples.chunks():
        batch = chunk.read(chunk.positions)
        progress.advance(done, len(samples))
        for index, position in enumerate(chunk.positions):
            arrays = [np.ascontiguousarray(values[index]) for values in batch.values()]
            if not all(_is_finite(array) for array in arrays):
                name = samples.source_names[position] if samples.source_names else f"sample {position}"
                raise DataError(f"{origin}: {name} has NaN or infinite values")
            checksums[position] = _checksum(arrays)
        done += len(chunk)
        low = min(low, float(batch[first_input.name].min()))
        high = max(high, float(batch[first_input.name].max()))

    labels = samples.truth.digest() if samples.source_labels is None else samples.source_labels.tobytes()
    return replace(
        samples,
        source_id=hashlib.sha256(checksums.tobytes() + labels).hexdigest(),
        source_checksums=checksums,
        value_range=(low, high),
        findings=(
            *samples.findings,
            *_uniformity_findings(checksums[samples.positions], low, high, origin),
            *_range_findings(first_input, low, high, origin),
        ),
    )


def _is_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def _checksum(arrays: Sequence[Array]) -> int:
    """64 bits for one sample, since a CRC-32 alone would collide in large sets."""
    crc = 0
    adler = 1
    for array in arrays:
        crc = zlib.crc32(array.data, crc)
        adler = zlib.adler32(array.ravel()[::_ADLER_STRIDE].tobytes(), adler)
    return crc << 32 | adler


def _uniformity_findings(checksums: Array, low: float, high: float, origin: str) -> tuple[Finding, ...]:
    if low == high:
        text = f"{origin}: every value is {low:g}, which says nothing of the model's ranges"
    elif len(checksums) > 1 and len(np.unique(checksums)) == 1:
        text = f"{origin}: all samples are the same"
    else:
        return ()
    return (Finding(Code.UNIFORM_SAMPLES, text, Subject.samples(origin)),)


def _range_findings(tensor: Tensor, low: float, high: float, origin: str) -> tuple[Finding, ...]:
    if not tensor.quantization or tensor.dtype.numpy.kind not in "iu":
        return ()
    bottom, top = tensor.quantization.limits(tensor.dtype.numpy)
    if high - low > _SUSPECT_SPAN * (top - bottom):
        text = (
            f"{origin}: values span {low:.4g} to {high:.4g}, "
            f"but the model's input holds {bottom:.4g} to {top:.4g}; check the preprocessing"
        )
        return (Finding(Code.INPUT_RANGE, text, Subject.samples(origin)),)
    return ()
