"""Writing a graph as one writes NumPy, for a source whose axes are not in the order that TFLite's kernels take.

A `Value` has the source's shape, and a `View` of the tensor that stores it. Reshapes and transposes change only the
view. Data moves when a kernel needs it in another order, so a network of convolutions stays channels-last throughout.
"""
