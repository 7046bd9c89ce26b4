"""Damaged `.tflite` files against the reader, in a process whose memory is capped."""

from pathlib import Path

import numpy as np

from qtquant.errors import ModelError
from qtquant.export.summary import Summary
from qtquant.importers import Source
from qtquant.progress import SILENT
from tests.nets import convert, open_sized, random_batch, small_cnn

SPARE_BYTES = 1 << 30
_TELLING_BYTES = (0, 1, 0x7F, 0x80, 0xFF)


def mutations(content, count, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        changed = bytearray(content[: rng.integers(1, len(content))] if rng.random() < 0.1 else content)
        for place in rng.integers(0, len(changed), rng.integers(1, 5)):
            changed[place] = rng.choice([*_TELLING_BYTES, rng.integers(256)])
        yield bytes(changed)


def read_mutations(seed, count, *, progress=SILENT):
    """How many were refused. Anything but a clear refusal or success raises."""
    model = small_cnn()
    originals = [convert(model, preset, random_batch(model)).file.content for preset in ("int4", "weight-only")]
    originals.append(Source(open_sized()).file.content)
    _cap_memory()
    refused = 0
    for content in progress.each(list(mutations(originals[seed % len(originals)], count, seed))):
        try:
            Summary.of(Source.of_bytes(content))
        except ModelError:
            refused += 1
    return refused


def _cap_memory():
    # Windows has no such module.
    import resource

    in_use = int(Path("/proc/self/statm").read_text("utf-8").split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES, resource.RLIM_INFINITY))
