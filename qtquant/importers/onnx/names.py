"""The names that a model's author knows its layers by, from what each exporter leaves of them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from onnx import NodeProto

from qtquant.importers.building.naming import Layer

# PyTorch's dynamo exporter lists the modules around a node here, outermost first, and then the node itself.
_SCOPES_KEY = "pkg.torch.onnx.name_scopes"
# A parameter as PyTorch, Paddle, MXNet or Keras names it, perhaps with what an optimizer or quantizer has added.
_PARAMETER = re.compile(r"(?:ConvBnFusion_W_)?(.+?)[._/](?:weights?|bias|w_0|w|kernel|gamma|scale)(?:[._:/].*)?")
# What onnxruntime puts before the names in a branch.
_INLINED = re.compile(r"^\w+__Inline_\d+__")
# For each operator that is a layer with parameters, the input that holds the first of them.
_PARAMETER_INPUTS = {
    "Conv": 1,
    "ConvTranspose": 1,
    "Gemm": 1,
    "MatMul": 1,
    "BatchNormalization": 1,
    "InstanceNormalization": 1,
    "LayerNormalization": 1,
    "PRelu": 1,
    "Gather": 0,
    "QLinearConv": 3,
    "QLinearMatMul": 3,
    "QGemm": 3,
}


class LayerNames:
    """For the nodes of one graph. `outer_names` has what the caller of a function knows its inputs by."""

    def __init__(self, nodes: Sequence[NodeProto], outer_names: Mapping[str, str]) -> None:
        self._outer_names = outer_names
        self._containers = {module for node in nodes for module in _modules_around(node)[:-1]}
        self._biases = {name: node.input for node in nodes if node.op_type == "Add" for name in node.input}
        self._reads = Counter(name for node in nodes for name in node.input)
        self._computed = {name for node in nodes if node.op_type != "DequantizeLinear" for name in node.output}

    def layer_of(self, node: NodeProto, number: int, caller: Layer | None) -> Layer:
        """`number` is the node's own. `caller` is the layer of the function that the node is in."""
        modules = _modules_around(node)
        owner = self._parameter_owner(node)
        # Dynamo gives a convolution the scope of the batch norm that was folded into it, so its weights know better.
        if owner and (_scopes(node) or not modules or owner.startswith(f"{modules[-1]}.")):
            return Layer(owner)
        if modules and modules[-1] not in self._containers:
            return Layer(modules[-1])
        if caller and not modules:
            return caller
        if _path(node) or _scopes(node):
            return Layer(".".join([*modules[-1:], node.op_type.lower()]), number)
        return Layer(node.name or node.op_type.lower(), number)

    def _parameter_owner(self, node: NodeProto) -> str:
        position = _PARAMETER_INPUTS.get(node.op_type)
        names = [] if position is None else list(node.input[position : position + 1])
        if node.op_type == "MatMul":
            # A linear layer's weights lose their name when they are transposed, and its bias keeps it.
            names += [name for name in self._biases.get(node.output[0], ()) if name.endswith("bias")]
        # Exporters let layers with equal weights share one name for them.
        for name in (name for name in names if self._reads[name] == 1 or not _modules_around(node)):
            if name not in self._computed and (match := _PARAMETER.fullmatch(self._outer_names.get(name, name))):
                return match[1]
        return ""


def _scopes(node: NodeProto) -> list[str]:
    listing = next((entry.value for entry in node.metadata_props if entry.key == _SCOPES_KEY), "")
    return re.findall(r"'([^']*)'", listing)


def _path(node: NodeProto) -> list[str]:
    """As TorchScript names a node; nothing for other names."""
    name = _INLINED.sub("", node.name)
    return name.split("/")[1:] if name.startswith("/") else []


def _modules_around(node: NodeProto) -> list[str]:
    """By their dotted names, the outermost first."""
    if scopes := _scopes(node):
        return [scope for scope in scopes[:-1] if scope]
    # TorchScript writes "/layer1/layer1.0/conv1/Conv": a numbered child repeats its parent's own name.
    modules, previous = [""], ""
    for piece in _path(node)[:-1]:
        own = piece.removeprefix(f"{previous}.") if previous else piece
        modules.append(f"{modules[-1]}.{own}".lstrip("."))
        previous = piece
    return modules[1:]
