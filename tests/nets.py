"""Small float models and samples, built in a few lines."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from qtquant.backends.executor import Slice
from qtquant.backends.interpreter import Interpreter
from qtquant.data import Samples
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.graph import Constant, DType, Editor, Graph, Model, Node, Op, Tensor
from qtquant.graph.fake_quantize import fake_quantize_node, learned
from qtquant.graph.layers import weights_of
from qtquant.importers import Source
from qtquant.measure.exam import Exam
from qtquant.numerics.arrays import sqnr_between
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.passes.pipeline import run_pipeline
from qtquant.passes.records import NoteKind
from qtquant.recipe import Recipe
from qtquant.tasks import recognize_job


class Net:
    """Methods take and return tensor names. A node has the name of its first output."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.editor = Editor(Graph("main", {}, (), (), ()))

    def random(self, *shape, scale=1.0):
        return (scale * self.rng.standard_normal(shape)).astype(np.float32)

    def shape(self, tensor):
        return self.editor.tensors[tensor].shape

    def input(self, *shape, name="x", dtype=DType.FLOAT32, **fields):
        self.editor.inputs.append(self.editor.add_tensor(Tensor(name, dtype, shape, **fields)))
        return self.editor.inputs[-1]

    def constant(self, values, name="constant"):
        values = np.asarray(values)
        narrow = {"float64": np.float32, "int64": np.int32}.get(values.dtype.name, values.dtype)
        return self.editor.add_constant(name, values.astype(narrow))

    def op(self, op, *inputs, name=None, dtypes=(DType.FLOAT32,), shape=None, table="", **options):
        """Inputs that are not names become constants. LiteRT infers the shapes unless one is given.

        `table` names the options of an operator that qtquant only carries through.
        """
        name = name or op.lower()
        inputs = tuple(x if isinstance(x, str) else self.constant(x, f"{name}/constant") for x in inputs)
        outputs = tuple(self.editor.add_tensor(Tensor(name, dtype, shape or ())) for dtype in dtypes)
        foreign = {"options_table": table} if table else {}
        node = self.editor.add_node(
            Node(outputs[0], Op[op], inputs, outputs, options, origins=outputs[:1], foreign=foreign)
        )
        if shape is None:
            self._infer(node)
        return outputs[0] if len(outputs) == 1 else outputs

    def conv(self, x, filters, size=3, *, groups=1, weights=None, bias=None, name="conv", **window):
        channels = self.shape(x)[-1] // groups
        if weights is None:
            weights = self.random(filters, size, size, channels, scale=1 / (size * channels**0.5))
        return self._layer("CONV_2D", x, weights, bias, filters, name, **_window(**window))

    def depthwise(self, x, size=3, *, multiplier=1, weights=None, bias=None, name="depthwise", **window):
        filters = self.shape(x)[-1] * multiplier
        weights = self.random(1, size, size, filters, scale=1 / size) if weights is None else weights
        options = _window(**window) | {"depth_multiplier": multiplier}
        return self._layer("DEPTHWISE_CONV_2D", x, weights, bias, filters, name, **options)

    def dense(self, x, units, *, weights=None, bias=None, activation="NONE", name="dense"):
        width = self.shape(x)[-1]
        weights = self.random(units, width, scale=width**-0.5) if weights is None else weights
        options = {"fused_activation_function": activation, "keep_num_dims": len(self.shape(x)) > 2}
        return self._layer("FULLY_CONNECTED", x, weights, bias, units, name, **options)

    def transpose_conv(self, x, filters, size=3, *, stride=2, padding="SAME", name="transpose_conv"):
        batch, *sides, channels = self.shape(x)
        sides = [side * stride + (size - stride) * (padding == "VALID") for side in sides]
        weights = self.random(filters, size, size, channels, scale=1 / (size * channels**0.5))
        inputs = [batch, *sides, filters], weights, x, self.random(filters, scale=0.1)
        return self.op("TRANSPOSE_CONV", *inputs, name=name, padding=padding, stride_h=stride, stride_w=stride)

    def pool(self, x, op="MAX_POOL_2D", size=2, *, stride=2, padding="VALID", name=None):
        window = {"filter_height": size, "filter_width": size, "stride_h": stride, "stride_w": stride}
        return self.op(op, x, name=name, padding=padding, **window)

    def batch_norm(self, x, name="batch_norm"):
        channels = self.shape(x)[-1]
        gamma, beta, mean, deviation = (self.random(channels, scale=0.3) + base for base in (1, 0, 0, 1))
        terms = gamma, beta, mean, deviation**2
        return self.op("BATCH_NORM", x, *terms, name=name, shape=self.shape(x), epsilon=1e-3)

    def fake_quantize(self, x, low, high, levels=256, outputs=None, name="fake_quantize"):
        result = self.editor.add_tensor(Tensor(name, DType.FLOAT32, self.shape(x)))
        rounding = learned(FakeQuantize(low, high, *(outputs or (low, high)), levels))
        self.editor.add_node(fake_quantize_node(result, x, result, rounding, origins=(result,)))
        return result

    def model(self, *outputs):
        self.editor.outputs = list(outputs)
        return Model((self.editor.finish(),))

    def _layer(self, op, x, weights, bias, channels, name, **options):
        bias = self.random(channels, scale=0.1) if bias is None else bias
        weights = weights if isinstance(weights, str) else self.constant(weights, f"{name}/weights")
        bias = bias if isinstance(bias, str) else self.constant(bias, f"{name}/bias")
        return self.op(op, x, weights, bias, name=name, **options)

    def _infer(self, node):
        graph = Graph("", self.editor.tensors, (node,), (), ()).part([node], node.outputs)
        interpreter = Interpreter(write_tflite(Model((graph,))), "builtin")
        values = interpreter.run([np.ones(details["shape"], details["dtype"]) for details in interpreter.inputs])
        for name, value in zip(node.outputs, values, strict=True):
            self.editor.update_tensor(replace(self.editor.tensors[name], shape=value.shape))


