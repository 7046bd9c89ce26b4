"""The `[fuse]` table: one switch a pass, and one a rewrite."""

from qtquant.recipe.section import Section, setting


class FuseSettings(Section):
    constants: bool = setting(True, "Fold constants", "Compute ahead of time what does not depend on an input.")
    batch_norm: bool = setting(True, "Fold batch norm", "Move batch normalization into a layer's weights and bias.")
    operators: bool = setting(True, "Fuse operators", "Run the rewrites from `activations` to `duplicates`.")
    activations: bool = setting(True, "Activations", "Let a layer, pool or addition apply its own ReLU.")
    arithmetic: bool = setting(
        True, "Constant arithmetic", "Merge constant multiplies and adds, and fold them into the layer before or after."
    )
    padding: bool = setting(True, "Padding", "Let a convolution or pool pad its own input.")
    layout: bool = setting(True, "Reshapes and transposes", "Shorten chains of reshapes, transposes and slices.")
    spelled_activations: bool = setting(
        True, "Hard-swish and GELU", "Replace the arithmetic of a hard-swish or GELU with one operator."
    )
    dense: bool = setting(True, "Matrix products", "Turn a product with a constant matrix into a dense layer.")
    depthwise: bool = setting(
        True, "Grouped convolutions", "Turn a convolution with one channel in each group into a depthwise one."
    )
    dilation: bool = setting(
        True, "Dilation", "Turn a convolution between SPACE_TO_BATCH_ND and its inverse into a dilated one."
    )
    no_ops: bool = setting(True, "No-ops", "Remove nodes that change nothing.")
    duplicates: bool = setting(True, "Duplicates", "Compute once what several nodes compute.")
    fake_quantize: bool = setting(
        True, "Fuse FakeQuantize", "Run the three rewrites on the FakeQuantize nodes of a quantization-aware model."
    )
    add_into_fake_quantize: bool = setting(True, "Add", "Fold a constant addition into a FakeQuantize's input limits.")
    multiply_into_fake_quantize: bool = setting(
        True, "Multiply", "Fold a constant multiplication into a FakeQuantize's input limits."
    )
    relu_into_fake_quantize: bool = setting(True, "ReLU", "Drop a ReLU where a FakeQuantize excludes negatives anyway.")
