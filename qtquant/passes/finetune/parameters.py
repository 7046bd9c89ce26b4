"""A layer's weights and bias as variables, under the constraints that the solver met."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.graph import Editor, Graph, Node
from qtquant.graph.scaling import bias_values, layout_of, set_bias
from qtquant.numerics.arrays import Array, along
from qtquant.numerics.quantizers import Quantizer
from qtquant.passes.weights.matrix import LayerMatrix

# Every variable moves at one rate, so these say what a unit of it is worth beside a step of the weights' grid.
_SCALE_UNIT, _BIAS_UNIT = 0.1, 0.05
# How far from its level a weight starts, towards its float value: enough to tell which way it would rather go.
_LEAN = 0.3


class _ToCodes(Quantizer):
    """Rounds to the nearest of some ascending values."""

    def __init__(self, values: Array) -> None:
        super().__init__()
        self.values = values.astype(np.float32)

    def codes(self) -> list[int]:
        return [int(value) for value in self.values]

    def scale(self, xp: Any, values: Any) -> float:
        return 1.0

    def quantized(self, xp: Any, values: Any) -> Any:
        if np.all(np.diff(self.values) == 1) and self.values[0] % 1 == 0:
            return xp.clip(xp.round(values), float(self.values[0]), float(self.values[-1]))
        places = tf.searchsorted((self.values[1:] + self.values[:-1]) / 2, tf.reshape(values, [-1]), side="right")
        return tf.reshape(tf.gather(self.values, places), values.shape)


class LayerParameters:
    def __init__(self, graph: Graph, node: Node, float_weights: Array | None) -> None:
        self.node, self._tensor = node, graph.tensors[node.inputs[1]]
        weights, constraints = self._tensor.array, self._tensor.constraints
        self._grid = grid = constraints.grid if constraints else None
        self._axis = layout_of(node).axis
        fine = np.float32(np.sqrt(np.mean(np.square(weights))) / 16 or 1)
        self._scales = grid.parameters(self._axis).broadcast(weights.shape)[0] if grid else np.array(fine)
        codes = np.rint(weights / self._scales) if grid else weights / self._scales
        levels = None
        if grid:
            levels = np.array(grid.codes or range(-grid.largest_code, grid.largest_code + 1))
        elif constraints and constraints.clusters:
            levels = np.unique(codes)
        self.quantizer = None if levels is None else _ToCodes(levels)
        self._gap = np.float32(np.mean(np.diff(levels)) if levels is not None and len(levels) > 1 else 1)
        self._mask = (weights != 0).astype(np.float32) if constraints and constraints.sparsity else np.float32(1)
        if self.quantizer:
            self.quantizer.build(node.name, use_variables=True)
            room = _LEAN * np.diff(self.quantizer.values).min(initial=self._gap)
            if float_weights is not None and float_weights.shape == weights.shape:
                codes = codes + np.clip(float_weights / self._scales - codes, -room, room)
        self._latent = tf.Variable((codes / self._gap).astype(np.float32))
        self._stretch = tf.Variable(np.zeros_like(self._scales))
        self._bias = tf.Variable(bias_values(graph, node) / np.float32(_BIAS_UNIT))
        free = bool(grid and grid.scale_rule == "mse" and not (constraints and constraints.learned))
        # A block's scale has too few bits to train.
        self._trains_scales = free and not (grid and grid.block_size)
        self._floor = LayerMatrix(graph, node).scale_floor().ravel()
        self.variables = [self._latent, self._bias]
        if self._trains_scales:
            self.variables.append(self._stretch)

    def _codes(self) -> Any:
        codes = self._latent * self._gap
        return (self.quantizer(codes) if self.quantizer else codes) * self._mask

    def _current_scales(self) -> Any:
        floor = along(self._floor, self._axis, self._scales.ndim) if self._scales.size > 1 else self._floor.max()
        return tf.maximum(self._scales * tf.exp(_SCALE_UNIT * self._stretch), np.minimum(floor, self._scales))

    def weights(self) -> Any:
        return self._codes() * self._current_scales()

    def bias(self) -> Any:
        return self._bias * _BIAS_UNIT

    def keep_in_range(self) -> None:
        """The gradient passes even where rounding saturates, so a weight could run on for ever."""
        if self.quantizer:
            low, high = self.quantizer.values[[0, -1]] / self._gap
            self._latent.assign(tf.clip_by_value(self._latent, low - 0.5, high + 0.5))

    def store(self, editor: Editor) -> None:
        """Writes the present values into the graph. The noise factor must be 1."""
        codes, scales, constraints = self._codes().numpy(), self._current_scales().numpy(), self._tensor.constraints
        if self.quantizer:
            # The blend leaves float rounding in what should be exact levels.
            codes = np.asarray(self.quantizer.quantized(np, codes)) * self._mask
        if constraints and self._grid and self._trains_scales:
            constraints = replace(constraints, grid=replace(self._grid, scales=tuple(np.ravel(scales).tolist())))
        node = editor.set_input(self.node, 1, replace(self._tensor.holding(codes * scales), constraints=constraints))
        set_bias(editor, node, self.bias().numpy())
