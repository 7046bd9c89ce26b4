"""Which nodes a target cannot run, or runs only on its CPU."""

from qtquant.graph import BATCH_NORM, FAKE_QUANTIZE, Model
from qtquant.graph.layers import precision_of
from qtquant.recipe.targets import Target

LACKING = "lacking"
ON_CPU = "on the CPU"


def shortfalls(model: Model, target: Target) -> dict[str, str]:
    """`LACKING` or `ON_CPU`, by the names of the nodes that are."""
    found = {}
    for graph, node in model.nodes():
        precision = precision_of(graph, node)
        compute = {"uint8": "int8", "int4": "int8"}.get(
            precision, precision if precision in ("int8", "int16") else "float"
        )
        if node.op in (BATCH_NORM, FAKE_QUANTIZE) or node.custom_code == "ethos-u":
            continue
        converts = node.op in ("QUANTIZE", "DEQUANTIZE", "CUSTOM")
        floats = any(graph.tensors[name].is_float for name in (*node.inputs, *node.outputs) if name)
        if (precision == "dynamic" and target.kernels) or not target.has_kernel(
            node.kind, "float" if converts else compute
        ):
            found[node.name] = LACKING
        elif target.accelerator and (floats or not target.accelerates(node.kind, compute)):
            found[node.name] = ON_CPU
    return found
