"""Models that remember earlier calls."""

from dataclasses import replace

import numpy as np

from qtquant.graph.dtypes import DType
from qtquant.graph.editor import Editor
from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Op
from qtquant.graph.model import Model
from qtquant.graph.node import Node
from qtquant.graph.tensor import Tensor

# A file cannot otherwise say that its fused LSTM is meant to carry its state, and not to be reset by the caller.
_STATEFUL_MARK = "qtquant_stateful"


def is_stateful(model: Model) -> bool:
    """Whether samples are calls in a row, each going on from the state that the last one left."""
    return _STATEFUL_MARK in model.metadata or any(node.op is Op.ASSIGN_VARIABLE for node in model.main.nodes)


def variable_handle(editor: Editor, variable: str) -> str:
    """The tensor by which a graph reads and assigns the resource variable of that name."""
    for node in editor.nodes.values():
        if node.op is Op.VAR_HANDLE and node.options["shared_name"] == variable.encode():
            return node.output
    handle = editor.add_tensor(Tensor(f"{variable}/handle", DType.RESOURCE, ()))
    options = {"container": b"", "shared_name": variable.encode()}
    editor.add_node(Node(handle, Op.VAR_HANDLE, (), (handle,), options, foreign={"options_table": "VarHandleOptions"}))
    return handle


def made_stateful(model: Model, variable_shapes: dict[str, tuple[int, ...]]) -> Model:
    """Marked as stateful, with a graph that sets those variables to zero before the first call."""
    model = replace(model, metadata={**model.metadata, _STATEFUL_MARK: b"1"})
    if not variable_shapes:
        return model
    editor = Editor(Graph("initialize", {}, (), (), ()))
    for variable, shape in variable_shapes.items():
        zeros = editor.add_constant(f"{variable}/zero", np.zeros(shape, np.float32))
        editor.add_node(Node(f"{variable}/clear", Op.ASSIGN_VARIABLE, (variable_handle(editor, variable), zeros), ()))
    options = {"init_subgraph_index": len(model.graphs)}
    call = Node(
        "initialize", Op.CALL_ONCE, (), (), options, ("initialize",), foreign={"options_table": "CallOnceOptions"}
    )
    main = replace(model.main, nodes=(call, *model.main.nodes))
    return replace(model, graphs=(main, *model.graphs[1:], editor.finish()))
