"""TFLite's fused LSTM: where it keeps its operands, and how it can clear its own state."""

from dataclasses import replace

import numpy as np

from qtquant.graph.editor import Editor
from qtquant.graph.graph import GraphView
from qtquant.graph.identifiers import Activation, Op
from qtquant.graph.node import Node
from qtquant.graph.tensor import Tensor

# Input positions. Each group is in the order of the gates: input, forget, cell, output.
KERNELS = (1, 2, 3, 4)
RECURRENT_KERNELS = (5, 6, 7, 8)
BIASES = (12, 13, 14, 15)
HIDDEN_STATE, CELL_STATE = 18, 19
INPUT_COUNT = 24

# Options of our own. The operator keeps its state from call to call; with this set, each call starts from zero.
RESETS = "resets"
# The largest magnitude that calibration saw in the cell state.
CELL_PEAK = "cell_peak"


def is_lstm(node: Node) -> bool:
    return node.op is Op.UNIDIRECTIONAL_SEQUENCE_LSTM


def is_plain_lstm(graph: GraphView, node: Node) -> bool:
    """Whether it has four gates of float constants, and no peepholes, projection or layer norm."""
    constants = (*KERNELS, *RECURRENT_KERNELS, *BIASES)
    given = {index for index, name in enumerate(node.inputs) if name}
    if given != {0, *constants, HIDDEN_STATE, CELL_STATE} or node.activation is not Activation.TANH:
        return False
    tensors = [graph.tensors[node.inputs[index]] for index in constants]
    return not node.options.get("diagonal_recurrent_tensors") and all(one.data and one.is_float for one in tensors)


def write_out_reset(editor: Editor, node: Node) -> None:
    """MAXIMUM is the one way to copy a constant into a variable tensor that works on every kernel set."""
    for index, title in ((HIDDEN_STATE, "hidden"), (CELL_STATE, "cell")):
        state = editor.tensors[node.inputs[index]]
        zero = state.quantization.zero_point if state.quantization else 0
        values = Tensor.constant(f"{state.name}/zero", np.full(state.shape, zero, state.dtype.numpy))
        zeros = editor.add_tensor(replace(values, quantization=state.quantization))
        editor.add_node(Node(f"{node.name}/reset {title}", Op.MAXIMUM, (zeros, zeros), (state.name,)))


def absorb_reset(editor: Editor, node: Node) -> None:
    """The reverse of `write_out_reset`, for a float file that has been through it."""
    writers = [editor.producer(node.input(index)) for index in (HIDDEN_STATE, CELL_STATE)]
    resets = [writer for writer in writers if writer and writer.op is Op.MAXIMUM]
    operands = [editor.tensors[name] for writer in resets for name in writer.inputs]
    if len(resets) == 2 and all(tensor.data and tensor.is_float and not tensor.array.any() for tensor in operands):
        for writer in resets:
            editor.remove_node(writer)
        editor.update_node(node.with_options(**{RESETS: True}))
