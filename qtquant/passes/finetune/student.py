"""The part of a quantized graph that can be trained, and its loss against the float model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.findings import Code
from qtquant.graph import Graph, Model, Node, Op
from qtquant.graph.layers import shared_weights, weighted_layers
from qtquant.graph.operators import operator_of
from qtquant.graph.scaling import is_linear_layer, layout_of
from qtquant.passes.base import Context
from qtquant.passes.finetune.kernels import Call, evaluate, is_differentiable
from qtquant.passes.finetune.parameters import LayerParameters
from qtquant.passes.finetune.settings import TrainingSettings
from qtquant.passes.identifiers import Stage
from qtquant.wording import counted, listed


class Student:
    def __init__(self, model: Model, context: Context[TrainingSettings]) -> None:
        graph, self._label_weight = model.main, context.settings.finetune.label_weight
        self.part = _trainable_part(graph, context)
        float_graph = context.model_before(Stage.QUANTIZE).main
        originals = {node.name: weights.array for node, weights in weighted_layers(float_graph)}
        shared = shared_weights(model)
        self.layers = {
            node.name: LayerParameters(graph, node, originals.get(node.name))
            for node in self.part.nodes
            if is_linear_layer(graph, node) and node.name not in shared
        }
        for name in sorted(shared):
            context.declined("Not trained: the weights are shared, and would stop being", name)
        self.variables = [variable for layer in self.layers.values() for variable in layer.variables]
        self._softmaxes = {name: node for name in self.part.outputs if (node := _softmax_behind(self.part, name))}

    @property
    def classes(self) -> int:
        """The number of classes if labels can teach it, else 0."""
        shape = self.part.tensors[self.part.outputs[0]].shape
        return shape[-1] if len(self.part.outputs) == 1 and shape and np.prod(shape) == shape[-1] > 1 else 0

    def set_noise(self, factor: float) -> None:
        for layer in self.layers.values():
            if layer.quantizer:
                layer.quantizer.update_qnoise_factor(factor)

    def forward(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        values = {name: tf.constant(tensor.array) for name, tensor in self.part.tensors.items() if tensor.data}
        values |= inputs
        for node in self.part.nodes:
            operands = [values.get(name) for name in node.inputs]
            if layer := self.layers.get(node.name):
                operands = [operands[0], layer.weights(), *operands[2 : layout_of(node).bias], layer.bias()]
            results = evaluate(Call(self.part, node, operands))
            values |= dict(zip(node.outputs, results, strict=True))
        return values

    def loss(self, inputs: Mapping[str, Any], targets: Mapping[str, Any], labels: Any) -> Any:
        """`labels` are class numbers, negative where a sample has none."""
        values, losses = self.forward(inputs), []
        for name, target in targets.items():
            if softmax := self._softmaxes.get(name):
                logits = values[softmax.inputs[0]] * softmax.options.get("beta", 1.0)
                shares = tf.reshape(target, tf.shape(logits))
                divergence = tf.math.xlogy(shares, shares) - shares * tf.nn.log_softmax(logits)
                losses.append(tf.reduce_mean(tf.reduce_sum(divergence, -1)))
            else:
                logits = values[name]
                losses.append(tf.reduce_mean(tf.square(logits - target)) / (tf.reduce_mean(tf.square(target)) + 1e-12))
        loss = tf.add_n(losses) / len(losses)
        if labels is None:
            return loss
        entropy = -tf.one_hot(labels, self.classes) * tf.nn.log_softmax(tf.reshape(logits, [-1, self.classes]))
        return (1 - self._label_weight) * loss + self._label_weight * tf.reduce_mean(tf.reduce_sum(entropy, -1))


def _trainable_part(graph: Graph, context: Context[TrainingSettings]) -> Graph:
    """All that follows the last operators without a gradient. What precedes them stays as it is, and runs on LiteRT."""
    real = [node for node in graph.nodes if any(graph.tensors[name].is_float for name in node.outputs)]
    walls = [node for node in real if not is_differentiable(graph, node)]
    frozen = {node.name for node in graph.upstream(name for wall in walls for name in wall.outputs)}
    nodes = [node for node in real if node.name not in frozen]
    outputs = [
        name for name in dict.fromkeys(graph.outputs) if graph.tensors[name].is_float and graph.producer(name) in nodes
    ]
    needed = {node.name for node in graph.upstream(outputs)}
    if layers := [node for node, _ in weighted_layers(graph) if node.name in frozen]:
        context.warn(
            Code.TRAINING_INCOMPLETE,
            f"training cannot pass through {listed(f'{node.kind} {node.name!r}' for node in walls)}, "
            f"so {counted(len(layers), 'layer')} before that went untrained",
            *walls,
        )
    return graph.part([node for node in nodes if node.name in needed], outputs)


def _softmax_behind(graph: Graph, tensor: str) -> Node | None:
    node = graph.producer(tensor)
    while node and (node.op is Op.FAKE_QUANTIZE or operator_of(node).reshapes):
        node = graph.producer(node.inputs[0])
    return node if node and node.op is Op.SOFTMAX else None
