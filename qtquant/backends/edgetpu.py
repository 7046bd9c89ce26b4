"""The Edge TPU, by the rules that its compiler documents. The compiler itself is closed, and is not run."""

import math
from collections.abc import Sequence

from qtquant.backends.base import Backend, Sizing
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Activation, Graph, Node, Op
from qtquant.graph.operators import operator_of
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress
from qtquant.recipe.support import shortfalls
from qtquant.wording import counted

_MOST_SOFTMAX_VALUES = 16_000
_NOT_COMPILED = (
    "The Edge TPU's compiler has not been run, so give this file to edgetpu_compiler. "
    "What runs where is by its documented rules."
)


class EdgeTpuBackend(Backend):
    sizes_models = True

    def size(self, file: TfliteFile, inputs: Sequence[Array], progress: Progress) -> Sizing:
        graph, lacking = file.model.main, shortfalls(file.model, self.target)
        # Conversions at the ends run on the CPU by design.
        nodes = [node for node in graph.nodes if not _converts_an_end(graph, node)]
        reasons = {node.name: _lack(node) if node.name in lacking else _obstacle(graph, node) for node in nodes}
        stoppers = [node for node in nodes if reasons[node.name]]
        findings = [Finding(Code.NOT_RUN_ON_TARGET, _NOT_COMPILED, severity=Severity.NOTE)]
        later = {node.name for node in graph.downstream(name for node in stoppers for name in node.outputs)}
        on_cpu = tuple(node.name for node in nodes if reasons[node.name] or node.name in later)
        if stoppers:
            first = stoppers[0].name
            text = (
                f"the Edge TPU's part ends at '{first}', because {reasons[first]}; the compiler cuts a model once, "
                f"so with all that follows, {counted(len(on_cpu), 'operator')} will run on the CPU"
            )
            findings.append(Finding(Code.ON_CPU, text, Subject.layers(node.name for node in stoppers)))
        return Sizing(on_cpu=on_cpu, findings=tuple(findings))


def _converts_an_end(graph: Graph, node: Node) -> bool:
    return operator_of(node).converts and (node.inputs[0] in graph.inputs or node.output in graph.outputs)


def _lack(node: Node) -> str:
    return "the values after it are wider than 8 bits" if operator_of(node).converts else "it has no kernel there"


def _obstacle(graph: Graph, node: Node) -> str:
    """Why the compiler leaves an operator that it has to the CPU; empty if it does not."""
    tensors = [graph.tensors[name] for name in (*node.inputs, *node.outputs) if name]
    result, options = graph.tensors[node.output], node.options
    if any(math.prod(tensor.shape[:-3]) > 1 for tensor in tensors if not tensor.is_constant):
        return "only a tensor's last three sizes may exceed 1"
    if options.get("dilation_h_factor") != options.get("dilation_w_factor"):
        return "its dilation differs between height and width"
    if node.op in (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.CONCATENATION) and node.activation is not Activation.NONE:
        return "it has a fused activation"
    if node.op in (Op.FULLY_CONNECTED, Op.SOFTMAX) and result.size != result.shape[-1]:
        return "it works on more than one row"
    if node.op is Op.SOFTMAX and result.size > _MOST_SOFTMAX_VALUES:
        return f"it has more than {_MOST_SOFTMAX_VALUES:,} values"
    if node.op is Op.STRIDED_SLICE and not (tensors[3].data and (tensors[3].array == 1).all()):
        return "it has strides"
    if node.op is Op.PRELU and tensors[1].size not in (1, result.shape[-1]):
        return "its slopes are not one for each channel"
    if node.op is Op.CONCATENATION and any(tensor.data and tensor.real_values().any() for tensor in tensors):
        return "it joins a constant"
    return ""
