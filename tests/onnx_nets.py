"""Small ONNX models in ONNX's own text form, and their conversions set beside onnxruntime."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import qtquant

CLASSIFIER = """(float[N, 3, 8, 8] image) => (float[N, 4] scores) {
    a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, "stem.weight", "stem.bias")
    b = Relu (a)
    c = Conv (b, "block.conv.weight")
    d = GlobalAveragePool (c)
    e = Flatten (d)
    scores = Gemm <transB = 1> (e, "head.weight", "head.bias")
}"""
CLASSIFIER_WEIGHTS = {
    "stem.weight": (6, 3, 3, 3),
    "stem.bias": (6,),
    "block.conv.weight": (8, 6, 1, 1),
    "head.weight": (4, 8),
    "head.bias": (4,),
}


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def parse(text, constants=(), opset=17, functions=""):
    """A tuple among the constants is the shape of random weights, and a list holds int64 values."""
    domains = '"custom": 1, "com.microsoft": 1'
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, {domains}]> main {text} {functions}')
    for seed, (name, given) in enumerate(dict(constants).items()):
        values = random(*given, seed=seed) / 2 if isinstance(given, tuple) else np.asarray(given)
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def write(folder, text, constants=(), **options):
    onnx.save(parse(text, constants, **options), folder / "model.onnx")
    return folder / "model.onnx"


def in_float(path, data=None, **values):
    settings = {key.replace("_", ".", 1): value for key, value in values.items()}
    return qtquant.convert(path, qtquant.Recipe.preset("float").with_values(settings), data)


def operators(result):
    return Counter(node.op.name for node in result.model.main.nodes)


def codes(result):
    return [finding.code for finding in result.findings]


def shapes(result):
    """Of the written file's inputs and outputs, in their order, with −1 for open sizes."""
    interpreter = Interpreter(model_content=result.content)
    details = (*interpreter.get_input_details(), *interpreter.get_output_details())
    return {detail["name"]: tuple(detail["shape_signature"]) for detail in details}


def source_outputs(path, **inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def file_outputs(result, **inputs):
    """In and out in the source's layout, going by what the result's finding says of its own."""
    moved = [name for finding in result.findings if finding.code == "channels_last" for name in finding.subject.names]
    fed = {name: np.moveaxis(values, 1, -1).copy() if name in moved else values for name, values in inputs.items()}
    outputs = Interpreter(model_content=result.content).get_signature_runner()(**fed)
    return {name: np.moveaxis(values, -1, 1) if name in moved else values for name, values in outputs.items()}


def assert_exact(path, result, tolerance=1e-4, **inputs):
    expected, actual = source_outputs(path, **inputs), file_outputs(result, **inputs)
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=tolerance, atol=tolerance, strict=True, err_msg=name)
