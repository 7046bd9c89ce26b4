"""The model in memory: immutable graphs, an editor that makes new ones, and what is known of operators."""

from qtquant.graph.constant import Constant
from qtquant.graph.dtypes import DType
from qtquant.graph.editor import Editor
from qtquant.graph.graph import Graph, GraphView
from qtquant.graph.identifiers import Activation, Compute, Op
from qtquant.graph.model import Model, Port, Signature
from qtquant.graph.node import Node
from qtquant.graph.tensor import Tensor

__all__ = [
    "Activation",
    "Compute",
    "Constant",
    "DType",
    "Editor",
    "Graph",
    "GraphView",
    "Model",
    "Node",
    "Op",
    "Port",
    "Signature",
    "Tensor",
]
