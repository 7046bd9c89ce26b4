"""For each ONNX operator, the function that writes it in TFLite's.

One that is missing here still converts if the standard defines it in terms of others, or if its inputs are constants.
"""

from collections.abc import Mapping

from onnx import NodeProto

from qtquant.importers.onnx.call import Translator
from qtquant.importers.onnx.graphs import domain_of
from qtquant.importers.onnx.operators import (
    activations,
    arithmetic,
    constants,
    grid_sample,
    indexing,
    movement,
    normalization,
    products,
    quantized,
    recurrent,
    reductions,
    resize,
    windows,
)

_MICROSOFT = "com.microsoft"
_MODULES = (
    activations, arithmetic, constants, grid_sample, indexing, movement, normalization, products, quantized, recurrent,
    reductions, resize, windows,
)  # fmt: skip

# By domain, and then by operator.
TRANSLATORS: Mapping[str, Mapping[str, Translator]] = {
    "": {name: translate for module in _MODULES for name, translate in module.TRANSLATORS.items()},
    _MICROSOFT: quantized.MICROSOFT_TRANSLATORS,
}
# These also work on inputs that are all constants. For the others, onnxruntime works out the result.
FOLD_THEMSELVES = frozenset({*constants.TRANSLATORS, *movement.TRANSLATORS, "DequantizeLinear"})
# Given integer codes, these give codes on the same grid.
KEEP_CODES = frozenset(
    {"DepthToSpace", "Expand", "Flatten", "Gather", "GlobalMaxPool", "MaxPool", "Reshape", "Resize", "Slice"}
    | {"SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
RANDOM = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)

# Why these are not converted, each as a clause that follows the operator's name.
REASONS = {
    **dict.fromkeys(RANDOM, "draws random numbers, so no result could be checked"),
    "NonMaxSuppression": "gives a varying number of boxes; export the model without it, and suppress in the app",
    **dict.fromkeys(["DFT", "STFT"], "is a Fourier transform; do that outside the model, or with a convolution"),
    **dict.fromkeys(["Compress", "NonZero", "Unique"], "gives a result whose size depends on the values"),
    **dict.fromkeys(["Loop", "Scan", "SequenceMap"], "is a loop; export the model by tracing, which unrolls it"),
    **dict.fromkeys(
        ["ConvInteger", "DynamicQuantizeLinear", "DynamicQuantizeLSTM", "MatMulInteger", "MatMulNBits"],
        "belongs to a dynamically quantized model; convert its float source with the preset 'dynamic'",
    ),
}


def why_unsupported(node: NodeProto) -> str:
    domain = domain_of(node)
    if node.op_type in REASONS:
        return REASONS[node.op_type]
    if domain == _MICROSOFT:
        return "is onnxruntime's own; convert the file from before its optimizer"
    return f"is an operator of '{domain}', outside the standard" if domain else "has no translation to TFLite"
