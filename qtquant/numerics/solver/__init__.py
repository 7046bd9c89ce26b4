"""One solver fits a layer's weights to a grid, a sparsity and a codebook at once.

Weights have the shape (groups, inputs, outputs): a dense layer or convolution is one group, and a depthwise
convolution is one small group a channel.
"""

from qtquant.numerics.solver.fit import Fit, Rows, fit_nearest
from qtquant.numerics.solver.outputs import fit_to_outputs

__all__ = ["Fit", "Rows", "fit_nearest", "fit_to_outputs"]
