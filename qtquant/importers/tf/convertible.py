"""A traced function, in a form that TensorFlow's converter takes."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from qtquant.importers.tf.errors import UnsupportedOperation
from qtquant.importers.tf.precision import OTHER_FLOATS, as_float32, computes_in, float32_spec, retype
from qtquant.importers.tf.replay import all_nodes, captures, data_inputs, inlined, needed_nodes, replayed, writes
from qtquant.importers.tf.substitutes import lacks_kernel, substitute

_ELEMENT_SHAPE_AT = {"TensorListReserve": 0, "TensorListFromTensor": 1, "TensorListStack": 1}


def convertible(concrete: Any, specs: Sequence[Any], *, fix_loops: bool = False) -> Any:
    """The function itself if nothing in it needs to change. `specs` are its inputs.

    `fix_loops` gives a batch of 1 to loops that were saved with an open one.
    """
    definition = concrete.graph.as_graph_def()
    other_floats = computes_in(definition, OTHER_FLOATS)
    lacking = any(lacks_kernel(node) or writes(node) for node in all_nodes(definition))
    if not (other_floats or lacking or fix_loops):
        return concrete
    definition, captured = inlined(concrete), captures(concrete)
    results = [result.op.name for result in concrete.outputs]
    _refuse_state(definition, results)
    if fix_loops:
        _fix_batch_of_lists(definition)
    copies = {}
    if other_floats:
        retype(definition)
        specs = [float32_spec(spec) for spec in specs]
        copies = _float32_variables(concrete)
        captured = {
            name: copies[id(value)].handle if id(value) in copies else as_float32(value)
            for name, value in captured.items()
        }
    function = replayed(definition, specs, captured, results, substitute)
    # The converter finds the values to freeze here, and a graph refers to its variables only weakly.
    function.kept_variables = [*concrete.variables, *copies.values()]
    function.graph.variables = function.kept_variables
    return function


def _fix_batch_of_lists(definition: Any) -> None:
    """A loop gathers its steps in a list, and the converter must know the whole shape of one."""
    nodes = {node.name: node for node in definition.node}
    for node in definition.node:
        if node.op not in _ELEMENT_SHAPE_AT:
            continue
        producer, _ = data_inputs(node)[_ELEMENT_SHAPE_AT[node.op]]
        if nodes[producer].op != "Const":
            continue
        stored = nodes[producer].attr["value"].tensor
        shape = tf.make_ndarray(stored)
        if shape.ndim == 1 and shape.size and shape[0] == -1:
            stored.CopyFrom(tf.make_tensor_proto([1, *shape[1:]], shape.dtype))


def _float32_variables(concrete: Any) -> dict[int, Any]:
    """A copy of each variable of another float type, by the identity of its handle."""
    others = [variable for variable in concrete.variables if variable.dtype in OTHER_FLOATS]
    return {id(variable.handle): tf.Variable(as_float32(variable)) for variable in others}


def _refuse_state(definition: Any, results: Sequence[str]) -> None:
    """A write may be dropped if no result reads the variable, as with the seeds of augmentation layers."""
    needed = needed_nodes(definition, results)
    nodes = {node.name: node for node in definition.node}
    for writer in filter(writes, definition.node):
        handle = nodes[data_inputs(writer)[0][0]]
        while handle.op == "Identity":
            handle = nodes[data_inputs(handle)[0][0]]
        if handle.name in needed:
            advice = "open the model's .keras file, turn off what is random, or pass the state in and out as tensors"
            raise UnsupportedOperation(writer.name, f"keeps state or draws random numbers at each call; {advice}")
