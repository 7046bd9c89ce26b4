"""The cases that the ONNX standard gives for its operators."""

import warnings
from collections import Counter

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter
from onnx.backend.test.case.node import collect_testcases

from qtquant.errors import ModelError
from qtquant.importers import open_source
from qtquant.importers.base import ImportOptions
from qtquant.importers.onnx.operators import TRANSLATORS

# The standard has no case of these on plain tensors alone. The other files have models for them.
TESTED_ELSEWHERE = {
    "Cast", "CastLike", "ConcatFromSequence", "Constant", "ConstantOfShape", "DequantizeLinear", "QLinearConv",
    "QLinearMatMul", "QuantizeLinear", "Range", "SequenceAt", "SequenceConstruct", "SplitToSequence",
}  # fmt: skip


def _is_plain(case):
    inputs, outputs = case.data_sets[0]
    arrays = [*inputs, *outputs]
    if (
        len(case.model.graph.node) > 1
        or not inputs
        or not all(isinstance(one, np.ndarray | np.generic) for one in arrays)
    ):
        return False
    types = np.float32, np.float64, np.int32, np.int64, bool
    return all(one.size and one.dtype in types for one in (inputs[0], *outputs))


def _narrowed(values):
    return np.asarray(values, np.float32 if values.dtype == np.float64 else None)


def _run(case, path):
    """With all inputs but the first as weights, which stay listed as inputs."""
    (first, *others), graph = case.data_sets[0][0], case.model.graph
    for declared, values in zip(graph.input[1:], others, strict=True):
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), declared.name))
    onnx.save(case.model, path)
    source = open_source(path, ImportOptions(layout="source"))
    results = Interpreter(model_content=source.file.content).get_signature_runner()(
        **{graph.input[0].name: _narrowed(first)}
    )
    return [results[output.name] for output in graph.output]


def test_each_case_is_right_or_refused_and_each_operator_has_a_right_one(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = list(filter(_is_plain, collect_testcases(None)))
    right = Counter()
    for case in cases:
        try:
            actual = _run(case, tmp_path / "case.onnx")
        except ModelError:
            continue
        for ours, expected in zip(actual, case.data_sets[0][1], strict=True):
            np.testing.assert_allclose(ours, _narrowed(expected), rtol=2e-3, atol=1e-4, strict=True, err_msg=case.name)
        right[case.model.graph.node[0].op_type] += 1
    assert TRANSLATORS[""].keys() - right.keys() <= TESTED_ELSEWHERE
    assert right.total() > 0.7 * len(cases)
