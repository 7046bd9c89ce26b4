"""The graph of a rebuilt QKeras model, with the grids that it was trained on."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from qtquant.findings import Code, Finding, Severity
from qtquant.graph import Editor, Model, Node, Op
from qtquant.graph.fake_quantize import fake_quantize_node, learned
from qtquant.graph.layers import weighted_layers
from qtquant.importers.base import ImportOptions
from qtquant.importers.keras.files import KerasFile
from qtquant.importers.keras.layers import import_layers
from qtquant.importers.keras.qkeras.functions import Function
from qtquant.importers.keras.qkeras.rebuilding import rebuild
from qtquant.importers.keras.recorder import Builder, Recorder
from qtquant.importers.tf.tracing import Traced
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.numerics.quantizers import QuantizedBits, QuantizedRelu, QuantizedTanh


def import_qkeras(file: KerasFile, options: ImportOptions) -> Traced:
    rebuilt, recorder = rebuild(file, allow_code=options.allow_code), Recorder()
    for name, layer in rebuilt.layers.items():
        if layer.activation:
            plain = rebuilt.keras_model.get_layer(name)
            plain.activation = _recording(recorder, name, layer.activation, alone=type(plain).__name__ == "Activation")
    traced = import_layers(rebuilt.keras_model, options, recorder)
    text = "QKeras itself is not run: the figures are against its layers as qtquant rebuilds them in Keras"
    rebuilt_note = Finding(Code.SOURCE_NOT_RUN, text, severity=Severity.NOTE)
    return Traced(_with_grids(traced.model, rebuilt.grids), (*traced.findings, rebuilt_note))


def _recording(recorder: Recorder, name: str, quantizer: Function, *, alone: bool) -> Callable[[Any], Any]:
    def activation(values: Any) -> Any:
        if not alone:
            recorder.record(name, values)
        result = quantizer(values)
        recorder.record(name if alone else f"{name}/quantizer", result, values, _builder(quantizer))
        return result

    return activation


def _builder(quantizer: Function) -> Builder | None:
    """Other quantizers have no even grid that is known ahead, and stay the arithmetic that they are."""
    if not isinstance(quantizer, QuantizedRelu | QuantizedTanh | QuantizedBits) or quantizer.qnoise_factor != 1:
        return None
    if isinstance(quantizer, QuantizedBits) and (quantizer.alpha not in (None, 1) or quantizer.bits == 1):
        return None
    codes, step = quantizer.codes(), quantizer.scale(np, None)
    low, high = codes[0] * step, codes[-1] * step
    slope = getattr(quantizer, "negative_slope", 0)
    op = None
    if slope:
        op = Op.LEAKY_RELU
    elif getattr(quantizer, "use_real_tanh", False):
        op = Op.TANH

    def build(editor: Editor, name: str, source: str, result: str) -> None:
        if op:
            inputs, source = (source,), editor.add_like(result, "unrounded")
            editor.add_node(Node(f"{name}/{op.label}", op, inputs, (source,), {"alpha": slope} if slope else {}))
        editor.add_node(
            fake_quantize_node(name, source, result, learned(FakeQuantize(low, high, low, high, len(codes))))
        )

    return build


def _with_grids(model: Model, grids: Mapping[str, list[Grid | None]]) -> Model:
    editor = Editor(model.main)
    remaining = {name: iter(own) for name, own in grids.items()}
    for node, weights in weighted_layers(model.main):
        if grid := next(remaining.get(node.origins[-1], iter(())), None):
            editor.set_input(node, 1, replace(weights, constraints=Constraints(grid, learned=True)))
    return model.with_graph(0, editor.finish())
