"""Sampling an image at computed places, as deformable attention and optical flow do."""

import operator
from functools import reduce

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.moving import picked, taken
from qtquant.importers.building.sizes import fixed
from qtquant.importers.building.value import Value
from qtquant.importers.onnx.call import Call, Translator
from qtquant.importers.onnx.operators.arithmetic import clipped


def _grid_sample(call: Call) -> Value:
    image, grid = call.value(0), call.value(1)
    if image.ndim != 4 or "cubic" in call["mode"] or call["padding_mode"] == "reflection":
        raise Unsupported("samples a volume, in cubic mode or with reflection")
    batch, channels, height, width = fixed(image.shape)
    pixels = image.transpose([0, 2, 3, 1]).reshape((batch * height * width, channels))
    starts = np.arange(batch).reshape(batch, 1, 1) * (height * width)
    rows, columns = _taps(call, picked(grid, 3, 1), height), _taps(call, picked(grid, 3, 0), width)
    terms = []
    for row, row_weight in rows:
        for column, column_weight in columns:
            weight = row_weight * column_weight
            values = taken(call.builder, pixels, row * width + column + starts, 0)
            terms.append(values * weight.reshape((*weight.shape, 1)))
    return reduce(operator.add, terms).transpose([0, 3, 1, 2])


def _taps(call: Call, coordinates: Value, length: int) -> list[tuple[Value, Value]]:
    """The indices along one side that each place reads, with their weights. Coordinates run from −1 to 1."""
    places = coordinates * ((length - call["align_corners"]) / 2) + (length - 1) / 2
    if call["padding_mode"] == "border":
        places = clipped(places, 0.0, length - 1.0)
    is_nearest = call["mode"] == "nearest"
    first = places.apply(Op.ROUND if is_nearest else Op.FLOOR)
    taps = []
    for index in [first] if is_nearest else [first, first + 1]:
        inside = clipped(index, 0.0, length - 1.0)
        # An index beyond the edge has moved by at least 1, which leaves it no weight.
        distance = (index - inside).apply(Op.ABS)
        if not is_nearest:
            distance = distance + (places - index).apply(Op.ABS)
        taps.append((inside.cast(DType.INT32), (1 - distance).apply(Op.RELU)))
    return taps


TRANSLATORS: dict[str, Translator] = {"GridSample": _grid_sample}
