"""A layer as the solver sees it: a matrix of weights for each group, applied to rows of inputs."""

from dataclasses import replace

import numpy as np

from qtquant.graph import Compute, GraphView, Node, Op, Tensor
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.layers import channel_axis, data_input
from qtquant.graph.scaling import LINEAR_LAYERS, bias_values, layout_of
from qtquant.graph.windows import Window, windows_of
from qtquant.numerics.arrays import Array
from qtquant.numerics.solver import Fit


class LayerMatrix:
    def __init__(self, graph: GraphView, node: Node) -> None:
        self._graph, self.node = graph, node
        self.tensor = graph.tensors[node.inputs[layout_of(node).index]]
        self._axis = channel_axis(node, len(self.tensor.shape))
        channels = graph.tensors[data_input(node)].shape[-1:]
        grouped = node.op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
        self.groups = channels[0] // (self.tensor.shape[3] if node.op is Op.CONV_2D else 1) if grouped else 1
        self.outputs = self.tensor.shape[self._axis] // self.groups
        self.width = self.tensor.size // self.tensor.shape[self._axis]

    def weights(self) -> Array:
        by_channel = np.moveaxis(self.tensor.array, self._axis, 0).reshape(self.groups, self.outputs, self.width)
        return np.ascontiguousarray(by_channel.transpose(0, 2, 1))

    def bias(self) -> Array:
        return bias_values(self._graph, self.node)

    def by_output(self, values: Array) -> Array:
        """From (rows, channels) to (groups, rows, outputs)."""
        return np.ascontiguousarray(values.reshape(-1, self.groups, self.outputs).transpose(1, 0, 2))

    def fitted(self, fit: Fit) -> Tensor:
        """The weights, holding the fit's values and recording how they meet their constraints."""
        shape = np.moveaxis(self.tensor.array, self._axis, 0).shape
        values = np.moveaxis(fit.values.transpose(0, 2, 1).reshape(shape), 0, self._axis)
        constraints = self.tensor.constraints
        assert constraints is not None
        if grid := constraints.grid:
            scales = fit.scales[0, :: grid.block_size].T if grid.block_size else fit.scales
            scales = scales.ravel()[: None if grid.per_channel else 1]
            clustered = constraints.clusters and fit.levels.codes is not None
            codes = tuple(np.asarray(fit.levels.codes, int).tolist()) if clustered else grid.codes
            constraints = replace(constraints, grid=replace(grid, scales=tuple(scales.tolist()), codes=codes))
        return replace(self.tensor.holding(values.astype(np.float32)), constraints=replace(constraints, met=True))

    def scale_floor(self) -> Array:
        """The least scales under which the bias fits its integer type and the kernel's multiplier does not vanish."""
        floor = np.zeros(self.groups * self.outputs)
        # A constant input gets its scale only as it is lowered.
        rounder = self._graph.producer(data_input(self.node))
        if self.node.compute.is_integer and self.node.op in LINEAR_LAYERS and rounder:
            source = _step(rounder)
            result = _step(next(iter(self._graph.consumers(self.node.output)), None))
            bias_bits, multiplier_bits = (30, 22) if self.node.compute is Compute.INT8 else (40, 29)
            bias = np.abs(self.bias().astype(np.float64))
            floor = np.maximum(bias / 2**bias_bits, result / 2**multiplier_bits) / source
        return self.by_output(floor).astype(np.float32)

    def gather(self, values: Array, samples: Array, positions: Array, fill: int = 0) -> Array:
        """What the outputs at those positions of those samples are computed from: (rows, taps, channels)."""
        if self.node.op is Op.FULLY_CONNECTED:
            return np.asarray(values.reshape(len(values), -1, 1, self.width)[samples, positions])
        _, batch, *sides, channels = values.shape
        result = self._graph.tensors[self.node.output].shape[1:3]
        image, *places = np.unravel_index(positions, (batch, *result))
        (ys, valid_y), (xs, valid_x) = map(self._taps, windows_of(self._graph, self.node), places, sides, result)
        pixels = ((samples * batch + image)[:, None, None] * sides[0] + ys[:, :, None]) * sides[1] + xs[:, None, :]
        patches = values.reshape(-1, channels).take(pixels.reshape(len(pixels), -1), axis=0)
        patches[~(valid_y[:, :, None] & valid_x[:, None, :]).reshape(len(pixels), -1)] = fill
        return np.asarray(patches)

    def by_input(self, patches: Array) -> Array:
        """From what `gather` gives to (groups, rows, width)."""
        grouped = patches.reshape(*patches.shape[:2], self.groups, -1).transpose(2, 0, 1, 3)
        return grouped.reshape(self.groups, len(patches), self.width)

    def _taps(self, window: Window, places: Array, inputs: int, outputs: int) -> tuple[Array, Array]:
        taps = np.arange(window.size) * window.dilation
        if self.node.op is Op.TRANSPOSE_CONV:
            source, remainder = np.divmod(places[:, None] + window.padding(outputs) // 2 - taps, window.stride)
        else:
            source, remainder = places[:, None] * window.stride - window.padding(inputs) // 2 + taps, np.zeros(1)
        return source.clip(0, inputs - 1), (source >= 0) & (source < inputs) & (remainder == 0)


def _step(node: Node | None) -> float:
    assert node is not None
    assert node.op is Op.FAKE_QUANTIZE
    grid = rounding_of(node).grid
    assert grid is not None
    return float(grid.input_high - grid.input_low) / (grid.levels - 1)
