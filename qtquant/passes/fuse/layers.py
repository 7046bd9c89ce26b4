"""General operators, replaced by the layers that runtimes and accelerators are built for."""

from dataclasses import replace

from qtquant.graph import Op
from qtquant.graph.layers import is_depthwise
from qtquant.graph.pattern import Const, NodeOf, Value
from qtquant.passes.fuse.rewrite import Site, rewrite


@rewrite(lambda fuse: fuse.dense, "Make a dense layer", NodeOf("node", Op.BATCH_MATMUL, Value("x"), Const("weights")))
def matmul_to_dense(site: Site) -> None:
    node, source, weights = site.node("node"), site.tensor("x"), site.tensor("weights")
    site.require(weights.is_float)
    site.require_fusable()
    site.require(not node.options.get("adj_x"), "the product transposes its input")
    one_matrix = weights.size == weights.shape[-2] * weights.shape[-1] and len(weights.shape) <= len(source.shape)
    site.require(one_matrix, "the constant holds a batch of matrices")
    matrix = weights.array.reshape(weights.shape[-2:])
    kernel = replace(weights.holding(matrix if node.options.get("adj_y") else matrix.T), name=f"{node.name}/weights")
    inputs = source.name, site.editor.add_tensor(kernel), ""
    site.replace(node, Op.FULLY_CONNECTED, inputs, keep_num_dims=len(source.shape) > 2)


@rewrite(
    lambda fuse: fuse.depthwise,
    "Make a depthwise convolution",
    NodeOf("node", Op.CONV_2D, Value("x"), Const("weights")),
)
def grouped_to_depthwise(site: Site) -> None:
    node, weights = site.node("node"), site.tensor("weights")
    site.require(is_depthwise(site.editor, node) and weights.is_float)
    site.require_fusable()
    kernel = replace(weights.holding(weights.array.transpose(3, 1, 2, 0)), name=f"{node.name}/weights")
    options = {name: value for name, value in node.options.items() if name != "quantized_bias_type"}
    inputs = node.inputs[0], site.editor.add_tensor(kernel), *node.inputs[2:]
    multiplier = weights.shape[0] // site.tensor("x").shape[-1]
    site.replace(node, Op.DEPTHWISE_CONV_2D, inputs, **options, depth_multiplier=multiplier)