def _window(stride=1, padding="SAME", dilation=1, activation="NONE"):
    steps = {
        "stride_h": stride,
        "stride_w": stride,
        "dilation_h_factor": dilation,
        "dilation_w_factor": dilation,
    }
    return steps | {"padding": padding, "fused_activation_function": activation}


def small_cnn(seed=0):
    """Convolution, batch norm, depthwise, a residual add, pooling, dense and softmax, on 1×12×12×3."""
    net = Net(seed)
    x = net.op("RELU", net.batch_norm(net.conv(net.input(1, 12, 12, 3), 8, name="stem")))
    y = net.conv(net.depthwise(x, activation="RELU6"), 8, 1, name="pointwise")
    x = net.conv(net.pool(net.op("ADD", x, y)), 16, stride=2, activation="RELU")
    return net.model(net.op("SOFTMAX", net.dense(net.op("RESHAPE", x, [1, 144]), 10), beta=1.0))


def samples_of(arrays, labels=None):
    """From arrays that have one more leading axis than the inputs that they are named after."""
    return Samples(
        read=lambda positions: {name: values[positions] for name, values in arrays.items()},
        positions=np.arange(len(next(iter(arrays.values())))),
        shapes={name: values.shape[1:] for name, values in arrays.items()},
        source_id="".join(Constant(values).id for values in arrays.values()),
        source_labels=labels,
    )


def exam_of(source, samples, **settings):
    settings = Recipe(task=settings).task
    return Exam(source.original, samples, recognize_job(source.original, samples, settings), settings)


def random_batch(model, count=32, seed=1):
    rng = np.random.default_rng(seed)
    return {port.tensor.name: rng.standard_normal((count, *port.tensor.shape), np.float32) for port in model.ports}


def save_images(folder, side, count=24):
    folder.mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return folder


def outputs_of(model, batch, kernels="xnnpack"):
    """The model's real-valued outputs, in order."""
    values = Slice(model, kernels=kernels).run(batch)
    return [values[name] for name in model.main.outputs]


def save(model, path):
    Path(path).write_bytes(write_tflite(model))
    return Path(path)


def convert(model, preset="int8", batch=None, **values):
    """Keys are dotted with double underscores: `quantize__weight_bits=4`."""
    recipe = Recipe.preset(preset).with_values({key.replace("__", "."): value for key, value in values.items()})
    return run_pipeline(Source(model), recipe, samples_of(batch) if batch else None)


def ops(model):
    return [node.kind for node in model.main.nodes]


def node_named(model, name):
    return next(node for node in model.main.nodes if node.name == name)


def weights_named(model, name):
    return weights_of(model.main, node_named(model, name))


def _notes(conversion, kind):
    return " | ".join(note.text for step in conversion.steps for note in step.notes_of(kind))


def changes(conversion):
    return _notes(conversion, NoteKind.CHANGED)


def declined(conversion):
    return _notes(conversion, NoteKind.DECLINED)


def finding(result, code):
    """The one finding with that code."""
    (found,) = [finding for finding in result.findings if finding.code is code]
    return found


def step_of(conversion, pass_id):
    return next(step for step in conversion.steps if step.pass_id is pass_id)


def sqnr(source, conversion, batch, kernels="xnnpack"):
    """Of the worst output, from the written bytes."""
    actual = outputs_of(read_tflite(conversion.file.content), batch, kernels)
    return min(map(sqnr_between, outputs_of(source, batch, kernels), actual))


def open_sized():
    """A convolution of images whose height and width are open."""
    net = Net()
    graph = net.model(net.conv(net.input(1, 1, 1, 3), 4)).main
    tensors = {
        name: replace(tensor, open_shape=None if tensor.data else (-1, -1, -1, tensor.shape[-1]))
        for name, tensor in graph.tensors.items()
    }
    return Model((replace(graph, tensors=tensors),))
