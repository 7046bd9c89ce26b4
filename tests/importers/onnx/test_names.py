import onnx
import pytest

import qtquant
from qtquant.graph.layers import precision_of
from tests.onnx_nets import CLASSIFIER, CLASSIFIER_WEIGHTS, parse, random, write

BLOCK = "(float[1, 4, 6, 6] x) => (float[] y) { a = Conv (x, w) b = Relu (a) y = Add (b, x) }"
EXPECTED = ["layer1.0.conv1", "layer1.0.act", "layer1.0.add"]


def _names(model, folder):
    onnx.save(model, folder / "named.onnx")
    return [node.name for node in qtquant.load(folder / "named.onnx").model.main.nodes]


def _with_weights_named(name):
    return parse(BLOCK.replace("x, w", f'x, "{name}"'), {name: (4, 4, 1, 1)})


def test_torchscript_names_nodes_by_their_path(tmp_path):
    model = _with_weights_named("onnx::Conv_193")
    for node, path in zip(model.graph.node, ["conv1/Conv", "act/Relu", "Add"], strict=True):
        node.name = f"/layer1/layer1.0/{path}"
    assert _names(model, tmp_path) == EXPECTED


def test_dynamo_lists_scopes_and_gives_a_convolution_its_batch_norms(tmp_path):
    model = _with_weights_named("layer1.0.conv1.weight")
    for node, inner in zip(model.graph.node, [["layer1.0.bn1"], ["layer1.0.act"], []], strict=True):
        scopes = ["", "layer1", "layer1.0", *inner, node.op_type.lower()]
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(scopes))
    assert _names(model, tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ("backbone.stem.weight", "backbone.stem"),
        ("conv2d_3.w_0", "conv2d_3"),
        ("conv1_weights", "conv1"),
        ("features.0.weight_quantized", "features.0"),
        ("417", "Conv_0"),
    ],
)
def test_otherwise_the_weights_tell_or_the_node_does(tmp_path, weights, expected):
    model = _with_weights_named(weights)
    model.graph.node[0].name = "Conv_0"
    assert _names(model, tmp_path) == [expected, "relu", "add"]


def test_a_rule_finds_a_layer_by_its_authors_name(tmp_path):
    recipe = qtquant.Recipe(layers=[{"match": "block.*", "precision": "float"}])
    graph = qtquant.convert(write(tmp_path, CLASSIFIER, CLASSIFIER_WEIGHTS), recipe, random(32, 3, 8, 8)).model.main
    precisions = {node.name: precision_of(graph, node) for node in graph.nodes}
    assert [precisions[name] for name in ("stem", "block.conv", "head")] == ["int8", "float32", "int8"]


def test_layers_that_share_their_weights_keep_their_own_names(tmp_path):
    text = '(float[1, 4] x) => (float[] y) { a = Gemm (x, "first.weight") y = Gemm (a, "first.weight") }'
    model = parse(text, {"first.weight": (4, 4)})
    for node, module in zip(model.graph.node, ["first", "second"], strict=True):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(["", module, "linear"]))
    assert _names(model, tmp_path) == ["first", "second"]


def test_a_rule_that_names_a_block_is_told_the_pattern(tmp_path):
    recipe = qtquant.Recipe(layers=[{"match": "block", "precision": "float"}])
    with pytest.raises(qtquant.QtquantError, match=r"write 'block\.\*'"):
        qtquant.convert(write(tmp_path, CLASSIFIER, CLASSIFIER_WEIGHTS), recipe, random(100, 3, 8, 8))
